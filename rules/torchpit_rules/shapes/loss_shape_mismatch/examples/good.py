import torch
import torch.nn.functional as F

logits = torch.randn(4, 3, requires_grad=True)
soft = F.cross_entropy(logits, torch.full((4, 3), 1 / 3))
dense = F.cross_entropy(torch.randn(2, 3, 5), torch.zeros(2, 5, dtype=torch.long))
error = F.mse_loss(logits[:, 0], torch.rand(4))
