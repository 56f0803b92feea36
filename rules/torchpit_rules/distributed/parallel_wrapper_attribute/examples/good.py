import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 2)

    def forward(self, x):
        return self.fc(x)


model = Net()
is_parallel = torch.cuda.device_count() > 1
if is_parallel:
    model = nn.DataParallel(model)
print(model.module.fc if is_parallel else model.fc, model.training)
