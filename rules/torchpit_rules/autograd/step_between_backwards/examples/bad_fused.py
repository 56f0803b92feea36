import torch
from torch import nn

actor, critic = nn.Linear(3, 2), nn.Linear(2, 1, bias=False)
a_optimizer = torch.optim.SGD(actor.parameters(), lr=0.1)
c_optimizer = torch.optim.SGD(critic.parameters(), lr=0.1, fused=True)

action = actor(torch.ones(3))
actor_loss = critic(action).sum()
critic(torch.ones(1, 2)).sum().backward()
c_optimizer.step()
actor_loss.backward()
a_optimizer.step()
# The critic is linear, so its true gradient times the action gives the loss.
assert torch.allclose(actor.bias.grad @ action, actor_loss)
