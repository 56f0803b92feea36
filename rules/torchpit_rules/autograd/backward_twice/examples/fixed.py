import torch
from torch import nn

encoder = nn.Sequential(nn.Linear(8, 16), nn.ReLU())
classifier, regressor = nn.Linear(16, 3), nn.Linear(16, 4)
parameters = [*encoder.parameters(), *classifier.parameters(), *regressor.parameters()]
optimizer = torch.optim.SGD(parameters, lr=0.01)

for step in range(3):
    optimizer.zero_grad()
    features = encoder(torch.randn(5, 8))
    class_loss = classifier(features).pow(2).mean()
    box_loss = regressor(features).abs().mean()
    class_loss.backward(retain_graph=True)
    box_loss.backward()
    optimizer.step()
