import torch

counts = torch.tensor([1, 2, 3])

print(counts.sum() / 3)
print(counts.mean(dtype=torch.float32))
print((counts / 2).softmax(0))
print(counts.sqrt())
