import torch
import torch.nn.functional as F

x = torch.randn(4, 3, requires_grad=True)
labels = torch.tensor([0, 2, 1, 2])  # -> int64 [4] cpu no-grad leaf
mask = (labels > 0) & ~(labels == 2)  # -> bool [4]
scaled = labels / 2  # -> float32 [4]
halved = labels // 2  # -> int64 [4]
inverse = 1 / x  # -> float32 [4, 3] grad
kept = 2 * x.t()  # -> [3, 4] strided
masked = x.masked_fill(mask[:, None], torch.finfo(x.dtype).min)  # -> float32 [4, 3] grad
chosen = torch.where(mask[:, None], x, 0.0)  # -> float32 [4, 3] grad
clipped = x.clamp(min=0).double()  # -> float64 [4, 3]
wide = x + torch.tensor(1.0, dtype=torch.float64)  # -> float32 [4, 3]
weighted = labels * x.sum().item()  # -> float32 [4]
gate = F.glu(torch.ones(2, 6))  # -> [2, 3]
onehot = F.one_hot(labels)  # -> int64 [4, 3]
spectrum = torch.fft.rfft(torch.ones(2, 8))  # -> complex64 [2, 5]
power = spectrum.abs()  # -> float32 [2, 5]

values, indices = x.max(dim=1)  # -> float32 [4] grad; int64 [4] no-grad
best = x.topk(2).indices  # -> int64 [4, 2]
larger = torch.max(x, x * 2)  # -> [4, 3] grad
accuracy = (x.argmax(1) == labels).float().mean()  # -> float32 [] no-grad
count = mask.sum()  # -> int64 []
norms = x.norm(dim=-1, keepdim=True)  # -> [4, 1] grad
spread, centre = torch.std_mean(x, dim=0)  # -> [3]; [3]

with torch.autocast("cpu"):
    product = torch.ones(2, dtype=torch.bfloat16).prod()  # -> unknown-dtype []
