import torch


def hide_padding(scores, padding):
    scores = scores.masked_fill(padding, -1e9)
    return scores.softmax(-1)


assert hide_padding(torch.ones(2), torch.tensor([False, True]))[1] == 0
