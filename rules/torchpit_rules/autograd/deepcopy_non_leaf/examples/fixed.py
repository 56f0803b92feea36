import copy

import torch
from torch import nn


class Net(nn.Linear):
    def forward(self, x):
        output = super().forward(x)
        self.latest = output.detach()
        return output


net = Net(4, 2)
net(torch.randn(8, 4)).sum().backward()
teacher = copy.deepcopy(net)
