import torch
from torch import nn

embedding, head = nn.Embedding(5, 4), nn.Linear(4, 1)
vectors = embedding(torch.tensor([1, 2]))
head(vectors).sum().backward(inputs=[vectors, head.weight])
print(vectors.grad, head.weight.grad)
