"""Samples for what `module_db` leaves out, as (layer, its arguments, its inputs)."""

import torch
from torch.testing._internal.common_modules import FunctionInput as Given


def floats(*shape):
    return torch.rand(shape, requires_grad=True)


def ids(*shape):
    return torch.randint(0, 3, shape)


def _by_rank():
    for count in (1, 2, 3):
        batch = (2, 4, *(6, 7, 5)[:count])
        for name in ("LazyBatchNorm", "LazyInstanceNorm", "Dropout"):
            yield f"{name}{count}d", Given(), Given(floats(*batch))
        yield f"Dropout{count}d", Given(0.0), Given(floats(*batch))
        yield f"MaxUnpool{count}d", Given(2), Given(floats(*batch), ids(*batch))
        sized = Given(floats(*batch), ids(*batch), output_size=[2 * n + 1 for n in batch[2:]])
        yield f"MaxUnpool{count}d", Given(2), sized
        for options in (
            {"stride": 2, "padding": 1, "groups": 2},
            {"dilation": 2, "bias": False},
            {"padding": "same", "dilation": 2},
            {"padding": "valid"},
            {"padding": 1, "padding_mode": "circular"},
        ):
            for kernel in (2, 3):
                yield f"Conv{count}d", Given(4, 6, kernel, **options), Given(floats(*batch))
        transposed = f"ConvTranspose{count}d"
        yield transposed, Given(4, 6, 3, 2, 1, 1, groups=2), Given(floats(*batch))
        sized = Given(floats(*batch), output_size=[2 * n for n in batch[2:]])
        yield transposed, Given(4, 6, 3, 2, 1), sized
        for pool in ("MaxPool", "AvgPool"):
            for window in ((2,), (3, 2, 1), (2, 3, 1), (1, 2)):
                yield f"{pool}{count}d", Given(*window, ceil_mode=True), Given(floats(*batch))
        for options in ({"output_size": 3}, {"output_ratio": 0.5, "return_indices": True}):
            if count > 1:
                yield f"FractionalMaxPool{count}d", Given(2, **options), Given(floats(*batch))
        yield f"AdaptiveAvgPool{count}d", Given(1), Given(floats(*batch))
        for options in ({"size": 9}, {"scale_factor": 1.5}, {"scale_factor": (0.7,) * count}):
            yield "Upsample", Given(**options), Given(floats(*batch))


def _recurrent():
    for name in ("RNN", "GRU", "LSTM"):
        for is_first in (False, True):
            layer = Given(4, 5, num_layers=2, batch_first=is_first, dropout=0.5)
            yield name, layer, Given(floats(3, 6, 4))
            yield name, Given(4, 5, batch_first=is_first), Given(torch.rand(3, 6, 4))


def extra_samples():
    image = (2, 4, 6, 8)
    yield from _by_rank()
    yield from _recurrent()
    for name in ("Dropout", "AlphaDropout", "FeatureAlphaDropout", "Identity", "Flatten"):
        yield name, Given(), Given(floats(*image))
    for name in ("RReLU", "Softsign", "Tanhshrink", "Hardsigmoid"):
        yield name, Given(), Given(floats(*image))
    for name in ("PixelShuffle", "PixelUnshuffle", "ChannelShuffle", "Unfold"):
        yield name, Given(2), Given(floats(*image))
    for name in ("UpsamplingNearest2d", "UpsamplingBilinear2d"):
        yield name, Given(scale_factor=2), Given(floats(*image))
        yield name, Given((3, 5)), Given(floats(*image))
    for name in ("CosineSimilarity", "PairwiseDistance"):
        yield name, Given(), Given(floats(3, 5), floats(1, 5))
    for name in ("TripletMarginLoss", "TripletMarginWithDistanceLoss"):
        for reduction in ("mean", "none"):
            yield name, Given(reduction=reduction), Given(floats(3, 5), floats(3, 5), floats(3, 5))
    yield "Flatten", Given(0, 2), Given(floats(*image))
    yield "Unflatten", Given(1, (2, -1)), Given(floats(*image))
    yield "Fold", Given((4, 5), 2), Given(floats(2, 12, 12))
    yield "LazyLinear", Given(3), Given(floats(*image))
    yield "SyncBatchNorm", Given(4), Given(floats(*image))
    yield "BatchNorm2d", Given(4, bias=False), Given(floats(*image))
    yield "Embedding", Given(3, 5, _weight=torch.rand(3, 5), _freeze=True), Given(ids(2, 4))
    yield "EmbeddingBag", Given(3, 5), Given(ids(2, 4))
    yield "EmbeddingBag", Given(3, 5, mode="sum"), Given(ids(6), torch.tensor([0, 2, 3]))
    bags = Given(ids(6), offsets=torch.tensor([0, 2, 6]))
    yield "EmbeddingBag", Given(3, 5, include_last_offset=True), bags
    yield "CrossEntropyLoss", Given(reduce=False), Given(floats(2, 3, 4), ids(2, 4))
    scores = Given(floats(4, 8), ids(4))
    yield "AdaptiveLogSoftmaxWithLoss", Given(8, 9, [3, 5], div_value=2.0), scores
    mixed = Given(floats(2, 3, 8), floats(2, 5, 4), floats(2, 5, 6), average_attn_weights=False)
    yield "MultiheadAttention", Given(8, 2, kdim=4, vdim=6, batch_first=True), mixed
    decoder = torch.nn.TransformerDecoderLayer(8, 2, 16)
    yield "TransformerDecoder", Given(decoder, 2), Given(floats(3, 2, 8), floats(5, 2, 8))
