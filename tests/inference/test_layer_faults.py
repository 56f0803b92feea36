"""Each snippet's last line is run under real torch, which must agree with the fault."""

import warnings

import pytest

from tests.support.analysis import program, trace_of
from torchpit.facts.assumptions import LAST_BATCH
from torchpit.facts.events.modules import Loss, ModeDependentOp
from torchpit.facts.faults import Fault
from torchpit.query.wording import shown_size

SETUP = """
x = torch.rand(2, 3, 4, 4)
rows = torch.rand(4, 3, requires_grad=True)
labels = torch.tensor([0, 1, 2, 1])
"""

# A call, its fault, fields of that fault, and words of torch's error.
RAISING = [
    ("nn.Linear(5, 2)(x)", "InnerSizesDiffer", {"arrives": 4, "expected": 5}, "multiplied"),
    (
        "nn.Conv2d(6, 4, 1, groups=2)(x)",
        "FeaturesDiffer",
        {"arrives": 3, "expected": 6, "axis": -3, "parameter": "in_channels"},
        "channels",
    ),
    ("nn.ConvTranspose2d(4, 3, 1)(x)", "FeaturesDiffer", {"expected": 4}, "channels"),
    ("nn.BatchNorm2d(4)(x)", "FeaturesDiffer", {"parameter": "num_features"}, "should contain"),
    ("nn.InstanceNorm2d(4, affine=True)(x)", "FeaturesDiffer", {"arrives": 3}, "num_features"),
    ("nn.GroupNorm(1, 4)(x)", "FeaturesDiffer", {"parameter": "num_channels"}, "channels"),
    ("nn.LayerNorm([5, 4])(x)", "FeaturesDiffer", {"axis": -2}, "normalized_shape"),
    ("nn.GRU(5, 2)(x[0])", "FeaturesDiffer", {"parameter": "input_size"}, "input_size"),
    ("nn.LSTMCell(5, 2)(rows)", "FeaturesDiffer", {"arrives": 3}, "input_size"),
    ("nn.MultiheadAttention(6, 2)(rows, rows, rows)", "FeaturesDiffer", {"expected": 6}, "embed"),
    ("nn.TransformerEncoderLayer(6, 2)(rows)", "FeaturesDiffer", {"parameter": "d_model"}, "embed"),
    ("f = nn.LazyLinear(2); f(x); f(rows)", "InnerSizesDiffer", {"expected": 4}, "multiplied"),
    ("nn.Conv2d(3, 4, 1)(rows)", "RankDiffers", {"fewest": 3, "most": 4}, "Expected 3D"),
    ("nn.BatchNorm1d(3)(x)", "RankDiffers", {"fewest": 2, "most": 3}, "2D or 3D"),
    ("nn.LSTM(4, 2)(x)", "RankDiffers", {}, "2D or 3D"),
    ("F.interpolate(x[0], scale_factor=2, mode='bilinear')", "RankDiffers", {"most": 4}, "4D"),
    ("nn.Conv2d(3, 4, 7, padding=1)(x)", "InputTooSmall", {"arrives": 4, "needed": 5}, "Kernel"),
    ("F.max_pool2d(x, (2, 5))", "InputTooSmall", {"axis": -1}, "too small"),
    ("F.interpolate(x, size=(2, 3, 8, 8))", "SpatialSizeCountDiffers", {"count": 4}, "spatial"),
    ("F.interpolate(x[0], size=(8, 8))", "SpatialSizeCountDiffers", {"sizes": (8, 8)}, "spatial"),
    ("nn.BatchNorm1d(3)(rows[:1])", "SingleValuePerChannel", {"op": "batch_norm"}, "more than 1"),
    (
        "nn.BatchNorm1d(3, track_running_stats=False).eval()(rows[:1])",
        "SingleValuePerChannel",
        {"assumptions": ()},
        "more than 1",
    ),
    ("nn.InstanceNorm2d(3)(x[..., :1, :1])", "SingleValuePerChannel", {}, "more than 1"),
    ("nn.GroupNorm(3, 3)(rows[:1])", "SingleValuePerChannel", {}, "more than 1"),
    ("nn.Linear(3, 2)(rows.double())", "DTypesDiffer", {}, "dtype"),
    ("nn.Conv2d(3, 2, 1)(x.byte())", "DTypesDiffer", {}, "type"),
    ("nn.BatchNorm2d(3)(x.double())", "DTypesDiffer", {}, "type"),
    ("nn.LSTM(3, 2)(rows.double())", "DTypesDiffer", {}, "dtype"),
    ("F.cross_entropy(rows, labels, torch.ones(3).double())", "DTypesDiffer", {}, "Double"),
    ("F.cross_entropy(rows, labels[:3])", "LossShapesDiffer", {"expected": (4,)}, "batch_size"),
    ("F.cross_entropy(rows, labels[:, None])", "LossShapesDiffer", {"expected": (4,)}, "1D target"),
    ("F.nll_loss(x, labels[:2])", "LossShapesDiffer", {"expected": (2, 4, 4)}, "target"),
    ("nn.BCELoss()(rows[:, :1], rows[:, 0])", "LossShapesDiffer", {"broadcast": None}, "size"),
    ("F.mse_loss(rows, labels)", "LossShapesDiffer", {"broadcast": None}, "must match"),
    ("F.cross_entropy(rows, labels.float())", "LossTargetDType", {"needs_indices": True}, "Long"),
    ("F.nll_loss(rows, labels.int())", "LossTargetDType", {"needs_indices": True}, "Long"),
    ("F.cross_entropy(rows, rows.long())", "LossTargetDType", {"needs_indices": False}, "floating"),
    ("nn.BCELoss()(rows, rows.double())", "LossTargetDType", {"needs_indices": False}, "Double"),
    ("nn.BCEWithLogitsLoss()(rows, rows.long())", "LossTargetDType", {}, "Long"),
    (
        "F.huber_loss(rows, rows.long()).backward()",
        "LossTargetDType",
        {"needs_indices": False},
        "Long",
    ),
    ("nn.Embedding(3, 2)(rows)", "IndexIsNotInteger", {}, "indices"),
    ("nn.Embedding(2, 2)(labels)", "IndexOutOfRange", {"value": 2, "size": 2}, "out of range"),
    ("F.cross_entropy(rows, labels + 1)", "ClassOutOfRange", {"value": 3, "classes": 3}, "bounds"),
    ("F.nll_loss(rows, labels - 1)", "ClassOutOfRange", {"value": -1}, "bounds"),
    ("nn.GRU(4, 2)(x[0], torch.zeros(1, 3, 2))", "StateShapeDiffers", {}, "hidden size"),
    ("nn.Sequential(nn.GRU(3, 2), nn.GRU(2, 2))(rows)", "NotATensor", {}, "tuple"),
]
WORKING = [
    "nn.BatchNorm1d(3).eval()(rows[:1])",
    "nn.BatchNorm2d(3)(x[:1])",
    "nn.BatchNorm2d(3)(x.bfloat16())",
    "nn.GroupNorm(3, 3)(rows[:2])",
    "nn.GroupNorm(1, 3)(rows[:1])",
    "nn.InstanceNorm2d(5)(x)",
    "F.cross_entropy(rows, labels - 1, ignore_index=-1)",
    "F.cross_entropy(rows, labels.byte())",
    "F.cross_entropy(rows, rows.double())",
    "F.mse_loss(rows, rows.double()).backward()",
    "F.mse_loss(rows[:1], rows[0])",
    "F.max_pool2d(x, 5, 2, ceil_mode=True)",
    "with torch.autocast('cpu'): nn.Linear(3, 2)(rows.bfloat16())",
]


