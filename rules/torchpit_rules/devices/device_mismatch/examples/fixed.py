# runs on a fake GPU
import torch
import torch.nn.functional as F
from torch import nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Linear(4, 2).to(device)
batches = [(torch.randn(8, 4), torch.randn(8, 2))]
for features, targets in batches:
    features, targets = features.to(device), targets.to(device)
    F.mse_loss(model(features), targets).backward()
