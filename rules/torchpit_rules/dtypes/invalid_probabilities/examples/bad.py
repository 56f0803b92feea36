import torch

scale = torch.tensor([0.5, -0.5])
policy = torch.distributions.Normal(torch.zeros(2), scale)
