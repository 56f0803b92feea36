import argparse

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default="1e-3")
args = parser.parse_args()
optimizer = torch.optim.Adam(nn.Linear(4, 1).parameters(), lr=args.lr)
