"""A model in one file and its training script in another."""

MODEL = """\
import torch.nn.functional as F
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 16, 3)
        self.head = nn.Linear(16 * 6 * 6, 10)

    def forward(self, images):
        名 = "🔥"; maps = F.relu(self.conv(images))
        top, bottom = maps.chunk(2, dim=2)
        return self.head(maps.flatten(1))
"""
TRAIN = """\
import torch
from torch.utils.data import DataLoader, TensorDataset

from elsewhere import mystery
from model import Net

net = Net().cuda()
for (images,) in DataLoader(TensorDataset(torch.randn(50, 1, 8, 8)), batch_size=16):
    scores = net(images.cuda())
    other = mystery(scores)
"""
