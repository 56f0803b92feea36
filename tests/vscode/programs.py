"""The projects that the tests open."""

from tests.packaging.shipped import ROOT

TRAIN = """\
import torch
from torch import nn


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(3, 16)
        self.head = nn.Linear(16 * 32, 10)

    def forward(self, signals):
        features = self.embed(signals).relu()
        by_channel = features.transpose(1, 2)
        return self.head(by_channel.view(8, -1))


model = Classifier()
optimizer = torch.optim.Adam(model.parameters())
for step in range(100):
    signals, labels = torch.randn(8, 32, 3), torch.randint(10, (8,))
    loss = nn.functional.cross_entropy(model(signals), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""

# The layout comes from a data file, so only a run can show that `view` fails.
PREDICT = """\
import json
from pathlib import Path

import torch

order = json.loads(Path("layout.json").read_text())
images = torch.rand(4, 8, 8, 3).permute(order)
flat = images.view(4, -1)
print("flattened to", list(flat.shape))
"""
FILES = {"train.py": TRAIN, "predict.py": PREDICT, "layout.json": "[0, 3, 1, 2]"}

# Stands in for a GPU, which alone raises this error.
ASSERTS = """\
import os

import torch

print("blocking:", os.environ.get("CUDA_LAUNCH_BLOCKING"), "in", os.environ.get("ACTIVATED"))
if "CUDA_LAUNCH_BLOCKING" not in os.environ:
    raise torch.AcceleratorError("CUDA error: device-side assert triggered")
"""


def example_log(rule, name):
    """What only a machine with a GPU prints."""
    [log] = (ROOT / "rules/torchpit_rules").glob(f"*/{rule}/examples/{name}.log")
    return log.read_text(encoding="utf-8")
