# runs on a fake GPU
import torch


def with_noise(x):
    return x + 0.1 * torch.randn(x.shape)


print(with_noise(torch.ones(8, 4).cuda()).shape)
