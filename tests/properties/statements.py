"""Random statements for a program that is being written. Most fit its tensors; a few do not."""

import torch


def _axis(p, x, extra=0):
    rank = x.dim() + extra
    return rank + 1 if p.slips() else p.random.randrange(-rank, rank) if rank else 0


def _size(p, size):
    return size + p.random.randint(1, 2) if p.slips() else size


def _fresh(p, shape):
    """A new tensor that should have this shape."""
    options = p.random.choice(["", "", ", requires_grad=True"])
    options += ", dtype=torch.float64" * p.slips()
    return f"torch.rand({tuple(_size(p, size) for size in shape)}{options})"


def _like(p, x):
    """A variable of the same shape if there is one, else a new tensor."""
    twins = [name for name, tensor in p.tensors.items() if tensor.shape == x.shape]
    return p.random.choice(twins) if p.random.random() < 0.7 else _fresh(p, x.shape)


def _positions(p, size, shape):
    if p.slips():
        return f"torch.zeros({shape})"
    if len(shape) == 1 and p.random.random() < 0.5:
        return f"torch.tensor({[_size(p, size - 1)] * shape[0]})"
    return f"torch.zeros({shape}, dtype=torch.long)"


def _basic_part(p, size):
    cut = p.random.randint(1, max(size - 1, 1))
    position = _size(p, size - 1)
    return p.random.choice([":", ":", f"{position}", "0", f":{cut}", f"-{cut}:", "::2", "1:"])


def subscript(p, x, is_basic=False):
    parts = []
    for size in [*x.shape[: p.random.randint(1, 4)], *[1] * (p.slips() or not x.dim())]:
        advanced = [
            f"[0, {_size(p, size - 1)}]",
            _positions(p, size, (2,)),
            _positions(p, size, (3, 1)),
        ]
        advanced.append(f"torch.arange({size}) < 2")
        is_advanced = not is_basic and p.random.random() < 0.35
        parts.append(p.random.choice(advanced) if is_advanced else _basic_part(p, size))
    if p.random.random() < 0.2:
        parts.insert(p.random.randint(0, len(parts)), "None")
    if x.dim() and p.random.random() < 0.2:
        parts = ["...", _basic_part(p, x.shape[-1])]
    return ", ".join(parts)


def regrouped(random, shape):
    """Another shape with as many elements."""
    factors = [f for size in shape for f in {4: (2, 2), 6: (2, 3)}.get(size, (size,))]
    if random.random() < 0.2:
        random.shuffle(factors)
    sizes = []
    for factor in factors:
        if sizes and random.random() < 0.45:
            sizes[-1] *= factor
        else:
            sizes.append(factor)
    return sizes or [1]


def view(p, n, x):
    order = p.random.sample(range(x.dim()), x.dim())
    sizes = [_size(p, size) for size in regrouped(p.random, x.shape)]
    wide = [3 if size == 1 else _size(p, size) for size in x.shape]
    return p.random.choice(
        [
            f"{n}.permute({order + [x.dim()] * p.slips()})",
            f"{n}.transpose({_axis(p, x)}, {_axis(p, x)})",
            f"{n}.transpose(0, -1)",
            f"{n}.view({sizes})",
            f"{n}.transpose(0, -1).view(-1)",
            f"{n}.reshape({sizes})",
            f"{n}.flatten()",
            f"{n}.unsqueeze({_axis(p, x, 1)})",
            f"{n}.squeeze()",
            f"{n}.expand({wide})",
            f"{n}.narrow({_axis(p, x)}, 0, 1)",
            f"{n}.select({_axis(p, x)}, 0)",
            f"{n}.chunk(2, {_axis(p, x)})[0]",
            f"{n}.split(2, {_axis(p, x)})[-1]",
            f"{n}.unbind({_axis(p, x)})[0]",
            f"{n}.tensor_split(2, {_axis(p, x)})[0]",
            f"{n}[{subscript(p, x, is_basic=True)}]",
            f"{n}[{subscript(p, x, is_basic=True)}]",
            f"{n}.contiguous()",
            f"{n}.detach()",
        ]
    )


