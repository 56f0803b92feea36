import torch
import torch.nn.functional as F

scores = torch.randn(4, 3, requires_grad=True)
labels = torch.tensor([0, 2, 1, 2])

print(F.cross_entropy(scores, labels))
print(F.cross_entropy(scores, F.one_hot(labels, 3).float()))
print(F.l1_loss(scores[:, 0], labels))
print(F.huber_loss(scores[:, 0], labels.float()))
