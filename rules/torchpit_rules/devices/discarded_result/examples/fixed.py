# runs on a fake GPU
import torch
from torch import nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Linear(4, 2)
model.to(device)
features = torch.randn(8, 4)
features = features.to(device)
assert features.device == model.weight.device
print(model(features).shape)
