import torch
from torch import nn

labels = torch.Tensor([0, 2, 1, 2]).long()
model = nn.Linear(5, 3)
criterion = nn.CrossEntropyLoss()
criterion(model(torch.randn(4, 5)), labels).backward()
