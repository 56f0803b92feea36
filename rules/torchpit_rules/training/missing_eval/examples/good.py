import torch
import torch.nn.functional as F
from torch import nn

student = nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.5))
teacher = nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.5))
teacher.load_state_dict(student.state_dict())
optimizer = torch.optim.SGD(student.parameters(), lr=0.1)
x = torch.randn(8, 4)
for _ in range(3):
    with torch.no_grad():
        target = teacher(x)
    optimizer.zero_grad()
    F.mse_loss(student(x), target).backward()
    optimizer.step()

with torch.no_grad():
    spread = torch.stack([student(x) for _ in range(10)]).std(0)
