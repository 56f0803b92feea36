import torch
from torch import nn


class Block(nn.Linear):
    def __init__(self, requires_grad):
        super().__init__(4, 2)
        self.requires_grad = requires_grad
        self.weight.requires_grad = requires_grad


Block(False)
