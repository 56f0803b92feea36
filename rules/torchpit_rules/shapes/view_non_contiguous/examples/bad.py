import torch
from torch import nn


class MergeHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(32, 32)

    def forward(self, heads):
        batch, _, tokens, _ = heads.shape
        by_token = heads.transpose(1, 2)
        return self.project(by_token.view(batch, tokens, 32))


print(MergeHeads()(torch.randn(2, 4, 10, 8)).shape)
