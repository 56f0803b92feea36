import torch
import torch.nn.functional as F
from torch import nn

model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
data = torch.randn(16, 4)
for _ in range(3):
    model.train()
    for x in data.split(8):
        optimizer.zero_grad()
        F.mse_loss(model(x), x).backward()
        optimizer.step()
    model.eval()
    with torch.no_grad():
        print(F.mse_loss(model(data), data))
assert model[1].num_batches_tracked == 6
