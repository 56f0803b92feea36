import torch

scores = torch.randn(4, 3)
largest = scores.amax(1, keepdim=True)

print((scores - largest).exp().sum(1).log())
print(torch.log(2 + scores.abs()))
print(1 - scores.exp())


def shifted(x):
    return torch.log(torch.sum(torch.exp(x - x.data.max()), 1))


print(shifted(eval("scores")))
