import torch
import torch.nn.functional as F

loss = F.nll_loss(F.log_softmax(torch.eye(3), dim=1), torch.arange(3))
assert loss >= 0
