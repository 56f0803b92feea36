import torch
from torch import nn

model = nn.Linear(4, 2)

if torch.cuda.is_available():
    state = torch.load("saved_on_gpu.pt")
else:
    state = torch.load("saved_on_gpu.pt", "cpu")
model.load_state_dict(state)

torch.save(model.state_dict(), "best.pt")
model.load_state_dict(torch.load("best.pt"))
