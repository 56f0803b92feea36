import torch
from torch import nn

generator = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
critic = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1))
g_optimizer = torch.optim.SGD(generator.parameters(), lr=0.1)
c_optimizer = torch.optim.SGD(critic.parameters(), lr=0.1)

for step in range(3):
    fake = generator(torch.randn(5, 4))
    c_optimizer.zero_grad()
    c_loss = critic(fake.detach()).mean() - critic(torch.randn(5, 2)).mean()
    c_loss.backward()
    c_optimizer.step()

    # The critic runs again, with its new weights. The generator's have not changed.
    g_optimizer.zero_grad()
    g_loss = -critic(fake).mean()
    g_loss.backward()
    g_optimizer.step()
