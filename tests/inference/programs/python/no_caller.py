import torch
from torch import nn


class Attention(nn.Module):
    def __init__(self, width, heads=4):
        super().__init__()
        self.heads = heads
        self.project = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, 64)

    def forward(self, x):
        batch, tokens, _ = x.shape
        packed = self.project(x)  # -> [batch, tokens, 3*width] grad
        heads = packed.view(batch, tokens, self.heads, 8)
        split = heads.transpose(1, 2)  # -> [batch, 4, tokens, 8]
        return self.out(x), split


def annotated(x: torch.Tensor, count: int):
    tail = nn.Linear(3, 64)(x)  # -> […, 64]
    made = torch.zeros(count, 2)  # -> [count, 2]
    return tail, made


def never_a_tensor_by_name(tensor):
    same = tensor  # -> unknown
    return same, tensor


script = torch.zeros(1)