def pointwise(p, n, x):
    other = _like(p, x)
    unary = p.random.choice(["relu", "sigmoid", "tanh", "exp", "sin", "abs", "clone", "neg"])
    return p.random.choice(
        [
            f"{n}.{unary}()",
            f"{n}.{unary}()",
            f"{n} {p.random.choice('+-**/')} {other}",
            f"{n} {p.random.choice('+-**/')} {other}",
            f"{n} {p.random.choice(['+', '*', '/', '**'])} 2",
            f"F.{p.random.choice(['gelu', 'silu', 'leaky_relu', 'dropout'])}({n})",
            f"{n}.softmax({_axis(p, x)})",
            f"{n}.{p.random.choice(['sum', 'mean', 'amax'])}({_axis(p, x)})",
            f"F.mse_loss({n}, torch.rand_like({n}))",
        ]
    )


def structure(p, n, x):
    other, shape = _like(p, x), tuple(x.shape) or (1,)
    letters = "abcdefgh"[: x.dim()]
    kept = "".join(p.random.sample(letters[:-1] + "z", max(x.dim(), 1)))
    return p.random.choice(
        [
            f"{n} @ {_fresh(p, (shape[-1], 3))}",
            f"{n} @ {_fresh(p, (*shape[:-2], shape[-1], 2))}",
            f"{n} @ {other}.transpose(-1, -2)" if x.dim() > 1 else f"{n} @ {other}",
            f"torch.einsum('{letters},{letters[-1:]}z->{kept}', {n}, {_fresh(p, (shape[-1], 3))})",
            f"torch.cat([{n}, {other}], {_axis(p, x)})",
            f"torch.stack([{n}, {other}], {_axis(p, x, 1)})",
            f"{n}[{subscript(p, x)}]",
            f"{n}[{subscript(p, x)}]",
            f"{n}.gather(-1, {_positions(p, shape[-1], shape)})",
            f"{n}.index_select(0, {_positions(p, shape[0], (2,))})",
            f"{n}.scatter(-1, {_positions(p, shape[-1], shape)}, {other})",
            f"{n}.repeat({[p.random.randint(1, 2) for _ in shape]})",
            f"{n}.flip({_axis(p, x)})",
            f"{n}.roll(1, {_axis(p, x)})",
            f"F.pad({n}, (1, 0))",
        ]
    )


def layer(p, n, x):
    width = _size(p, x.shape[-1]) if x.dim() else 1
    choices = [f"nn.Linear({width}, {p.random.choice([width, 4])})"] * 3 + [
        f"nn.LayerNorm({width})"
    ]
    if x.dim() == 3:
        choices += [f"nn.Conv1d({_size(p, x.shape[1])}, 2, 1)", f"nn.BatchNorm1d({x.shape[1]})"]
    return f"{p.layer(p.random.choice(choices))}({n})"


def assignment(p):
    name, x = p.pick()
    make = p.random.choice([view, view, pointwise, pointwise, structure, layer])
    return f"{p.new_name()} = {make(p, name, x)}"


def write(p, is_unrecorded=False):
    name, x = p.pick(avoid_leaves=not (is_unrecorded or p.slips()))
    index = subscript(p, x, is_basic=p.random.random() < 0.7)
    try:
        part = eval(f"x[{index}]", {"x": x.detach(), "torch": torch}).shape
    except (IndexError, RuntimeError):
        part = ()
    return p.random.choice(
        [
            f"{name} {p.random.choice('+-*/')}= 2",
            f"{name} {p.random.choice('+*')}= {_like(p, x)}",
            f"{name}.{p.random.choice(['relu', 'sigmoid', 'zero', 'exp', 'neg'])}_()",
            f"{name}.copy_({_like(p, x)})",
            f"{name}[{index}] = 1.0",
            f"{name}[{index}] = {_fresh(p, part)}",
            f"{name}.data.add_(1)",
        ]
        + [p.random.choice([f"{name}.unsqueeze_(0)", f"{name}.transpose_(0, -1)"])]
        * (not is_unrecorded)
    )


def unrecorded(p):
    statement = assignment(p) if p.random.random() < 0.5 else write(p, is_unrecorded=True)
    return f"with torch.no_grad(): {statement}"


def backward(p):
    name, _ = p.pick(needs_grad=not p.slips())
    root = name if p.slips() else f"{name}.sum()"
    retain = "retain_graph=True" * (p.random.random() < 0.5)
    if p.random.random() < 0.1:
        source, _ = p.pick(needs_grad=not p.slips(), is_early=p.random.random() < 0.7)
        return f"torch.autograd.grad({root}, {source}, {retain})"
    return f"{root}.backward({retain})"


def optimizer(p):
    return f"{p.optimizer()}.{p.random.choice(['step', 'step', 'step', 'zero_grad'])}()"


KINDS = {assignment: 11, write: 3, unrecorded: 1.5, backward: 4, optimizer: 1.5}
