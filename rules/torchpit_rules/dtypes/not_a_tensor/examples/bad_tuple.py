import torch
from torch import nn

lstm, head = nn.LSTM(4, 6), nn.Linear(6, 2)
output = lstm(torch.randn(5, 1, 4))
print(head(output).shape)
