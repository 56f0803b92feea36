from torch import nn

model = nn.parallel.DistributedDataParallel(nn.Linear(4, 2))
