import torch
import torch.nn.functional as F
from torch import nn


def prepare(model, batch):
    model.float()
    batch.clamp_(0, 1)
    F.relu(batch, inplace=True)
    return model(batch)


print(prepare(nn.Linear(4, 2), torch.randn(8, 4)).shape)
