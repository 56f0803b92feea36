"""Programs in which a reader would judge by `NAME`: the rule, whether it reports, and the code."""

MISSING_LAYER = """
    import abc
    class NAME(nn.Module{}):
        def __init__(self):
            super().__init__()
            self.fc1 = nn.Linear(4, 4)
        def forward(self, x):
            return self.fc2(self.fc1(x))
"""
DROPOUT = """
    class Net(nn.Module):
        def __init__(self, config):
            super().__init__()
            self.fc, self.NAME = nn.Linear(4, 4), config.value
        def forward(self, x):
            x = self.fc(x)
            if {}:
                x = F.dropout(x, 0.5)
            return x
"""
SAMPLER = """
    class NAME(nn.Module):
        def forward(self, x):
            return F.dropout({}, 0.5)
"""
PLAIN_LIST = """
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = [nn.Linear(4, 4), nn.Linear(4, 4)]
        def forward(self, x, NAME):
            {}
"""
REBUILT = """
    class NAME(nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = nn.Parameter(torch.{}(4))
        def forward(self, x):
            return x * self.gain
    class Net(nn.Module):
        def forward(self, x):
            return NAME()(x)
    Net()(torch.ones(4))
"""
CLIP = """
    import config
    model, scaler = nn.Linear(4, 1).cuda(), torch.amp.GradScaler()
    sgd = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(9):
        sgd.zero_grad()
        scaler.scale(model(torch.ones(4).cuda()).sum()).backward()
        NAME = {}
        nn.utils.clip_grad_norm_(model.parameters(), NAME)
        scaler.step(sgd)
        scaler.update()
"""
ON_GPU = """
    import config
    x = torch.ones(3, device="cuda" if torch.cuda.is_available() else "cpu")
    NAME = {}
    if NAME:
        {}
    else:
        print(x.numpy())
"""
RANKS = """
    import torch.distributed as dist
    def set_up(first):
        dist.init_process_group("gloo", rank=first)
    def run(NAME, other):
        set_up({})
        torch.manual_seed(NAME)
        model = nn.parallel.DistributedDataParallel(nn.Linear(4, 1))
        sgd = torch.optim.SGD(model.parameters(), 0.1)
        data = torch.utils.data.TensorDataset(torch.randn(64, 4))
        for (x,) in torch.utils.data.DataLoader(data, 8):
            sgd.zero_grad()
            model(x).mean().backward()
            sgd.step()
"""
OLD_CALL = """
    import config
    NAME = {}
    if NAME:
        torch.solve(config.b, config.a)
"""
ALWAYS_ON, UNREGISTERED = "functional-dropout-always-on", "unregistered-parameter"
PROGRAMS = {
    "a class without a layer": ("module-missing-attribute", True, MISSING_LAYER.format("")),
    "an abstract class": ("module-missing-attribute", False, MISSING_LAYER.format(", abc.ABC")),
    "dropout under a test of a size": (ALWAYS_ON, True, DROPOUT.format("self.NAME > 3")),
    "dropout under a flag": (ALWAYS_ON, False, DROPOUT.format("self.NAME")),
    "dropout after an op": (ALWAYS_ON, True, SAMPLER.format("x.relu()")),
    "dropout alone": (ALWAYS_ON, False, SAMPLER.format("x")),
    "a list that is called": (UNREGISTERED, True, PLAIN_LIST.format("self.layers[0](x) * NAME")),
    "a list that is handed on": (UNREGISTERED, False, PLAIN_LIST.format("NAME += self.layers")),
    "new random weights": (UNREGISTERED, True, REBUILT.format("randn")),
    "a new norm": (UNREGISTERED, False, REBUILT.format("ones")),
    "a limit from a config": ("clip-misplaced", True, CLIP.format("config.limit")),
    "a limit from the scaler": ("clip-misplaced", False, CLIP.format("scaler.get_scale() / 2")),
    "a flag for a task": ("numpy-on-gpu", True, ON_GPU.format("config.flag", "print(1)")),
    "a flag for a move": ("numpy-on-gpu", False, ON_GPU.format("config.flag", "print(x.cpu())")),
    "a flag from torch": ("numpy-on-gpu", False, ON_GPU.format("config.x.is_cuda", "print(1)")),
    "a seed that is no rank": ("ddp-without-sampler", True, RANKS.format("other")),
    "a seed that is the rank": ("ddp-without-sampler", False, RANKS.format("NAME")),
    "an old call under a flag": ("deprecated-api", True, OLD_CALL.format("config.flag")),
    "an old call for old torch": (
        "deprecated-api",
        False,
        OLD_CALL.format("torch.__version__[0] == '1'"),
    ),
}
