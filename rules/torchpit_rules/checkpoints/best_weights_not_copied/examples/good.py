import torch
from torch import nn

model = nn.Linear(4, 2)
x, y = torch.randn(8, 4), torch.randn(8, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
best, best_score = None, -1.0
for score in torch.tensor([0.5, 0.9, 0.7]).tolist():
    optimizer.zero_grad()
    nn.functional.mse_loss(model(x), y).backward()
    optimizer.step()
    if score > best_score:
        best, best_score = model.state_dict(), score
        torch.save(best, "best.pt")
