"""Working functions with no known caller, whose unknown values once added up to an error."""

import pytest

from tests.support.analysis import findings_in, program
from tests.support.project import Project
from torchpit.rulekit import Severity

# Each with a use that real torch runs, and that the analysis does not see.
WORKING = {
    "a rank learnt in one branch": (
        """
        def convolve(x, weight, shadow, is_flat, is_averaged):
            weight = shadow if is_averaged else weight
            return F.conv1d(x, weight) if is_flat else F.conv2d(x, weight)
        """,
        "convolve(torch.ones(1, 1, 3, 3), torch.ones(1, 1, 2, 2), None, False, False)",
    ),
    "a loop that may have one pass": (
        """
        def pick(scores):
            targets = torch.zeros(1, dtype=torch.long)
            for row in range(len(scores)):
                print(scores[row][targets[row]])
        """,
        "pick(torch.ones(1, 3))",
    ),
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
    "the old order of embedding_bag": (
        """
        def bags():
            return F.embedding_bag(torch.ones(5, 3), torch.tensor([1, 2, 4]), torch.tensor([0, 2])) + 1
        """,
        "bags()",
    ),
    "a layer chosen to fit the data": (
        """
        class Pool(nn.Module):
            def __init__(self, size):
                super().__init__()
                self.pool = nn.AdaptiveAvgPool1d(size) if size < 9 else nn.AdaptiveAvgPool2d(size)
            def forward(self, x):
                if x.ndim == 4:
                    return self.pool(x.permute(0, 3, 1, 2))
                return self.pool(x)
        """,
        "Pool(2)(torch.ones(1, 2, 4)), Pool(9)(torch.ones(1, 9, 9, 2))",
    ),
    "two options that do not go together": (
        """
        def finish(x, is_legacy):
            return x.permute(0, 2, 3, 1) if is_legacy else x
        def reorder(is_video=False, is_legacy=False):
            if is_video:
                return finish(torch.ones(1, 2, 3, 4, 5), is_legacy)
            return finish(torch.ones(1, 2, 3, 4), is_legacy)
        """,
        "reorder(True), reorder(False, True)",
    ),
    "a pair of flags that an earlier arm took": (
        """
        def grow(in_space=True, in_time=False):
            if in_space and in_time:
                layer = nn.Conv3d(1, 1, 1)
            else:
                layer = nn.Conv2d(1, 1, 1) if in_space else nn.Conv3d(1, 1, 1)
            return layer(torch.ones(1, 1, 2, 2, 2)) if in_time else layer(torch.ones(1, 1, 2, 2))
        """,
        "grow(), grow(True, True), grow(False, True)",
    ),
    "a size of 0 that switches a part off": (
        """
        class Block(nn.Module):
            def __init__(self, extra=0):
                super().__init__()
                if extra > 0:
                    self.project = nn.Linear(extra, 4)
            def forward(self, x, side):
                return x if side is None else x + self.project(torch.cat([side, side[:, :1]], 1))
        """,
        "Block(3)(torch.ones(1, 4), torch.ones(1, 2))",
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
    "a tensor that defaults to None": (
        """
        def attend(x, context: torch.Tensor = None):
            return x if context is None else (x, context)
        def block(x: torch.Tensor, options):
            return torch.cat([attend(x, **options), x])
        """,
        "block(torch.ones(2), {})",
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
    "the levels of a pyramid": (
        """
        def merge(features):
            levels = [F.conv2d(f, torch.ones(4, 4, 1, 1)).view(2, 4, f.size(2), f.size(3)) for f in features]
            return F.interpolate(levels[1], scale_factor=2) + F.interpolate(levels[2], scale_factor=4)
        """,
        "merge([torch.ones(2, 4, side, side) for side in (8, 4, 2)])",
    ),
    "an operator with a solve of its own": (
        """
        def masked_solve(kernel, rhs):
            return (kernel * torch.ones(2, 2)).solve(rhs)
        """,
        "from unittest.mock import MagicMock\nmasked_solve(MagicMock(), torch.ones(2))",
    ),
    "the log of a difference": (
        """
        def log_gap(p):
            p = nn.Parameter(p).clamp(0.1, 0.4)
            return torch.log(torch.abs(torch.log1p(-p) - torch.log(p)))
        """,
        "assert log_gap(torch.rand(3)).isfinite().all()",
    ),
    "a tensor that is annotated as a number": (
        """
        def enlarge(x: int):
            return nn.Conv2d(1, 4, 3, padding=1)(x) + torch.ones(1, 4, 8, 8)
        """,
        "enlarge(torch.ones(1, 1, 8, 8))",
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
    "a size that may be a pair": (
        """
        class Bank(nn.Module):
            def __init__(self, size: int | tuple[int, int] = 0):
                super().__init__()
                self.size = (size,) if isinstance(size, int) else size
                self.register_buffer("bank", torch.zeros(self.size))
            def forward(self, x):
                return x if self.size[0] == 0 else torch.einsum("nc,ck->nk", x, self.bank)
        """,
        "Bank()(torch.ones(1, 2)), Bank((2, 3))(torch.ones(1, 2))",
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
    "a number that an abstract class catches": (
        """
        import numbers
        def is_nan(x):
            return x != x if isinstance(x, numbers.Number) else torch.isnan(x).any()
        is_nan(0.0)
        """,
        "",
    ),
    "a list that a test of every element turns away": (
        """
        def join(names):
            rows = [[name] for name in names]
            return torch.stack(rows) if all(torch.is_tensor(row) for row in rows) else rows
        """,
        "join('ab')",
    ),
    "False for a number that is not given": (
        """
        def decay(rate=False, is_learnt=False):
            return nn.Parameter(torch.as_tensor(rate)) if is_learnt else rate
        """,
        "decay(), decay(0.9, True)",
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
    "a sum of losses that exist already": (
        """
        def backward_all(losses):
            total = 0
            for loss in losses:
                total += loss
                loss.backward()
            return total
        """,
        "backward_all([torch.ones((), requires_grad=True) * 2])",
    ),
    "a sum over the batches of one step": (
        """
        def train(model, optimizer, batches):
            total = 0
            for index, batch in enumerate(batches):
                loss = model(batch).sum()
                total += loss
                loss.backward()
                if (index + 1) % 4 == 0:
                    optimizer.step()
                    optimizer.zero_grad()
                    print(total.item())
                    total = 0
        """,
        "net = nn.Linear(1, 1)\ntrain(net, torch.optim.SGD(net.parameters()), torch.ones(8, 1))",
    ),
    "an assert that ties an option to the data": (
        """
        def normalise(x, rank):
            assert x.dim() == rank
            return x if rank == 2 else x.transpose(1, 2)
        def block(rank=2):
            return normalise(torch.ones(2, 3), rank)
        """,
        "block()",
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
    "the last arm of a dispatch on the user's classes": (
        """
        class Heads: ...
        def join(weights, attention):
            if isinstance(attention, Heads):
                return torch.stack([torch.stack(head) for head in weights])
            return torch.stack(weights)
        def plot(decoder):
            return join([[torch.ones(2)]], decoder.attention())
        """,
        "plot(type('Decoder', (), {'attention': Heads})())",
    ),
    "the second and the last of some widths": (
        """
        def neck(features):
            widths = [feature.shape[1] for feature in features]
            joined = torch.ones(1, 4 * widths[1], 2, 2)
            return nn.Conv2d(widths[-1], 1, 1)(joined)
        """,
        "neck([torch.ones(1, width) for width in (1, 2, 4, 8)])",
    ),
    "a mask that only another task needs": (
        """
        def run(task, x, mask=None):
            return x.masked_fill(mask == 0, 0) if task == "fill" else x
        def forecast(task, x: torch.Tensor):
            return run(task, x)
        """,
        "forecast('forecast', torch.ones(1))",
    ),
}


@pytest.mark.parametrize(("source", "use"), WORKING.values(), ids=WORKING)
def test_it_runs_and_raises_no_alarm(source, use, tmp_path):
    Project(tmp_path, f"{program(source)}\n{use}\n").assert_runs()
    serious = (Severity.ERROR, Severity.WARNING)
    assert [f.message for f in findings_in(program(source)) if f.severity in serious] == []
