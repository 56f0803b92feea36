import numpy as np
import torch
from torch import nn

lstm, head = nn.LSTM(4, 6), nn.Linear(6, 2)
output, state = lstm(torch.randn(5, 1, 4))

print(head(output).shape)
print(lstm(torch.randn(5, 1, 4), state)[0].shape)
print(torch.ones(3)[np.array([0, 2])])
