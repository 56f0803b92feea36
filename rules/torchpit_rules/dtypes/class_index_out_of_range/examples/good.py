import torch
import torch.nn.functional as F

scores = torch.randn(4, 5)

print(F.cross_entropy(scores, torch.tensor([0, 4, -100, 2])))
print(F.cross_entropy(scores, torch.tensor([0, 4, 255, 2]), ignore_index=255))
print(F.cross_entropy(scores, torch.randint(1, 6, (4,)) - 1))
