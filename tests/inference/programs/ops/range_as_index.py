import numpy as np
import torch

x = torch.ones(6, 4)
rows = x[range(1, 4)]  # -> [3, 4]
later = x[range(6)[2:]]  # -> [4, 4]
diagonal = x[range(4), range(4)]  # -> [4]
element = x[tuple(range(2))]  # -> []
from_numpy = torch.from_numpy(np.ones((6, 4))[range(3)])  # -> float64
