"""The torchvision tables beside what `scripts/record_torchvision.py` recorded of the real thing."""

import json
import re
import textwrap
from pathlib import Path

import pytest

from tests.support.analysis import MAIN, always_raises, trace_of
from tests.support.reality import claims_in
from torchpit.facts.events.modules import ModeDependentOp
from torchpit.facts.faults import Fault
from torchpit.facts.faults.data import SampleCannotBeCollated
from torchpit.query.wording import show_shape

REAL = json.loads((Path(__file__).parent / "fixtures" / "torchvision.json").read_text("utf-8"))


def analysed(source):
    trace = trace_of(REAL["about"]["header"] + textwrap.dedent(source))
    return trace, {name: facts for (_, name), facts in claims_in([trace], MAIN).items()}


def facts_without_faults(source):
    trace, facts = analysed(source)
    assert [type(fault).__name__ for fault in trace.events(Fault)] == []
    return facts


@pytest.mark.parametrize(("expression", "real"), REAL["expressions"].items())
def test_transforms_give_what_torchvision_gives(expression, real):
    trace, facts = analysed(f"t = {expression}")
    assert len(list(trace.events(Fault))) == isinstance(real, str)
    if not isinstance(real, str):
        assert [list(facts["t"].shape), facts["t"].dtype.name] == real[:2]
        assert facts["t"].is_contiguous in (None, real[2])


@pytest.mark.parametrize(("name", "real"), REAL["models"].items())
def test_classifiers_are_built_as_in_torchvision(name, real):
    head = re.sub(r"\.(\d+)", r"[\1]", real["head"][0])
    children = real["children"] or {}
    source = f"""
        model = models.{name}()
        x = torch.zeros(2, 3, *{real["size"]})
        width = torch.zeros(model.{head}.in_features)
        model.{head} = nn.Linear({real["head"][1]}, 5)
        trained = model(x){"".join(f".{field}" for field in (real["fields"] or ())[:1])}
        tested = model.eval()(x)
        parts = list(model.children())
    """
    for index in range(len(children) - 1):
        source += f"    after{index} = nn.Sequential(*parts[:{index + 1}])(x)\n    "
    trace, facts = analysed(source)
    assert list(trace.events(Fault)) == []
    assert facts["width"].shape == (real["head"][1],)
    assert facts["trained"].shape == facts["tested"].shape == (2, 5)
    assert facts["trained"].requires_grad
    for index, shape in enumerate(list(children.values())[:-1]):
        assert list(facts[f"after{index}"].shape) == shape
    kinds = {event.name for event in trace.events(ModeDependentOp) if event.is_training}
    assert kinds == {kind for kind in ("batch_norm", "dropout") if real[kind]}


def test_a_head_of_the_wrong_width_is_a_fault():
    trace, _ = analysed("""
        model = models.resnet50(weights=models.ResNet50_Weights.DEFAULT)
        model.fc = nn.Linear(512, 2)
        model(torch.zeros(2, 3, 64, 64))
    """)
    [fault] = trace.events(Fault)
    assert fault.call.module.made_by.site.text == "nn.Linear(512, 2)"


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("resnet18", "model.conv1 = nn.Conv2d(1, 64, 3); model.maxpool = nn.Identity()"),
        ("efficientnet_b0", "model.features[0][0] = nn.Conv2d(1, 32, 3)"),
        ("densenet121", "model.features.conv0 = nn.Conv2d(1, 64, 3)"),
        ("vit_b_16", "model.conv_proj = nn.Conv2d(1, 768, 16, 16)"),
    ],
)
def test_the_first_layer_can_be_replaced(name, change):
    source = (
        f"model = models.{name}(num_classes=7)\n{change}\ny = model(torch.ones(2, 1, 224, 224))"
    )
    assert show_shape(facts_without_faults(source)["y"].shape).endswith(", 7]")


@pytest.mark.parametrize("name", ["resnet18", "vgg11", "swin_t"])
@pytest.mark.parametrize(
    ("freezing", "is_frozen"),
    [
        ("for p in model.parameters(): p.requires_grad = False", True),
        ("for i, p in enumerate(model.parameters()): p.requires_grad = i > 15", False),
        ("for p in list(model.parameters())[:-2]: p.requires_grad = False", False),
    ],
)
def test_a_classifier_is_frozen_only_if_all_of_it_is(name, freezing, is_frozen):
    source = f"model = models.{name}()\n{freezing}\ny = model(torch.ones(2, 3, 64, 64))"
    assert (facts_without_faults(source)["y"].requires_grad is False) == is_frozen


@pytest.mark.parametrize(
    ("dataset", "shape", "classes"),
    [
        ("MNIST('.', transform=v1.ToTensor())", "[batch, 1, 28, 28]", 10),
        ("CIFAR100('.', False, v1.ToTensor())", "[batch, 3, 32, 32]", 100),
        ("FakeData(9, (3, 8, 8), 4, v2.ToImage())", "[batch, 3, 8, 8]", 4),
        ("ImageFolder('.', v1.Compose([v1.CenterCrop(9), v1.ToTensor()]))", "[batch, 3, 9, 9]", 0),
    ],
)
def test_datasets_give_images_and_bounded_labels(dataset, shape, classes):
    facts = facts_without_faults(f"x, y = next(iter(DataLoader(datasets.{dataset}, 4)))")
    assert (show_shape(facts["x"].shape), facts["y"].dtype.name) == (shape, "int64")
    bounds = facts["y"].bounds
    assert (bounds and bounds[:2]) == ((0, classes - 1) if classes else None)


@pytest.mark.parametrize(
    ("change", "is_bounded"),
    [
        ("digits, _ = torch.utils.data.random_split(digits, [50000, 10000])", True),
        ("digits = torch.utils.data.Subset(digits, [1, 3, 6])", False),
        ("digits.targets[digits.targets > 1] = 1", False),
        ("digits.target_transform = lambda label: label % 2", False),
    ],
)
def test_labels_have_no_bounds_once_samples_are_picked_or_changed(change, is_bounded):
    facts = facts_without_faults(f"""
        digits = datasets.MNIST(".", transform=v1.ToTensor())
        {change}
        _, y = next(iter(DataLoader(digits, 4)))
    """)
    assert (facts["y"].bounds is not None) == is_bounded


PHOTOS = """
    import elsewhere
    class Photos(torch.utils.data.Dataset):
        def __init__(self, transform=None):
            self.transform = transform
        def __getitem__(self, i):
            photo = Image.open(elsewhere.paths[i]).convert("RGB")
            if self.transform:
                photo = self.transform(photo)
            return photo, 0
    x, _ = next(iter(DataLoader(Photos({}), 4)))
"""


@pytest.mark.parametrize("transform", ["", "v1.Resize(8)"])
def test_an_image_cannot_be_collated(transform):
    [fault] = analysed(PHOTOS.format(transform))[0].events(SampleCannotBeCollated)
    assert (fault.place, always_raises(fault)) == ((0,), True)
    assert [site.text for site in fault.returned_at] == ["return photo, 0"]


def test_an_unknown_transform_may_make_a_tensor():
    assert facts_without_faults(PHOTOS.format("elsewhere.transform"))["x"] is None


def test_a_size_survives_an_unknown_picture():
    source = "import elsewhere\nx = v1.ToTensor()(v1.Resize((8, 9))(elsewhere.read()))"
    assert show_shape(facts_without_faults(source)["x"].shape) == "[?, 8, 9]"
