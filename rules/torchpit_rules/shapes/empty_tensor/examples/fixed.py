import torch

errors, iou = torch.rand(6), torch.zeros(6)
matched = errors[iou > 0.5]
loss = matched.mean() if matched.numel() else matched.sum()
assert not loss.isnan()
