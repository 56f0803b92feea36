"""Transformer layers and stacks, which run the modules that they hold."""

from __future__ import annotations

from collections.abc import Callable

from torchpit.facts.dims import exactly
from torchpit.facts.heap import HeapObject, Value
from torchpit.facts.objects import Instance
from torchpit.facts.sequences import List, Many
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import FALSE, NONE, Const, Unknown
from torchpit.models.kit.arguments import Arguments
from torchpit.models.kit.conversions import as_device, as_dim, as_dtype, default_dtype
from torchpit.models.kit.registry import lookup, method, native
from torchpit.models.kit.results import change_facts, new_leaf
from torchpit.models.kit.rows import takes
from torchpit.models.torch.nn.attention import ATTENTION
from torchpit.models.torch.nn.containers import MODULE_LIST
from torchpit.models.torch.nn.layers import FACTORY, add_child, attribute, keywords_of, layer
from torchpit.models.torch.nn.linear import LINEAR
from torchpit.models.torch.nn.module import this_module
from torchpit.models.torch.nn.norms import LAYER_NORM
from torchpit.models.torch.nn.operands import is_row_major, require_features, sizes_of
from torchpit.models.torch.ops.factories import default_device

Block = Callable[[Value], Value]

_MOST_LISTED_LAYERS = 48
_BLOCK_OPTIONS = "dim_feedforward=2048, dropout=0.1, activation='relu'"
_NORM_OPTIONS = "layer_norm_eps=1e-5, batch_first=False, norm_first=False, bias=True"


def _layer_parts(a: Arguments, attentions: tuple[str, ...]) -> None:
    width, hidden, heads = map(a.values.pop, ("d_model", "dim_feedforward", "nhead"))
    rate, bias, is_first, eps = map(
        a.values.pop, ("dropout", "bias", "batch_first", "layer_norm_eps")
    )
    activation, dropout = a.values.pop("activation"), lookup("nn.Dropout")
    for name in attentions:
        add_child(a, name, ATTENTION, width, heads, rate, bias, batch_first=is_first)
    add_child(a, "linear1", LINEAR, width, hidden, bias)
    a.world.heap.write(this_module(a), "dropout", a.call.run(dropout, rate))
    add_child(a, "linear2", LINEAR, hidden, width, bias)
    numbers = range(1, len(attentions) + 2)
    for number in numbers:
        add_child(a, f"norm{number}", LAYER_NORM, width, eps, bias=bias)
    a.values.update({f"dropout{number}": a.call.run(dropout, rate) for number in numbers})
    a.values["activation"] = a.world.each_alternative(activation, _activation_named)


def _activation_named(value: Value) -> Value:
    if value in (Const("relu"), Const("gelu")) and isinstance(value, Const):
        return lookup(f"F.{value.value}")
    return value


def _run(a: Arguments, child: str, *args: Value, **kwargs: Value) -> Value:
    return a.call.run(a.call.machine.attribute(a["self"], child, a.call), *args, **kwargs)


def _attending(a: Arguments, child: str, memory: Value | None, prefix: str) -> Block:
    def block(x: Value) -> Value:
        source = x if memory is None else memory
        masks = {"attn_mask": f"{prefix}_mask", "key_padding_mask": f"{prefix}_key_padding_mask"}
        options = {keyword: a[name] for keyword, name in masks.items()}
        pair = _run(a, child, x, source, source, need_weights=FALSE, **options)
        return a.call.machine.item(pair, Const(0), a.call)

    return block


def _run_blocks(a: Arguments, attentions: list[Block]) -> Value:
    """Each block has a residual connection, with its norm before it or after the sum."""

    def feed_forward(x: Value) -> Value:
        hidden = _run(a, "linear1", x)
        # A name that is not known is still "relu" or "gelu", which give the same facts.
        activation = attribute(a, "activation")
        if not (isinstance(activation, Unknown) and activation.python_type is str):
            hidden = _run(a, "activation", hidden)
        return _run(a, "linear2", _run(a, "dropout", hidden))

    def run_all(is_norm_first: bool) -> Value:
        x: Value = a.input
        for number, block in enumerate([*attentions, feed_forward], 1):
            change = block(_run(a, f"norm{number}", x) if is_norm_first else x)
            x = a.call.run(lookup("torch.add"), x, _run(a, f"dropout{number}", change))
            x = x if is_norm_first else _run(a, f"norm{number}", x)
        if isinstance(x, Tensor) and not is_row_major(x) and not x.facts.requires_grad:
            change_facts(a.call, x, x.facts._replace(layout=None))  # a fused path may differ
        return x

    attention = attribute(a, "self_attn")
    if isinstance(attention, Instance) and attention.cls is ATTENTION:
        for tensor in a.tensors:
            sizes_of(a, tensor, 2, 3)
        require_features(a, a.input, -1, as_dim(a.world, attention.get("embed_dim")), "d_model")
    is_first = a.call.machine.truth(attribute(a, "norm_first"), a.call)
    return a.world.branch(is_first, lambda: run_all(True), lambda: run_all(False))


_DECODER_MASKS = (
    "tgt_mask=None, memory_mask=None, tgt_key_padding_mask=None, memory_key_padding_mask=None"
)
_DECODING = f"self, tgt:T, memory:T, {_DECODER_MASKS}, tgt_is_causal=None, memory_is_causal=False"
_LAYER_SIGNATURE = f"d_model, nhead, {_BLOCK_OPTIONS}, {_NORM_OPTIONS}, {FACTORY}"


@takes("self, src:T, src_mask=None, src_key_padding_mask=None, is_causal=False")
def _encode_once(a: Arguments) -> Value:
    return _run_blocks(a, [_attending(a, "self_attn", None, "src")])


