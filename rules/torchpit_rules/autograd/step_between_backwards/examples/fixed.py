import torch
from torch import nn

generator = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
critic = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1))
g_optimizer = torch.optim.SGD(generator.parameters(), lr=0.1)
c_optimizer = torch.optim.SGD(critic.parameters(), lr=0.1)

for step in range(3):
    fake = generator(torch.randn(5, 4))
    score = critic(fake).mean()
    c_loss = score - critic(torch.randn(5, 2)).mean()
    g_loss = -score

    c_optimizer.zero_grad()
    c_loss.backward(retain_graph=True, inputs=list(critic.parameters()))

    g_optimizer.zero_grad()
    g_loss.backward(inputs=list(generator.parameters()))
    c_optimizer.step()
    g_optimizer.step()
