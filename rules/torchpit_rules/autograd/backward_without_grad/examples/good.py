import torch
from torch import nn

model = nn.Linear(4, 2)
x, y = torch.randn(8, 4), torch.randn(8, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for phase in ("train", "test"):
    with torch.set_grad_enabled(phase == "train"):
        loss = nn.functional.mse_loss(model(x), y)
    if phase == "train":
        loss.backward()

# A frozen model still passes gradients to its input.
picture = torch.randn(8, 4, requires_grad=True)
nn.Linear(4, 2).requires_grad_(False)(picture).sum().backward()
