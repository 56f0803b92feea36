import torch

x = torch.zeros(2, 3, 4)  # -> float32 [2, 3, 4] cpu no-grad leaf contiguous
swapped = x.transpose(1, 2)  # -> [2, 4, 3] strided
back = swapped.permute(0, 2, 1)  # -> [2, 3, 4] contiguous
copied = swapped.contiguous()  # -> [2, 4, 3] contiguous
cloned = swapped.clone()  # -> strided
doubled = swapped.double()  # -> float64 strided
summed = swapped + 1  # -> strided
mixed = copied + swapped  # -> contiguous
split = swapped.view(2, 2, 2, 3)  # -> [2, 2, 2, 3] strided
merged = swapped.reshape(2, -1)  # -> [2, 12] contiguous
flat = x.flatten(1)  # -> [2, 12] contiguous
rest = x[:, 1:]  # -> [2, 2, 4] strided
first = x[0]  # -> [3, 4] contiguous
wide = x[:, :1].expand(-1, 5, -1)  # -> [2, 5, 4] strided
lifted = x[..., None].squeeze(-1).unsqueeze(0)  # -> [1, 2, 3, 4] contiguous
nhwc = torch.zeros(2, 3, 4, 5).to(memory_format=torch.channels_last)  # -> strided
