import io

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

x = torch.zeros(5, 3)
model = nn.Linear(3, 4)
optimizer = torch.optim.SGD([{"params": model.parameters()}], lr=0.1)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
scaler = torch.amp.GradScaler("cpu")
for group in optimizer.param_groups:
    group["lr"] = 0.5
    held = group["params"][0]  # -> [4, 3] grad

with torch.autocast("cpu"):
    mixed = model(x)  # -> [5, 4] unknown-dtype grad
    with torch.autocast("cpu", enabled=False):
        full = model(x)  # -> float32
    with torch.autocast("cuda", enabled=False):
        still = model(x)  # -> unknown-dtype
with torch.autocast("cpu", enabled=False):
    plain = model(x)  # -> float32
scaled = scaler.scale(plain.sum())  # -> float32 [] grad
scaled.backward()
scaler.unscale_(optimizer)
norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # -> float32 [] no-grad
scaler.step(optimizer)
scaler.update()
scheduler.step()
with torch.profiler.record_function("forward"):
    after = model(x)  # -> float32 [5, 4] cpu grad

file = io.BytesIO()
torch.save({"model": model.state_dict(), "output": after}, file)
file.seek(0)
loaded = torch.load(file)
output = loaded["output"]  # -> float32 [5, 4] cpu grad leaf
weight = loaded["model"]["weight"]  # -> float32 [4, 3] no-grad
model.load_state_dict(loaded["model"])

recomputed = checkpoint(model, x, use_reentrant=False)  # -> [5, 4] grad
dropped = checkpoint(model, x, use_reentrant=True)  # -> [5, 4] no-grad
source = torch.zeros(5, 3, requires_grad=True)
carried = checkpoint(model, source, use_reentrant=True)  # -> [5, 4] grad non-leaf


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, value, factor):
        ctx.save_for_backward(value)
        inside = value * value * factor  # -> no-grad
        sign = value.clone()
        ctx.mark_non_differentiable(sign)
        return inside, sign

    @staticmethod
    def backward(ctx, gradient, _):
        return gradient, None


squared, sign = Square.apply(source, 2)  # -> [5, 3] grad non-leaf; no-grad

parallel = nn.DataParallel(nn.Linear(3, 4))
gathered = parallel(x)  # -> float32 [5, 4] grad
inner = parallel.module.weight  # -> [4, 3]
compiled = torch.compile(model, backend="eager")
through = compiled.weight  # -> [4, 3] cpu
