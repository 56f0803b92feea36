"""Writes a checkpoint whose tensors are tagged as a GPU tags them."""

import torch

torch.serialization.register_package(0, lambda storage: "cuda:0", lambda storage, tag: None)
torch.save(torch.nn.Linear(4, 2).state_dict(), "saved_on_gpu.pt")
