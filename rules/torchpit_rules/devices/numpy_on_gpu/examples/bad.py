# not run: it needs a GPU, as fake tensors have no values for NumPy to read
import torch

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
scores = torch.randn(8, 3, device=device)
print(scores.argmax(1).numpy())
