import torch
import torch.nn.functional as F

scores = torch.randn(4, 3, requires_grad=True)
chances = scores.softmax(1)

print(torch.log(chances + 1e-8))
print(chances.clamp(min=1e-8).log())
print(chances.mean(0).log())
print(F.softplus(scores).log())
