import torch
from torch import nn

encoder, head = nn.Linear(4, 4), nn.Linear(4, 1)
optimizers = [torch.optim.SGD(part.parameters(), lr=0.1) for part in (encoder, head)]
scaler = torch.amp.GradScaler("cpu")
for x in torch.randn(24, 4).split(8):
    scaler.scale(head(encoder(x)).mean()).backward()
    for optimizer in optimizers:
        scaler.unscale_(optimizer)
        scaler.step(optimizer)
        optimizer.zero_grad()
    scaler.update()
