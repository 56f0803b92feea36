import numpy as np
import torch
from torch import nn
from torch.autograd import Variable

grid = torch.tensor([[i + j for j in range(3)] for i in range(100)])  # -> int64 [100, 3]
mixed = torch.tensor([1, 2.5])  # -> float32 [2]
from_array = torch.tensor(np.zeros((2, 3)))  # -> float64 [2, 3] cpu
narrowed = torch.Tensor(np.zeros((2, 3)))  # -> float32 [2, 3]
rows = torch.as_tensor([np.zeros(3, dtype=np.float32)] * 2)  # -> float32 [2, 3]
sized = torch.FloatTensor(5, 2).uniform_(-1, 1)  # -> float32 [5, 2] leaf
ids = torch.LongTensor([3, 4])  # -> int64 [2]
cast = sized.type(torch.LongTensor)  # -> int64 [5, 2] cpu
wrapped = Variable(sized, requires_grad=True)  # -> [5, 2] grad leaf
copied = torch.tensor(wrapped * 2)  # -> [5, 2] no-grad leaf
again = torch.tensor(sized.tolist())  # -> [5, 2]
steps = torch.arange(0, 10, 3)  # -> int64 [4]
times = torch.linspace(0, 1, 7)  # -> float32 [7]
flags = torch.full((2,), True)  # -> bool [2]
state = sized.new_zeros(ids.size(0), 8)  # -> float32 [2, 8]
weight = nn.init.xavier_uniform_(nn.Parameter(torch.empty(3, 3)))  # -> [3, 3] grad leaf
