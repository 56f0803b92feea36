import torch


@torch.compile(fullgraph=True, backend="eager")
def rescale(x):
    if x.sum() > 0:
        return x * 2
    return x


rescale(torch.ones(3))
