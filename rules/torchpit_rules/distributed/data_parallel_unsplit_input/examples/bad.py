# not run: only several GPUs split the batch
import torch
from torch import nn


class LastStep(nn.Module):
    def forward(self, steps, lengths):
        return torch.stack([row[length - 1] for row, length in zip(steps, lengths)])


model = nn.DataParallel(LastStep())
steps, lengths = torch.randn(8, 5), [5, 5, 4, 4, 3, 3, 2, 1]
print(model(steps, lengths))
