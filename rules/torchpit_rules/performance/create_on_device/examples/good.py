import torch

device = "cuda" if torch.cuda.is_available() else "cpu"
once = torch.ones(4).to(device)
generator = torch.Generator().manual_seed(0)
for _ in range(3):
    same_on_any_device = torch.randn(4, generator=generator).to(device)
