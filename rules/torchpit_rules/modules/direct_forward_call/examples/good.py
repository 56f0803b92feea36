import torch
from torch import nn


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)

    def predict(self, x):
        return self.forward(x).argmax(1)


print(Doubled(4, 2).predict(torch.randn(3, 4)))
