"""Every layer in the tables against the samples of PyTorch's own `module_db`.

`pytest tests/differential/test_layers.py -k NAME -s` prints what is unknown for one layer.
"""

import itertools
import warnings
from collections import Counter, defaultdict
from functools import cache

import pytest
import torch
from torch.nn.utils.rnn import PackedSequence
from torch.testing._internal.common_modules import module_db
from torch.utils._pytree import tree_leaves, tree_map_only

from tests.differential.layer_samples import extra_samples
from tests.support.mirror import Mirror, Verdict, run_saving
from torchpit.facts.assumptions import Assumption, Kind
from torchpit.facts.dims import Symbol, from_symbol
from torchpit.facts.objects import Instance
from torchpit.facts.sequences import Tuple
from torchpit.facts.shapes import OpenShape
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import Const, Unknown, setting
from torchpit.models.kit.registry import load_core, lookup
from torchpit.models.kit.results import new_leaf
from torchpit.models.torch.nn.layers import LAYERS
from torchpit.models.torch.nn.tree import parameter_count, tensors_in
from torchpit.query.wording import shown_size

load_core()
NAMES = sorted(cls.name for cls in LAYERS if not cls.name.startswith("_"))
MOST_SAMPLES = 40  # of one layer and mode, evenly spread; a few layers have hundreds
MOST_BLURRED = 6


def entries_of(name):
    return [info for info in module_db if info.module_cls is getattr(torch.nn, name)]


@cache
def written_samples():
    samples = defaultdict(list)
    for name, *sample in extra_samples():
        samples[name].append(sample)
    return samples


