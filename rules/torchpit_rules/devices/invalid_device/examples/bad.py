import torch

device = torch.device("CPU")
