import torch
from torch import nn

rnn = nn.GRU(3, 4)
optimizer = torch.optim.SGD(rnn.parameters(), lr=0.1)

total = 0
for step in range(3):
    hidden = torch.zeros(1, 2, 4)
    for chunk in range(2):
        out, hidden = rnn(torch.randn(5, 2, 3), hidden)
    loss = out.pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    total += loss.item()
