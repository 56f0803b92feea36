import torch
from jaxtyping import Float


def halve(x: Float[torch.Tensor, "*batch width"]) -> Float[torch.Tensor, "*batch width"]:
    return x / 2


halve(torch.randn(3))
halve(torch.randn(2, 5, 3))
