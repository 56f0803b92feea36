"""What `prepare` returns is the model or its wrapper, and holds for both."""

import textwrap

import pytest

from tests.support.analysis import findings_in, fixed, program
from tests.support.project import Project

SETUP = """
    import itertools
    import accelerate
    import hub
    from torch.nn.parallel import DistributedDataParallel as DDP
    from torch.utils.data import DataLoader, TensorDataset
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Sequential(nn.Dropout(), nn.Linear(4, 3))
        def forward(self, x):
            return self.body(x)
    accelerator = accelerate.Accelerator({})
    plain = DataLoader(TensorDataset(torch.ones(64, 4), torch.arange(64) % 3), 8)
    net = Net()
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    model, optimizer, loader = accelerator.prepare(net, optimizer, plain)
"""
TRAINING = """
for x, y in loader:
    with accelerator.accumulate(model):
        {}
        accelerator.backward(F.cross_entropy(model(x), y))
        optimizer.step()
        {}
"""
CLEAR, FOUR = "optimizer.zero_grad()", "gradient_accumulation_steps=4"
MODULE = "warning prepared-model-attribute"
CYCLE = "scheduler = accelerator.prepare(torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, len(plain) // 4))"
CASES = [
    ("", "print(model.module.body)", [MODULE]),
    ("", "if accelerator.is_main_process:\n    print(model.module)", [MODULE]),
    ("", "print(model.to('cuda').module)", [MODULE]),
    ("", "print(torch.compile(model).module)", [MODULE]),
    ("", "if hub.is_distributed:\n    print(model.module)", []),
    ("", "if accelerator.num_processes != 1:\n    print(model.module)", []),
    ("", "if torch.cuda.device_count() > 1:\n    print(model.module)", []),
    ("", "print(getattr(model, 'module', model).body)", []),
    ("", "print((model.module if isinstance(model, DDP) else model).body)", []),
    ("", "try:\n    print(model.module)\nexcept AttributeError:\n    pass", []),
    ("", "print(net.body, model.training, model.eval(), model.no_sync)", []),
    ("fsdp_plugin=hub.plugin", "print(model.body)", []),
    ("", "print(model.device, model.process_group)", []),
    ("", "print(net.device)", ["error module-missing-attribute"]),
    ("", "print(model.body)", ["info prepared-model-attribute"]),
    ("kwargs_handlers=[accelerate.DistributedDataParallelKwargs()]", "print(model.body)", [MODULE]),
    ("cpu=True", "model(torch.ones(2, 5)).sum().backward()", ["error matmul-shape-mismatch"]),
    ("mixed_precision='fp16'", "model(torch.ones(2, 4)).sum().backward()", ["warning device-mismatch"]),
    ("", "model(torch.ones(2, 4)).sum().backward()", []),
    ("False, mixed_precision='fp16'", "model(torch.ones(2, 4)).sum().backward()", []),
    ("cpu=True", "print(accelerator.gather(model(torch.ones(2, 4))).numpy())", ["warning numpy-requires-grad"]),
    ("cpu=True", "model.half()(torch.ones(2, 4)).sum().backward()", ["warning float-dtype-mismatch"]),
    ("cpu=True, mixed_precision='bf16'", "model.bfloat16()(torch.ones(2, 4)).sum().backward()", []),
    ("", "if accelerator.num_processes > 1:\n    print(accelerator.prepare(Net()).module)", []),
    ("", "batches = accelerator.prepare(itertools.cycle(plain))", ["warning ddp-without-sampler"]),
    ("", "batches = accelerator.prepare(itertools.cycle(loader))", []),
    (FOUR, TRAINING.format("", CLEAR), []),
    (FOUR, TRAINING.format(CLEAR, ""), ["warning accumulation-misuse"]),
    (FOUR, TRAINING.format("", "model.zero_grad()"), ["warning accumulation-misuse"]),
    (FOUR, TRAINING.format("", "if accelerator.sync_gradients: model.zero_grad()"), []),
    (FOUR, CYCLE + TRAINING.format("", f"scheduler.step(); {CLEAR}"), []),
    ("", TRAINING.format(CLEAR, ""), []),
    ("", TRAINING.format("", ""), ["warning missing-zero-grad"]),
]  # fmt: skip


def found(source):
    return [f for f in findings_in(source) if f.severity.value != "hint"]


@pytest.mark.parametrize(("options", "use", "expected"), CASES)
def test_a_finding_names_the_launch_and_its_fix_mends_it(options, use, expected):
    source = program(SETUP.format(options)) + use + "\n"
    findings = found(source)
    assert [f"{f.severity.value} {f.rule}" for f in findings] == expected
    for fix in (fix for finding in findings for fix in finding.fixes[:1]):
        assert found(fixed(source, fix)) == []


def test_the_crash_of_a_model_out_of_sight_is_explained_and_mended(tmp_path):
    source = textwrap.dedent("""
        import pickle
        import torch
        from accelerate import Accelerator
        accelerator = Accelerator()
        model = accelerator.prepare(pickle.loads(pickle.dumps(torch.nn.Linear(2, 2))))
        print(model.module.weight)
    """)
    project = Project(tmp_path, source)
    finding = project.crash()
    assert finding.rule == "prepared-model-attribute"
    project.apply(finding.fixes[0])
    project.assert_runs()
