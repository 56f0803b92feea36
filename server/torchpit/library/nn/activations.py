"""Activation layers."""

from __future__ import annotations

from torchpit.library.nn.layers import layer, through

layer("ReLU", "inplace=False", through("F.relu", "inplace"))
layer("Tanh", "", through("torch.tanh"))
layer("Sigmoid", "", through("torch.sigmoid"))
