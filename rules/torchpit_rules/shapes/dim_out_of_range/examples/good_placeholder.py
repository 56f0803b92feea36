import torch
from torch import nn


class Distances(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("table", torch.zeros(1))

    def forward(self, points):
        self.table = torch.cdist(points, points)
        return self.table.mean()

    def to_first_point(self):
        return self.table[:, 0]
