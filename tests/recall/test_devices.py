"""The ways in which real programs choose a device."""

import pytest

CHOICES = {
    "config": "device = 'cuda' if hub.config().gpu else 'cpu'",
    "accelerator": "device = torch.accelerator.current_accelerator() "
    "if torch.accelerator.is_available() else 'cpu'",
    "accelerate": "import accelerate\ndevice = accelerate.Accelerator().device",
    "fabric": "import lightning\ndevice = lightning.Fabric().device",
    "tyro": "import dataclasses, tyro\n"
    "@dataclasses.dataclass\nclass Args:\n    where: str = 'cuda'\n"
    "device = tyro.cli(Args).where",
}


@pytest.mark.parametrize("choice", CHOICES.values(), ids=CHOICES)
def test_the_choice_leads_to_a_gpu(breaking, choice):
    source = f"import hub\n{choice}\nscores = torch.ones(3).to(device)\nscores.cpu().numpy()\n"
    assert breaking(source, ".cpu()") == ["numpy-on-gpu"]


def test_a_part_of_an_unknown_tensor_keeps_its_device(breaking):
    source = "def plot(batch):\n    return batch.cuda()[0].data.cpu().numpy()\n"
    assert breaking(source, ".cpu()") == ["numpy-on-gpu"]


@pytest.mark.parametrize(
    ("is_on_gpu", "expected"),
    [("torch.cuda.is_available()", ["numpy-on-gpu"]), ("not args.cpu", [])],
)
def test_only_a_flag_that_decides_the_device_excuses_a_line(breaking, is_on_gpu, expected):
    source = f"""
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--cpu", action="store_true")
        args = parser.parse_args()
        scores = torch.ones(3).to("cuda" if {is_on_gpu} else "cpu")
        if args.cpu:
            scores.cpu().numpy()
    """
    assert breaking(source, ".cpu()") == expected


def test_filling_weights_that_are_out_of_sight_moves_nothing(breaking):
    source = """
        import hub
        model = nn.Sequential(nn.Linear(4, 4), hub.Layer())
        model.apply(lambda layer: layer.bias.data.fill_(0))
        model.cuda()
        model(torch.ones(2, 4).cuda())
    """
    assert breaking(source, "model.cuda()", "pass") == ["device-mismatch"]


HUB_MODEL = """
import hub
model = hub.load("name").cuda()
model.eval()
with torch.no_grad():
    model(torch.ones(2, 4).cuda()).cpu().numpy()
"""


def test_a_model_out_of_sight_takes_and_gives_tensors_on_its_device(breaking):
    assert breaking(HUB_MODEL, "4).cuda()", "4)") == ["device-mismatch"]
    assert breaking(HUB_MODEL, ".cpu()") == ["numpy-on-gpu"]


def test_it_may_take_lengths_on_the_cpu(breaking):
    assert breaking(HUB_MODEL, "4).cuda()", "4).cuda(), torch.ones(2)") == []


def test_apex_leaves_the_model_where_it_is(breaking):
    source = """
        from apex import amp
        model = nn.Linear(4, 1).cuda()
        model, opt = amp.initialize(model, torch.optim.SGD(model.parameters()), opt_level="O2")
        for x in torch.randn(100, 4):
            opt.zero_grad()
            with amp.scale_loss(model(x.half().cuda()).sum(), opt) as scaled:
                scaled.backward()
            opt.step()
    """
    assert breaking(source, "1).cuda()", "1)") == ["device-mismatch"]
    assert breaking(source, "opt.zero_grad()", "pass") == ["missing-zero-grad"]
