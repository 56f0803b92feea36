import torch
from jaxtyping import Float


def pool(x: Float[torch.Tensor, "batch tokens 8"]) -> Float[torch.Tensor, "batch 8"]:
    return x.mean(dim=2)


assert isinstance(pool(torch.randn(2, 5, 8)), Float[torch.Tensor, "batch 8"])