@takes(_DECODING)
def _decode_once(a: Arguments) -> Value:
    crossing = _attending(a, "multihead_attn", a.tensor("memory"), "memory")
    return _run_blocks(a, [_attending(a, "self_attn", None, "tgt"), crossing])


_ENCODER_LAYER = layer(
    "TransformerEncoderLayer",
    _LAYER_SIGNATURE,
    _encode_once,
    lambda a: _layer_parts(a, ("self_attn",)),
)
_DECODER_LAYER = layer(
    "TransformerDecoderLayer",
    _LAYER_SIGNATURE,
    _decode_once,
    lambda a: _layer_parts(a, ("self_attn", "multihead_attn")),
)


def _clones(a: Arguments, name: str) -> None:
    original, count = a.values.pop(name), exactly(a.dim("num_layers"))

    def clone() -> Value:
        return a.call.run(lookup("copy.deepcopy"), original)

    if isinstance(count, int) and count <= _MOST_LISTED_LAYERS:
        layers = List(clone() for _ in range(count))
    else:
        layers = List([Many((clone(),), (clone(),), count)])
    a.world.heap.write(this_module(a), "layers", a.call.run(MODULE_LIST, layers))


def _run_stack(a: Arguments, *others: Value, **options: Value) -> Value:
    flowing = HeapObject({"value": a.input})

    def apply(one: Value) -> None:
        result = a.call.run(one, flowing.slots["value"], *others, **options)
        a.world.heap.write(flowing, "value", result)

    def normalise(norm: Value) -> Value:
        result: Value = flowing.slots["value"]
        return result if norm == NONE else a.call.run(norm, result)

    a.call.machine.for_each(attribute(a, "layers"), apply, a.call)
    return a.world.each_alternative(attribute(a, "norm"), normalise)


def _passed_on(a: Arguments, *names: str) -> dict[str, Value]:
    return {name: a[name] for name in names}


@takes("self, src:T, mask=None, src_key_padding_mask=None, is_causal=None")
def _encode(a: Arguments) -> Value:
    options = _passed_on(a, "src_key_padding_mask")
    return _run_stack(a, src_mask=a["mask"], is_causal=Unknown("a hint", bool), **options)


@takes(_DECODING)
def _decode(a: Arguments) -> Value:
    options = _passed_on(a, *keywords_of(_DECODER_MASKS).split(), "memory_is_causal")
    return _run_stack(a, a["memory"], tgt_is_causal=Unknown("a hint", bool), **options)


_ENCODER = layer(
    "TransformerEncoder",
    "encoder_layer, num_layers, norm=None, enable_nested_tensor=True, mask_check=True",
    _encode,
    lambda a: _clones(a, "encoder_layer"),
)
_DECODER = layer(
    "TransformerDecoder",
    "decoder_layer, num_layers, norm=None",
    _decode,
    lambda a: _clones(a, "decoder_layer"),
)


def _halves(a: Arguments) -> None:
    options = _passed_on(a, *keywords_of(_LAYER_SIGNATURE).split())

    def half(name: str, stack: Value, one: Value) -> Value:
        def default_or(custom: Value) -> Value:
            if custom != NONE:
                return custom
            norm_options = _passed_on(a, "bias", "device", "dtype")
            norm = a.call.run(LAYER_NORM, a["d_model"], a["layer_norm_eps"], **norm_options)
            return a.call.run(stack, a.call.run(one, **options), a[f"num_{name}_layers"], norm)

        return a.world.each_alternative(a.values.pop(f"custom_{name}"), default_or)

    a.values["encoder"] = half("encoder", _ENCODER, _ENCODER_LAYER)
    a.values["decoder"] = half("decoder", _DECODER, _DECODER_LAYER)
    for name in ("activation", "bias", "dropout"):
        del a.values[name]


@takes(
    "self, src:T, tgt:T, src_mask=None, tgt_mask=None, memory_mask=None, src_key_padding_mask=None"
    ", tgt_key_padding_mask=None, memory_key_padding_mask=None, src_is_causal=None"
    ", tgt_is_causal=None, memory_is_causal=False"
)
def _transform(a: Arguments) -> Value:
    options = _passed_on(a, "src_key_padding_mask")
    memory = _run(
        a, "encoder", a.input, mask=a["src_mask"], is_causal=a["src_is_causal"], **options
    )
    masks = keywords_of(_DECODER_MASKS).split()
    options = _passed_on(a, *masks, "tgt_is_causal", "memory_is_causal")
    return _run(a, "decoder", a.tensor("tgt"), memory, **options)


@takes(f"sz, {FACTORY}")
def _causal_mask(a: Arguments) -> Value:
    dtype = default_dtype(a.world) if a["dtype"] == NONE else as_dtype(a.world, a["dtype"])
    device = default_device(a) if a["device"] == NONE else as_device(a.world, a["device"])
    return new_leaf(a.call, (a.dim("sz"), a.dim("sz")), dtype, device)


_TRANSFORMER = layer(
    "Transformer",
    f"d_model=512, nhead=8, num_encoder_layers=6, num_decoder_layers=6, {_BLOCK_OPTIONS}"
    f", custom_encoder=None, custom_decoder=None, {_NORM_OPTIONS}, {FACTORY}",
    _transform,
    _halves,
)
_MASK_METHOD = "generate_square_subsequent_mask"
_TRANSFORMER.slots[_MASK_METHOD] = native(_MASK_METHOD, _causal_mask)
method(_TRANSFORMER, "_reset_parameters")(lambda _: NONE)
