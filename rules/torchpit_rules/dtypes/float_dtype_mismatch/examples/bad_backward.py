import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

prices = torch.tensor(np.random.rand(8, 1))
model = nn.Linear(4, 1)
loss = F.huber_loss(model(torch.randn(8, 4)), prices)
loss.backward()
