import torch
import torch.nn.functional as F
from torch import nn


class Classifier(nn.Module):
    def forward(self, x):
        x = 100 * x
        return x


loss = F.cross_entropy(Classifier()(torch.eye(3)), torch.arange(3))
assert loss < 0.01
