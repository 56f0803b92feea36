import torch
from torch import nn

both = nn.Linear(4, 8)(torch.randn(3, 4))
q = both[:, :4]  # a slice is a single view
q *= 0.5
both.sum().backward()

left, right = torch.randn(3, 4).chunk(2, dim=-1)  # these have no graph
left += right