def spread(items, most):
    return items[:: -(-len(items) // most) or 1]


@cache
def samples_of(name):
    """Each is (whether to train, the layer's arguments, its inputs)."""
    torch.manual_seed(0)
    found = []
    for info in entries_of(name):
        for is_training in (True, False) if info.train_and_eval_differ else (True,):
            given = info.module_inputs_func(info, "cpu", torch.float32, True, is_training)
            pairs = [(s.constructor_input, s.forward_input) for s in given if s.forward_input]
            found += [(is_training, *pair) for pair in spread(pairs, MOST_SAMPLES)]
    return found + [(mode, *pair) for pair in written_samples()[name] for mode in (True, False)]


class LayerMirror(Mirror):
    """Also mirrors what only layers take: other layers, functions and packed sequences."""

    def value(self, real):
        if isinstance(real, PackedSequence):
            return self.run(lookup("nn.utils.rnn.PackedSequence"), real, {})
        if isinstance(real, torch.nn.TransformerEncoderLayer | torch.nn.TransformerDecoderLayer):
            attention = real.self_attn
            sizes = (attention.embed_dim, attention.num_heads, real.linear1.out_features)
            options = {
                "dropout": real.dropout.p,
                "activation": real.activation,
                "batch_first": attention.batch_first,
                "norm_first": real.norm_first,
                "bias": real.linear1.bias is not None,
            }
            return self.run(lookup(f"nn.{type(real).__name__}"), sizes, options)
        if real is torch.nn.functional.relu or real is torch.nn.functional.gelu:
            return lookup(f"F.{real.__name__}")
        return super().value(real)

    def compare(self, claimed, real, verdict):
        if isinstance(real, PackedSequence) and isinstance(claimed, Instance):
            claimed, real = claimed.get("data"), real.data
        super().compare(claimed, real, verdict)

    def arguments(self, given):
        return [*map(self.value, given.args)], {k: self.value(v) for k, v in given.kwargs.items()}

    def build(self, name, given):
        args, kwargs = self.arguments(given)
        return self.call.run(lookup(f"nn.{name}"), *args, **kwargs)

    def forward(self, layer, given, is_training):
        self.call.run_method(layer, "train", Const(is_training))
        return self.run(layer, given.args, given.kwargs)


class SymbolicSizes(LayerMirror):
    """Every size is a symbol, whose usual value is the real one."""

    def _tensor(self, real):
        facts = super()._tensor(real).facts
        shape = tuple(
            from_symbol(Symbol(usual=n, assumptions=(Assumption(Kind.DEFAULT, "--size"),)))
            if n
            else 0
            for n in real.shape
        )
        layout = facts.layout if facts.layout.is_row_major else None
        return new_leaf(self.call, shape, facts.dtype, facts.device, real.requires_grad, layout)


class UnknownRanks(LayerMirror):
    def _tensor(self, real):
        return new_leaf(self.call, OpenShape(tuple(real.shape[-1:])), None, None, None, None)


class UnknownInputs(LayerMirror):
    def _tensor(self, real):
        return Unknown("an input")


class UnknownArguments(LayerMirror):
    def arguments(self, given):
        return [Unknown("hidden") for _ in given.args], {k: Unknown("hidden") for k in given.kwargs}

    def forward(self, layer, given, is_training):
        self.call.run_method(layer, "train", Unknown("a mode", bool))
        return self.run(layer, given.args, given.kwargs)


class ArgumentsFromFlags(LayerMirror):
    def arguments(self, given):
        def flag(value):
            return setting("--flag", value) if isinstance(value, Const) else value

        args, kwargs = super().arguments(given)
        return [*map(flag, args)], {name: flag(value) for name, value in kwargs.items()}


def compare_weights(mirror, claimed, real, verdict):
    count = parameter_count(claimed)
    if count is None:
        verdict.unknown.add("parameters")
        return
    total = sum(parameter.numel() for parameter in real.parameters())
    if isinstance(shown_size(count), int) and shown_size(count) != total:
        verdict.wrong.append(f"{count} parameters are really {total}")
    for buffers, named in ((False, real.named_parameters()), (True, real.named_buffers())):
        own, named = tensors_in(claimed, buffers=buffers), dict(named)
        if list(own.values()) != list(named):
            verdict.wrong.append(f"{list(own.values())} are really {list(named)}")
            continue
        for tensor, name in own.items():
            mirror.compare(tensor, named[name], verdict)
            mirror.twins[id(named[name])] = (named[name], tensor)


def fails_in_backward(real):
    try:
        real.sum().backward(retain_graph=True)
    except RuntimeError:
        return True
    return False


def judge(name, is_training, built, given, kind=LayerMirror):
    """None if torch itself rejects the sample."""
    mirror, verdict = kind(), Verdict()
    claimed_layer = mirror.build(name, built)
    claimed = mirror.forward(claimed_layer, given, is_training)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            layer = getattr(torch.nn, name)(*built.args, **built.kwargs).train(is_training)
            real, saved = run_saving(layer, given.args, given.kwargs)
        except Exception:
            return None
    broadcasts = any("Using a target size" in str(warning.message) for warning in warned)
    verdict.wrong += [
        f"{type(fault).__name__}, though torch succeeds"
        for fault in mirror.faults
        if not (broadcasts and getattr(fault, "broadcast", None))
        and not (getattr(fault, "in_backward", None) and fails_in_backward(real))
    ]
    mirror.compare(claimed, real, verdict)
    if kind is LayerMirror:
        compare_weights(mirror, claimed_layer, layer, verdict)
        while isinstance(claimed, Tuple):
            claimed = claimed.items[0]
        if isinstance(claimed, Tensor):
            mirror.compare_saved(claimed, tree_leaves(real)[0], saved, verdict)
    return verdict


def summary(is_training, built, given):
    shown = [
        tree_map_only(torch.Tensor, lambda t: f"{[*t.shape]}/{[*t.stride()]}", (p.args, p.kwargs))
        for p in (built, given)
    ]
    return f"{'train' if is_training else 'eval'} {shown}"


def with_swapped_strides(given):
    """With four dimensions this is channels-last."""

    def swap(tensor):
        if tensor.dim() < 2:
            return tensor
        axis = int(tensor.dim() > 2)
        swapped = tensor.detach().movedim(axis, -1).contiguous().movedim(-1, axis)
        return swapped.requires_grad_(tensor.requires_grad)

    args = [swap(arg) if isinstance(arg, torch.Tensor) else arg for arg in given.args]
    return type(given)(*args, **given.kwargs)


def judged(name, samples, kind=LayerMirror):
    verdicts = ((summary(*sample), judge(name, *sample, kind)) for sample in samples)
    return [(label, verdict) for label, verdict in verdicts if verdict is not None]


@cache
def verdicts_of(name):
    return judged(name, samples_of(name))


def assert_none_wrong(verdicts):
    wrong = [f"{label}: {verdict.wrong}" for label, verdict in verdicts if verdict.wrong]
    assert not wrong, "\n".join(wrong[:3])


@pytest.mark.parametrize("name", NAMES)
def test_no_fact_is_wrong(name):
    verdicts = verdicts_of(name)
    unknown = Counter(fact for _, verdict in verdicts for fact in verdict.unknown)
    if unknown:
        example = next(label for label, verdict in verdicts if verdict.unknown)
        print(f"\n{name}: unknown of {len(verdicts)}: {dict(unknown)}; as {example}")
    assert verdicts, "`module_db` has no sample for this layer: add one to layer_samples.py"
    assert_none_wrong(verdicts)


def test_most_samples_are_fully_known():
    verdicts = [verdict for name in NAMES for _, verdict in verdicts_of(name)]
    known = sum(not verdict.unknown for verdict in verdicts)
    print(f"\n{known} of {len(verdicts)} samples of {len(NAMES)} layers are fully known")
    assert known >= 0.95 * len(verdicts)


def test_every_layer_of_module_db_is_described():
    public = {i.module_cls.__name__ for i in module_db if "torch.nn." in i.module_cls.__module__}
    assert public - set(NAMES) == set()


@pytest.mark.parametrize("name", NAMES)
def test_no_fact_is_wrong_for_strided_inputs(name):
    samples = spread(samples_of(name), 2 * MOST_BLURRED)
    assert_none_wrong(judged(name, [(*s[:2], with_swapped_strides(s[2])) for s in samples]))


@pytest.mark.parametrize("name", NAMES)
def test_knowing_less_makes_no_fact_wrong(name):
    samples = spread(samples_of(name), MOST_BLURRED)
    for kind in (SymbolicSizes, UnknownRanks, UnknownInputs, UnknownArguments, ArgumentsFromFlags):
        verdicts = judged(name, samples, kind)
        assert_none_wrong([(f"{kind.__name__} {label}", verdict) for label, verdict in verdicts])


@pytest.mark.parametrize("name", NAMES)
def test_other_dtypes_and_ranks_make_no_fact_wrong(name):
    """Changes one input at a time; torch rejects most of these, and the tables must not raise."""
    changes = [
        *(lambda t, d=d: t.detach().to(d) for d in (torch.float64, torch.int64, torch.bool)),
        lambda t: t.detach().unsqueeze(0),
        lambda t: t.detach().unsqueeze(-1),
        lambda t: t.detach()[0] if t.dim() and len(t) else t,
    ]
    samples = []
    for is_training, built, given in spread(samples_of(name), 2):
        places = [i for i, arg in enumerate(given.args[:2]) if isinstance(arg, torch.Tensor)]
        for place, change in itertools.product(places, changes):
            args = [change(arg) if i == place else arg for i, arg in enumerate(given.args)]
            samples.append((is_training, built, type(given)(*args, **given.kwargs)))
    assert_none_wrong(judged(name, samples))


def error_inputs():
    for name in NAMES:
        for info in entries_of(name):
            if info.module_error_inputs_func is not None:
                errors = info.module_error_inputs_func(info, "cpu", torch.float32, False, True)
                yield from ((name, error.module_error_input) for error in errors)


def test_error_inputs_get_the_fault_that_torch_describes():
    kinds = {
        "inconsistent input_size": "FeaturesDiffer",
        "D input (got": "RankDiffers",
        "to match target batch_size": "LossShapesDiffer",
        "Expected target size [": "LossShapesDiffer",
        "Expected floating point type for target": "LossTargetDType",
        "expected target dtype to be Long": "LossTargetDType",
        "does not match weight dtype": "DTypesDiffer",
        "argument #1 'indices'": "IndexIsNotInteger",
        "doesn't match hidden0 batch size": "StateShapeDiffers",
        "inconsistent hidden_size": "StateShapeDiffers",
    }
    seen = set()
    for name, sample in error_inputs():
        built, given, mirror = sample.constructor_input, sample.forward_input, LayerMirror()
        layer = mirror.build(name, built)
        if given is None:
            continue
        mirror.forward(layer, given, True)
        with pytest.raises(Exception) as raised:
            getattr(torch.nn, name)(*built.args, **built.kwargs)(*given.args, **given.kwargs)
        for words, kind in kinds.items():
            if words in str(raised.value):
                assert [type(fault).__name__ for fault in mirror.faults] == [kind], raised.value
                seen.add(kind)
    assert seen == set(kinds.values())


@pytest.mark.parametrize("name", NAMES)
def test_half_typed_calls_raise_nothing(name):
    odd = [None, "text", 0, -1, 2.5, (), (0, 0), [1, 2, 3, 4, 5], torch.ones(()), torch.ones(2, 2)]
    _, built, given = samples_of(name)[0]
    for value, count in itertools.product(odd, (0, 1, 3)):
        mirror, garbled = LayerMirror(), type(given)(*[value] * count)
        for arguments, inputs in ((garbled, given), (built, garbled)):
            assert mirror.forward(mirror.build(name, arguments), inputs, True) is not None
