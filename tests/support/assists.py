"""Lists and applies assists as an editor does, with the cursor at the start of some text."""

import textwrap

from tests.support.analysis import MAIN, findings_in, snapshot_of
from tests.support.project import Project
from torchpit.check.shapes import FileShapes
from torchpit.check.tracing import Tracer
from torchpit.edits.text import apply_edits


def shapes_of(source, **modules):
    tracer = Tracer(snapshot_of(source, **modules))
    shapes = FileShapes(tracer, MAIN)
    assert tracer.failures == []
    return shapes


def offered(source, needle, **modules):
    shapes = shapes_of(source, **modules)
    position = shapes.file.lines.position(source.index(needle))
    return {assist.title: assist for assist in shapes.assists_at(position)}


def applied(source, needle, title, **modules):
    """The new text, which has no new finding, and in which the assist is no longer offered."""
    result = apply_edits(source, offered(source, needle, **modules)[title].resolve())
    before, after = ({f.rule for f in findings_in(text, **modules)} for text in (source, result))
    assert after <= before, result
    assert title not in offered(result, needle, **modules), result
    return result


def run(folder, source, checks="", **modules):
    """Runs the program under real torch, followed by `checks`."""
    return Project(folder, f"{source}\n{textwrap.dedent(checks)}", **modules).run()


def assert_runs(folder, source, checks="", **modules):
    outcome = run(folder, source, checks, **modules)
    assert outcome.status == 0, f"{outcome.output}\n{source}"
    return outcome.output


# A ResNet with torchvision's names, small enough to run. Its weights count as pretrained.
FAKE_TORCHVISION = """
import sys, types
import torch
from torch import nn

class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.conv1, self.relu = nn.Conv2d(inputs, outputs, 1, 2), nn.ReLU(inplace=True)
    def forward(self, x):
        return self.relu(self.conv1(x))

class ResNet(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8)
        self.relu, self.maxpool = nn.ReLU(inplace=True), nn.MaxPool2d(2)
        for number, width in enumerate((8, 8, 8, 512), 1):
            setattr(self, f"layer{number}", nn.Sequential(Block(8, 8), Block(8, width)))
        self.avgpool, self.fc = nn.AdaptiveAvgPool2d(1), nn.Linear(512, 1000)
        for parameter in self.parameters():
            nn.init.constant_(parameter, 0.25)
    def forward(self, x):
        for layer in list(self.children())[:-1]:
            x = layer(x)
        return self.fc(x.flatten(1))

sys.modules["torchvision"] = package = types.ModuleType("torchvision")
sys.modules["torchvision.models"] = package.models = types.ModuleType("torchvision.models")
package.models.resnet18 = ResNet
"""


def assert_runs_with_torchvision(folder, source, checks):
    return assert_runs(
        folder, f"import fake_vision\n{source}", checks, fake_vision=FAKE_TORCHVISION
    )
