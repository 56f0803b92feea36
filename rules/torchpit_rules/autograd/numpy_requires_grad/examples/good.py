import torch
from torch import nn

model = nn.Linear(4, 2)
x, y = torch.randn(8, 4), torch.randn(8, 2)
with torch.no_grad():
    print(model(x).numpy(), model.weight.numpy())
print(model(x).argmax(1).numpy())
