# not run: it fails only in a broken installation
import torch

print(torch.ones(3).share_memory_())
