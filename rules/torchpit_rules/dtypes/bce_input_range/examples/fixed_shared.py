import torch
from torch import nn

model = nn.Linear(4, 1)
criterion = nn.BCELoss()
features, targets = torch.randn(32, 4), torch.ones(32, 1)
print(criterion(model(features).sigmoid(), targets))
print(criterion(model(-features).sigmoid(), targets))
