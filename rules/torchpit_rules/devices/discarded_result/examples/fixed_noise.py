# runs on a fake GPU
import torch

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
scale, clean = torch.ones(4, device=device), torch.zeros(4)
clean = clean.to(device)
assert clean.device == scale.device
print(scale * torch.randn_like(clean))
