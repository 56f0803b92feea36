import torch


def eigenvalues_on_old_torch(matrix):
    assert hasattr(torch, "_six"), "needs torch 1.x"
    return torch._six.inf * matrix
