import torch

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
scores = torch.randn(8, 3, device=device)

print(scores.cpu().numpy())
print(scores.numpy(force=True))
print(scores.cpu().numpy() if torch.cuda.is_available() else scores.numpy())
