import torch

torch.multiprocessing.set_sharing_strategy("file_descriptor")
print(torch.ones(3).share_memory_())
