import torch

scores = torch.full((3,), -torch.inf)
token = torch.multinomial(scores.softmax(0), 1)
