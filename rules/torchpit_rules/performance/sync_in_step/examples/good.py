import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
model = nn.Linear(4, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(200):
    optimizer.zero_grad()
    output = model(torch.randn(8, 4, device=device))
    output.mean().backward()
    optimizer.step()
    if step % 100 == 0:
        print(output.min().item(), output.mean().item(), output.max().item())
