import numpy as np
import torch

rows = torch.from_numpy(np.array([[1], [1, 2]], dtype=object))
