# runs on a fake GPU
import torch
from torch import nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Sequential(nn.Linear(4, 2), nn.ReLU()).to(device)
print(model(torch.randn(8, 4, device=device)).shape)
