"""Working functions with no known caller, whose options and unknown values look like an error."""

import pytest

from tests.support.working import assert_works_with_no_alarm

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
    "a tensor that defaults to None": (
        """
        def attend(x, context: torch.Tensor = None):
            return x if context is None else (x, context)
        def block(x: torch.Tensor, options):
            return torch.cat([attend(x, **options), x])
        """,
        "block(torch.ones(2), {})",
    ),
    "the levels of a pyramid": (
        """
        def merge(features):
            levels = [F.conv2d(f, torch.ones(4, 4, 1, 1)).view(2, 4, f.size(2), f.size(3)) for f in features]
            return F.interpolate(levels[1], scale_factor=2) + F.interpolate(levels[2], scale_factor=4)
        """,
        "merge([torch.ones(2, 4, side, side) for side in (8, 4, 2)])",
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
    "an option that is tested by its beginning": (
        """
        def head(pool="adaptive"):
            layer = nn.Conv2d(1, 1, 1) if pool == "adaptive" else nn.Linear(1, 1)
            if pool.startswith("spatial"):
                return layer(torch.ones(1, 1))
            return layer(torch.ones(1, 1, 1, 1))
        """,
        "head(), head('spatial')",
    ),
    "a kind of layer that one subclass never takes": (
        """
        class Enlarge(nn.Module):
            def __init__(self, dims=2):
                super().__init__()
                self.layer = nn.Conv1d(1, 1, 1) if dims == 1 else nn.Conv2d(1, 1, 1)
            def forward(self, x):
                return self.layer(x.view(1, 1, 2, 2))
        """,
        "Enlarge()(torch.ones(4))",
    ),
    "a kind of layer that an option with no default picks": (
        """
        def enlarge(x, dims):
            layer = nn.Conv1d(1, 1, 1) if dims == 1 else nn.Conv2d(1, 1, 1)
            return layer(x.view(1, 1, 2, 2))
        """,
        "enlarge(torch.ones(4), 2)",
    ),
    "half precision for a caller that has cast the model": (
        """
        class Mixer(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = nn.Linear(2, 2)
            def forward(self, x, is_half):
                return self.layer(x.half() if is_half else x) if is_half else self.layer(x)
        """,
        "Mixer().half()(torch.ones(2), True)",
    ),
    "a write that only evaluation makes": (
        """
        class Part(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = nn.Linear(2, 2)
            def forward(self, x):
                x = self.layer(x)
                if self.training:
                    return self.layer(x)
                else:
                    x[:] = self.layer(x)
                return x
        """,
        "Part()(torch.ones(1, 2)).sum().backward()",
    ),
}


@pytest.mark.parametrize(("source", "use"), WORKING.values(), ids=WORKING)
def test_it_runs_and_raises_no_alarm(source, use, tmp_path):
    assert_works_with_no_alarm(source, use, tmp_path)
