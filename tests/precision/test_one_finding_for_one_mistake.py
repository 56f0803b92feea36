from tests.support.analysis import findings_in, fixed, program

TRAINING = """
    import matplotlib.pyplot as plt
    from torch.utils.data import DataLoader, DistributedSampler, TensorDataset
    device = "cuda" if torch.cuda.is_available() else "cpu"
    data = TensorDataset(torch.ones(64, 4), torch.zeros(64, dtype=torch.long))
    model = nn.Linear(4, 3)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    def learn(x, y):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss
"""


def test_a_batch_that_was_not_moved(alarms):
    loop = """
        model.to(device)
        with torch.no_grad():
            for x, y in DataLoader(data, 8):
                scores = model(x)
                print(F.cross_entropy(scores, y), torch.eq(scores.argmax(1), y))
    """
    assert alarms(TRAINING, loop) == ["device-mismatch"]


def test_two_loops_that_move_nothing_are_two_mistakes(alarms):
    loop = "with torch.no_grad():\n    for x, y in DataLoader(data, 8):\n        print(model(x))\n"
    assert alarms(TRAINING, "model.to(device)\n", loop, loop) == ["device-mismatch"] * 2


def test_losses_that_are_collected_and_then_plotted(alarms):
    loop = """
        losses = []
        for epoch in range(10):
            for x, y in DataLoader(data, 8):
                losses.append(learn(x, y))
        plt.plot(losses)
    """
    assert alarms(TRAINING, loop) == ["numpy-requires-grad"]


def test_a_sampler_in_nested_loops_of_epochs(alarms):
    loop = """
        loader = DataLoader(data, 8, sampler=DistributedSampler(data))
        for stage in range(5):
            for epoch in range(10):
                for x, y in loader:
                    learn(x, y)
    """
    assert alarms(TRAINING, loop) == ["sampler-without-set-epoch"]


def test_a_list_of_tensors_on_the_gpu_is_named_and_mended():
    source = program(TRAINING) + "means = [torch.ones(2, device=device).mean()]\nplt.plot(means)\n"
    (finding,) = (f for f in findings_in(source) if f.rule == "numpy-on-gpu")
    assert "a tensor in `means`" in finding.message
    mended = fixed(source, finding.fixes[0])
    assert mended.endswith("plt.plot([tensor.cpu() for tensor in means])\n")
    assert "numpy-on-gpu" not in {f.rule for f in findings_in(mended)}


def test_a_model_that_was_not_moved_is_called_by_its_name():
    source = program("""
        class Net(nn.Linear):
            def __init__(self):
                super().__init__(4, 3)
        net = Net()
        net(torch.ones(2, 4).cuda())
    """)
    (finding,) = (f for f in findings_in(source) if f.rule == "device-mismatch")
    assert finding.message.startswith("`net` stays on the CPU")
