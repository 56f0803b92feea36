import torch
from torch import nn

model = nn.Linear(4, 2)
x, y = torch.randn(8, 4), torch.randn(8, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)


def validate():
    with torch.set_grad_enabled(False):
        return (model(x) - y).abs().mean().item()


for epoch in range(3):
    optimizer.zero_grad()
    nn.functional.mse_loss(model(x), y).backward()
    optimizer.step()
    print(validate())
