"""Noisy sine waves, labelled with their frequency."""

import math

import torch

STEPS = 32
CLASSES = 4


def make_batch(size):
    labels = torch.randint(CLASSES, (size,))
    time = torch.linspace(0, 2 * math.pi, STEPS)
    waves = torch.sin((labels[:, None] + 1) * time) + 0.1 * torch.randn(size, STEPS)
    return waves, labels