def faults_in(source):
    return list(trace_of(program(source)).events(Fault))


def run(source):
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        exec(program(source), {})
    return [str(warning.message) for warning in warned]


@pytest.mark.parametrize(("call", "kind", "fields", "words"), RAISING, ids=[r[0] for r in RAISING])
def test_a_fault_tells_why_torch_raises(call, kind, fields, words):
    (fault,) = faults_in(SETUP + call)
    assert type(fault).__name__ == kind
    assert {name: getattr(fault, name) for name in fields} == fields
    with pytest.raises(Exception, match=words):
        run(SETUP + call)


@pytest.mark.parametrize("call", WORKING)
def test_there_is_no_fault_where_torch_succeeds(call):
    run(SETUP + call)
    assert faults_in(SETUP + call) == []


def test_a_silent_broadcast_is_an_uncertain_fault_and_keeps_its_result():
    source = SETUP + "F.mse_loss(rows[:, :1], rows[:, 0], reduction='none')"
    (fault,) = faults_in(source)
    (loss,) = trace_of(program(source)).events(Loss)
    assert (fault.broadcast, fault.raises) == ((4, 4), False)
    assert (loss.name, loss.result.shape) == ("mse_loss", (4, 4))
    assert "Using a target size" in run(source)[0]


def test_a_fault_names_its_layer_and_the_default_on_which_it_rests():
    (fault,) = faults_in("""
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--channels", type=int, default=1)
        conv = nn.Conv2d(parser.parse_args().channels, 4, 3)
        conv(torch.rand(2, 3, 8, 8))
    """)
    assert [one.words for one in fault.assumptions] == ["--channels 1"]
    assert shown_size(fault.expected) == 1
    assert fault.call.module.made_by.site.text.startswith("nn.Conv2d(")


@pytest.mark.parametrize(
    ("step", "words"),
    [("nn.BatchNorm1d(3)(x)", "more than 1"), ("nn.GRUCell(3, 2)(x, torch.zeros(4, 2))", "batch")],
)
def test_a_fault_of_the_last_batch_is_marked(step, words):
    source = f"""
        from torch.utils.data import DataLoader, TensorDataset
        for (x,) in DataLoader(TensorDataset(torch.rand(9, 3)), batch_size=4):
            {step}
    """
    faults = faults_in(source)
    assert {fault.assumptions for fault in faults} == {(LAST_BATCH,)}
    with pytest.raises(Exception, match=words):
        run(source)
    assert faults_in(source.replace("batch_size=4", "batch_size=4, drop_last=True")) == []


def test_ops_that_depend_on_the_mode_are_recorded():
    source = SETUP + (
        "F.dropout(x)\n"
        "F.dropout(x, 0.0, False)\n"
        "nn.BatchNorm2d(3).eval()(x)\n"
        "nn.GRU(3, 2, 2, dropout=0.5)(rows)\n"
    )
    events = trace_of(program(source)).events(ModeDependentOp)
    assert [(e.name, e.is_training, e.is_flag_passed, e.changes_result) for e in events] == [
        ("dropout", True, False, True),
        ("dropout", False, True, False),
        ("batch_norm", False, True, True),
        ("gru", True, True, True),
    ]


@pytest.mark.parametrize(("mode", "kinds"), [("True", 1), ("False", 0), ("input()", 0)])
def test_dropout_in_place_writes_only_when_it_surely_trains(mode, kinds):
    source = SETUP + f"F.dropout(rows.relu(), training={mode}, inplace=True).sum().backward()"
    assert [type(fault).__name__ for fault in faults_in(source)] == ["SavedTensorChanged"] * kinds
