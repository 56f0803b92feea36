import torch
from torch import nn

logits = nn.Linear(4, 3)(torch.zeros(8, 4))
confidence, guess = logits.softmax(1).max(1)
sure = confidence > 0.95
criterion = nn.CrossEntropyLoss()
loss = 2 * (criterion(logits[sure], guess[sure]) if sure.any() else logits[sure].sum())
assert not loss.isnan()
