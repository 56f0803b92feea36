"""A convolutional encoder with two heads: one classifies a wave, one reconstructs it."""

import torch
from torch import nn

from data import CLASSES, STEPS


class WaveClassifier(nn.Module):
    def __init__(self, channels=16):
        super().__init__()
        self.conv = nn.Conv1d(1, channels, kernel_size=5, padding=2)
        self.classifier = nn.Linear(STEPS * channels, CLASSES)
        self.decoder = nn.Linear(STEPS * channels, STEPS)

    def forward(self, waves):
        features = torch.relu(self.conv(waves.view(-1, 1, STEPS)))
        by_step = features.transpose(1, 2)
        flat = by_step.view(waves.size(0), -1)
        return self.classifier(flat), self.decoder(flat)
