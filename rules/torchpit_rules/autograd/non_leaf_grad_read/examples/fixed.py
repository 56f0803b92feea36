import torch
from torch import nn

embedding, head = nn.Embedding(5, 4), nn.Linear(4, 1)
vectors = embedding(torch.tensor([1, 2]))
vectors.retain_grad()
head(vectors).sum().backward()
print(vectors.grad)
