import torch
from torch import nn

rnn = nn.GRU(3, 4)
optimizer = torch.optim.SGD(rnn.parameters(), lr=0.1)

hidden = torch.zeros(1, 2, 4)
for step in range(3):
    out, hidden = rnn(torch.randn(5, 2, 3), hidden)
    optimizer.zero_grad()
    out.pow(2).mean().backward()
    optimizer.step()
    hidden = hidden.detach()
