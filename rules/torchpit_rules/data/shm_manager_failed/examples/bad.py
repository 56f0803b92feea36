# not run: it fails only in a broken installation
import torch

torch.multiprocessing.set_sharing_strategy("file_system")
print(torch.ones(3).share_memory_())
