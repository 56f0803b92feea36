import torch


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, strength):
        ctx.strength = strength
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return -gradient * ctx.strength, None


Reverse.apply(torch.randn(3, requires_grad=True), 0.5).sum().backward()
