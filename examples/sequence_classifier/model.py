"""A small MLP-Mixer with two heads: one classifies a wave, one reconstructs it."""

import torch
from torch import nn

from data import CLASSES, STEPS

PATCH = 4
PATCHES = STEPS // PATCH


class WaveClassifier(nn.Module):
    def __init__(self, channels=16):
        super().__init__()
        self.embed = nn.Linear(PATCH, channels)
        self.mix_patches = nn.Linear(PATCHES, PATCHES)
        self.classifier = nn.Linear(PATCHES * channels, CLASSES)
        self.decoder = nn.Linear(PATCHES * channels, STEPS)

    def forward(self, waves):
        tokens = torch.relu(self.embed(waves.view(-1, PATCHES, PATCH)))
        mixed = self.mix_patches(tokens.transpose(1, 2)).transpose(1, 2)
        flat = mixed.view(waves.size(0), -1)
        return self.classifier(flat), self.decoder(flat)
