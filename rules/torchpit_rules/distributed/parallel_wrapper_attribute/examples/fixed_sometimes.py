# not run: the model is wrapped only with several GPUs
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 2)

    def forward(self, x):
        return self.fc(x)


model = Net()
if torch.cuda.device_count() > 1:
    model = nn.DataParallel(model)
print(getattr(model, "module", model).fc.weight)
