import torch
import torch.nn.functional as F
from torch import nn


# The mean is left to the caller.
def validate(model, batches):
    model.eval()
    total = 0
    for x in batches:
        total += F.mse_loss(model(x), x)
    return total


with torch.no_grad():
    loss = validate(nn.Linear(4, 4), torch.randn(24, 4).split(8))
assert loss.grad_fn is None
