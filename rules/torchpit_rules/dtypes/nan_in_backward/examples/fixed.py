import torch

torch.autograd.set_detect_anomaly(True)
anchor = torch.ones(3, requires_grad=True)
squared = (anchor - torch.ones(3)).square().sum()
distance = (squared + 1e-12).sqrt()
distance.backward()
