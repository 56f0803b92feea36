import torch


@torch.compile(fullgraph=True, backend="eager")
def rescale(x):
    return torch.where(x.sum() > 0, x * 2, x)


rescale(torch.ones(3))
