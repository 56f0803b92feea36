"""Working classes whose state is set by a subclass, a metaclass or a call out of sight."""

import pytest

from tests.support.working import assert_works_with_no_alarm

WORKING = {
    "an empty placeholder": (
        """
        class Box:
            def __init__(self, tensor=None):
                self.tensor = torch.Tensor() if tensor is None else tensor
            def number(self):
                return self.tensor.item()
        """,
        "Box(torch.ones(1)).number()",
    ),
    "layers set through __setattr__": (
        """
        class Stem(nn.Sequential):
            def __init__(self):
                super().__init__()
                self.pad = nn.ZeroPad2d(1)
                self.__setattr__("conv", nn.Conv2d(1, 1, 3))
        def stem():
            x = torch.ones(1, 1, 4, 4)
            return torch.cat([x, Stem()(x)], 1)
        """,
        "stem()",
    ),
    "a list whose parameters are registered one by one": (
        """
        class Blur(nn.Module):
            def __init__(self, sigmas, axes=2):
                super().__init__()
                if not is_sequence(sigmas):
                    sigmas = [sigmas for _ in range(axes)]
                self.sigmas = [nn.Parameter(torch.tensor(s)) for s in sigmas]
                for axis, sigma in enumerate(self.sigmas):
                    self.register_parameter(f"sigma_{axis}", sigma)
        """,
        "is_sequence = torch.is_tensor\nassert len(list(Blur(1.0).parameters())) == 2",
    ),
    "a placeholder in the class": (
        """
        class Head(nn.Module):
            anchors = torch.empty(0)
            def decode(self, x):
                return x + self.anchors[0]
        """,
        "head = Head()\nhead.anchors = torch.ones(2)\nhead.decode(torch.ones(1))",
    ),
    "an operator with a solve of its own": (
        """
        def masked_solve(kernel, rhs):
            return (kernel * torch.ones(2, 2)).solve(rhs)
        """,
        "from unittest.mock import MagicMock\nmasked_solve(MagicMock(), torch.ones(2))",
    ),
    "a method that is left to subclasses": (
        """
        class Gate(nn.Module):
            def sample(self):
                pass
            def forward(self, index):
                return torch.gather(torch.clamp(self.sample(), min=0), 1, index)
        """,
        "gate = Gate()\ngate.sample = lambda: torch.ones(1, 2)\ngate(torch.tensor([[0]]))",
    ),
    "a bare module that a subclass replaces": (
        """
        class Probe(nn.Module):
            def __init__(self):
                super().__init__()
                self.backbone = nn.Module()
            def forward(self, x):
                return self.backbone(x)
        """,
        "probe = Probe()\nprobe.backbone = nn.Tanh()\nprobe(torch.ones(1))",
    ),
    "a copy of an optional model": (
        """
        import copy
        def target_of(critic, x):
            target = copy.deepcopy(critic)
            target.eval()
            with torch.no_grad():
                return target(x)
        def update(x, optimizer, critic=None):
            y = target_of(critic, x)
            optimizer.zero_grad()
            F.mse_loss(critic(x), y).backward()
            optimizer.step()
        """,
        "net = nn.Linear(1, 1)\nupdate(torch.ones(1), torch.optim.SGD(net.parameters()), net)",
    ),
    "the forward of a class in a class": (
        """
        class Learner(nn.Module):
            class Policy(nn.Module):
                def forward(self, x):
                    return x
            def __init__(self):
                super().__init__()
                self.policy = self.Policy()
        """,
        "Learner().policy(1)",
    ),
    "a layer that a helper builds once": (
        """
        class Lazy(nn.Module):
            def __init__(self):
                super().__init__()
                self.head = None
            def build(self, width):
                return nn.Linear(width, 2)
            def forward(self, x):
                if self.head is None:
                    self.head = self.build(x.size(1))
                return self.head(x)
        """,
        "Lazy()(torch.ones(1, 3))",
    ),
    "a layer that is kept by name": (
        """
        def once(module, name, build):
            if getattr(module, name) is not None:
                return getattr(module, name)
            layer = build()
            setattr(module, name, layer)
            return layer
        class Lazy(nn.Module):
            def __init__(self):
                super().__init__()
                self.head = None
            def forward(self, x):
                head = once(self, "head", lambda: nn.Linear(3, 2))
                return head(x)
        """,
        "Lazy()(torch.ones(1, 3))",
    ),
    "a metaclass that calls the base constructor": (
        """
        class Preparing(type):
            def __call__(cls):
                module = cls.__new__(cls)
                nn.Module.__init__(module)
                module.__init__()
                return module
        class Base(nn.Module, metaclass=Preparing):
            pass
        class Head(Base):
            def __init__(self):
                self.out = nn.Linear(2, 2)
        """,
        "Head()",
    ),
    "a __setattr__ that unpacks what it gets": (
        """
        class Kernel(nn.Module):
            def __init__(self):
                super().__init__()
                self.scale = (torch.ones(2), "positive")
            def __setattr__(self, name, value):
                super().__setattr__(name, value[0] if name == "scale" else value)
            def forward(self, x):
                return torch.mv(x, self.scale)
        """,
        "Kernel()(torch.ones(2, 2))",
    ),
    "parameters that a subclass supplies": (
        """
        class Fitter:
            def weights(self):
                return []
            def optimizer(self):
                return torch.optim.SGD(self.weights())
        """,
        "fitter = Fitter()\nfitter.weights = nn.Linear(1, 1).parameters\nfitter.optimizer()",
    ),
    "a loss that a second set-up replaces": (
        """
        class Agent:
            def __init__(self):
                self.criterion = nn.MSELoss()
            def prioritise(self):
                self.criterion = nn.MSELoss(reduction="none")
            def errors(self, q):
                return self.criterion(q, torch.ones(2, 2)).mean(dim=1)
        """,
        "agent = Agent()\nagent.prioritise()\nagent.errors(torch.ones(2, 2))",
    ),
    "slots that another method fills": (
        """
        class Replay:
            def __init__(self):
                self.slots = [(), ()]
            def store(self, index, rows):
                self.slots[index] = rows
            def joined(self):
                return torch.vstack([self.slots[0], torch.ones(1, 2)])
        """,
        "replay = Replay()\nreplay.store(0, torch.ones(1, 2))\nreplay.joined()",
    ),
    "experts that are added later": (
        """
        class Gate(nn.Module):
            def __init__(self):
                super().__init__()
                self.experts = nn.ModuleDict()
            def forward(self):
                return torch.argmax(torch.Tensor([0.0] * len(self.experts)))
        """,
        "gate = Gate()\ngate.experts['a'] = nn.Tanh()\ngate()",
    ),
    "the forward of an unseen class, on another object": (
        """
        def borrow(model: nn.Module, other, x):
            return type(model).forward(other, x)
        """,
        "borrow(nn.Tanh(), nn.Tanh(), torch.ones(1))",
    ),
}


@pytest.mark.parametrize(("source", "use"), WORKING.values(), ids=WORKING)
def test_it_runs_and_raises_no_alarm(source, use, tmp_path):
    assert_works_with_no_alarm(source, use, tmp_path)
