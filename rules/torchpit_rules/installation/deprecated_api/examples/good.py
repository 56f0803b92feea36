import torch
from torch.autograd import Variable

try:
    from torch._six import inf
except ImportError:
    from math import inf

matrix = torch.eye(3).clamp(max=inf)
if hasattr(torch.linalg, "eigh"):
    values, vectors = torch.linalg.eigh(matrix)
else:
    values, vectors = torch.symeig(matrix, eigenvectors=True)

assert isinstance(values, Variable)
rows, columns = torch.meshgrid(values, values, indexing="ij")
