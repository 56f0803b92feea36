# runs on a fake GPU
import torch
from torch import nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Linear(4, 2).to(device)
features = torch.randn(8, 4)
if torch.cuda.is_available():
    features = features.cuda()

temperature = torch.tensor(0.5)
print((model(features) / temperature).shape)
print(features[torch.randperm(8)].shape)
