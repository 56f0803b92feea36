import torch
import torch.nn.functional as F
from torch import nn

logits, labels = nn.Linear(4, 3)(torch.randn(8, 4)), torch.randint(3, (8,))
probabilities = logits.softmax(dim=1)
F.nll_loss(probabilities.clamp(min=1e-9).log(), labels)
F.cross_entropy(logits, probabilities)
F.cross_entropy(logits.log_softmax(dim=1), labels)
F.cross_entropy(30 * probabilities, labels)
