"""Deprecated and removed keyword arguments."""

from __future__ import annotations

from torchpit_rules.installation.deprecated_api.rows import Keyword, Version

_LOSSES = (
    r"torch\.nn\.(\w+Loss|functional\.(\w+_loss|\w*cross_entropy\w*|kl_div))"
    r"(?<!CTCLoss)(?<!HuberLoss)"
)
_MODELS = r"torchvision\.models\."
_DDP = r"torch\.nn\.parallel\.DistributedDataParallel"
_TURNS = r"torchvision\.transforms\.(RandomRotation|RandomAffine|functional\.(rotate|affine))"
_DROPPED = {"*": ""}


def _renamed(callees: str, since: Version, new: str, removed: Version | None = None) -> Keyword:
    return Keyword(callees, since, f"use `{new}`", {"*": f"{new}={{0}}"}, removed)


def _weights(models: str, weights: str, keyword: str = "weights", legacy: str = "") -> Keyword:
    """`weights` are the ones that `True` meant, which are not always today's `DEFAULT`."""
    chosen = f'{keyword}="{weights}"'
    rewrites = {"True": chosen, "False": f"{keyword}=None", "*": f"{chosen} if {{0}} else None"}
    if legacy:
        rewrites |= dict.fromkeys(('"legacy"', "'legacy'"), f'{keyword}="{legacy}"')
    return Keyword(_MODELS + models, (1, 12), f"use `{keyword}`", rewrites if weights else {})


# The first row whose pattern fits the callee applies.
KEYWORDS = {
    "pretrained": [
        _weights(r"(quantization\.\w+|vit_h_14|regnet_y_128gf)", ""),
        _weights(r"detection\.(\w+\.)?keypointrcnn_\w+", "COCO_V1", legacy="COCO_LEGACY"),
        _weights(r"detection\.(\w+\.)?(\w+rcnn|retinanet|fcos|ssd\w*)_\w+", "COCO_V1"),
        _weights(r"segmentation\.[a-z][\w.]+", "COCO_WITH_VOC_LABELS_V1"),
        _weights(r"video\.[a-z][\w.]+", "KINETICS400_V1"),
        _weights(r"optical_flow\.raft_large", "C_T_SKHT_V2"),
        _weights(r"optical_flow\.raft_small", "C_T_V2"),
        _weights(r"([a-z]\w*\.)?[a-z]\w+", "IMAGENET1K_V1"),
    ],
    "pretrained_backbone": [
        _weights(r"detection\.ssd300_vgg16", "IMAGENET1K_FEATURES", "weights_backbone"),
        _weights(r"(detection|segmentation)\.[a-z]\w+", "IMAGENET1K_V1", "weights_backbone"),
    ],
    "resample": [Keyword(_TURNS, (1, 8), "use `interpolation`", removed=(2, 0))],
    "fillcolor": [_renamed(_TURNS, (1, 8), "fill", (2, 0))],
    "range": [
        _renamed(r"torchvision\.utils\.(make_grid|save_image)", (1, 8), "value_range", (2, 1))
    ],
    "reduce": [
        Keyword(
            callees,
            (1, 0),
            "use `reduction`",
            {"False": 'reduction="none"', "True": 'reduction="mean"'},
            most_positionals=count,  # `size_average` may come next
        )
        for callees, count in ((rf"(?=.*\.functional\.){_LOSSES}", 2), (_LOSSES, 0))
    ],
    "size_average": [
        Keyword(
            _LOSSES,
            (1, 0),
            "use `reduction`",
            {"False": 'reduction="sum"', "True": 'reduction="mean"'},
        )
    ],
    "verbose": [
        Keyword(
            r"torch\.optim\.lr_scheduler\.[A-Z]\w+",
            (2, 2),
            "print `get_last_lr()` instead",
            _DROPPED,
            removed=(2, 7),
        )
    ],
    "volatile": [
        Keyword(r"torch\.autograd\.Variable", (1, 0), "it has no effect; use `torch.no_grad()`")
    ],
    "grad_variables": [_renamed(r"torch\.autograd\.backward", (1, 0), "grad_tensors")],
    "only_inputs": [Keyword(r"torch\.autograd\.grad", (1, 0), "it has no effect", _DROPPED)],
    "min_value": [_renamed(r"torch\.nn\.Hardtanh", (1, 0), "min_val")],
    "max_value": [_renamed(r"torch\.nn\.Hardtanh", (1, 0), "max_val")],
    "eps": [
        Keyword(r"torch\.nn\.functional\.gumbel_softmax", (1, 1), "it has no effect", _DROPPED)
    ],
    "optimize": [Keyword(r"torch\.jit\.(script|trace)", (1, 2), "it has no effect", _DROPPED)],
    "check_reduction": [Keyword(_DDP, (1, 7), "it has no effect", _DROPPED)],
    "broadcast_buffers": [
        Keyword(_DDP, (2, 13), "use `forward_sync_buffers`, which still syncs them at the start")
    ],
    "pin_memory_device": [
        Keyword(r"torch\.utils\.data\.DataLoader", (2, 13), "it has no effect", _DROPPED)
    ],
    "use_cuda": [Keyword(r"torch\.autograd\.profiler\.profile", (2, 4), "use `use_device`")],
    "return_lse": [
        Keyword(r"torch\.nn\.attention\.flex_attention\.flex_attention", (2, 9), "use `return_aux`")
    ],
}
