import torch

sequence = torch.randn(2, 16, 6)
by_channel = sequence.transpose(1, 2)

# The strides allow all of these, though no tensor here is contiguous.
grid = by_channel.view(2, 6, 4, 4)
padded = by_channel.view(2, 1, 6, 16)
every_other = torch.randn(4, 6)[:, ::2].view(-1)
kept_together = torch.randn(2, 3, 4).permute(2, 0, 1).view(4, 6)

single_row = torch.randn(1, 4).t().view(-1)
back_again = by_channel.transpose(1, 2).view(2, -1)
