# not run: it needs a GPU
import torch
from torch import nn

model = nn.Linear(4, 1).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x in torch.randn(24, 4, device="cuda").split(8):
    optimizer.zero_grad()
    output = model(x)
    output.mean().backward()
    optimizer.step()
    print(output.min().item(), output.mean().item(), output.max().item())
