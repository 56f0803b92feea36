"""People type half a call: no row may raise, whatever it is given."""

import random

import pytest

from tests.support.analysis import trace_of
from torchpit.facts.objects import Class, Descriptor, Native
from torchpit.models.kit.registry import registered_names

PACKAGES = (
    "numpy.",
    "torch.utils.data.",
    "torchvision.",
    "PIL.",
    "cv2.",
    "matplotlib.",
    "sklearn.",
)
HEADER = """import cv2, elsewhere, matplotlib, numpy, PIL, sklearn, torch, torchvision
array, image, unknown = numpy.ones((2, 3)), PIL.Image.open("a"), elsewhere.read()
"""
ARGUMENTS = """array; array[::-1]; numpy.array(1); numpy.array(unknown); image; unknown; None; 0; -1; 2
0.5; 'a'; []; (); (2, 3); [array, unknown]; [[0], []]; {}; ...; slice(None, None, -1); *unknown
torch.ones(3, 4, 5); torch.ones(()); unknown.dim(); (array if unknown else None); len; [0.5, 0.5]"""
OPERANDS = [one for line in ARGUMENTS.split("\n") for one in line.split("; ")]


@pytest.mark.parametrize("package", PACKAGES)
def test_no_row_raises(package):
    chance = random.Random(0)

    def arguments():
        return ", ".join(chance.choices(OPERANDS, k=chance.randrange(4)))

    for name, value in registered_names().items():
        if not name.startswith(package) or not isinstance(value, Native | Class):
            continue
        lines = [f"made = {name}({arguments()})" for _ in range(4)]
        lines += [f"made({arguments()})", "for _ in torch.utils.data.DataLoader(made): pass"]
        receiver = {"numpy.ndarray": "array", "PIL.Image.Image": "image"}.get(name, "made")
        for member, described in value.slots.items() if isinstance(value, Class) else ():
            call = "" if isinstance(described, Descriptor) else f"({arguments()})"
            lines += [f"{receiver}.{member}{call}"] if member.isidentifier() else []
        trace = trace_of(HEADER + "\n".join(lines))
        assert not trace.run.cut_short, lines
