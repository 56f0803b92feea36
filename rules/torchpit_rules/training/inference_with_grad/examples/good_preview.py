import torch
from torch import nn

generator = nn.Linear(2, 3)
optimizer = torch.optim.SGD(generator.parameters(), lr=0.1)
fixed_noise = torch.randn(4, 2)

for epoch in range(3):
    for noise in torch.randn(5, 4, 2):
        optimizer.zero_grad()
        generator(noise).square().mean().backward()
        optimizer.step()
    samples = generator(fixed_noise)
    print(epoch, samples.mean().item())
