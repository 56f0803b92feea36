import pickle

import torch
from einops import einsum, rearrange, reduce, repeat
from einops.layers.torch import Rearrange, Reduce
from torch import nn

images = torch.zeros(2, 3, 8, 8)
embed = nn.Sequential(Rearrange("b c (h p) (w q) -> b (h w) (p q c)", p=4, q=4), nn.Linear(48, 6))
tokens = embed(images)  # -> float32 [2, 4, 6] grad
heads = rearrange(tokens, "b n (h d) -> b h n d", h=2)  # -> [2, 2, 4, 3] strided
scores = einsum(heads, heads, "b h row d, b h column d -> b h row column")  # -> [2, 2, 4, 4]
starts = repeat(torch.zeros(1, 1, 6), "1 1 d -> b 1 d", b=2)  # -> [2, 1, 6] strided
pooled = reduce(images, "b c (h 2) (w 2) -> b c h w", "max")  # -> [2, 3, 4, 4]
means = Reduce("b n d -> b d", "mean")(tokens)  # -> [2, 6]
listed = rearrange([images, images], "k b ... -> (k b) ...")  # -> [4, 3, 8, 8]

hidden = nn.Linear(6, 8)(pickle.loads(pickle.dumps(torch.zeros(2, 3, 6))))
split = rearrange(hidden, "... (h d) -> ... h d", h=2)  # -> […, 2, 4]
moved = rearrange(hidden, "b n d -> b d n")  # -> [?, 8, ?]
