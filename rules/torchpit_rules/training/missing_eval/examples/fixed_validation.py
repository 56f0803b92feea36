import torch
import torch.nn.functional as F
from torch import nn

model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
x, held_out = torch.randn(8, 4), torch.randn(8, 4)
for _ in range(3):
    optimizer.zero_grad()
    F.mse_loss(model(x), x).backward()
    optimizer.step()
    model.eval()
    with torch.no_grad():
        print(F.mse_loss(model(held_out), held_out))
    model.train()
assert model[1].num_batches_tracked == 3
