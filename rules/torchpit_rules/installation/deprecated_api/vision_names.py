"""The deprecated and removed names of torchvision. Its 0.15 goes with torch 2.0, and so on."""

from __future__ import annotations

from torchpit_rules.installation.deprecated_api.rows import Name, each

_TRANSFORMS = "torchvision.transforms"
_TO_DTYPE = f"{_TRANSFORMS}.v2.ToDtype(torch.float32, scale=True)"
_TO_TENSOR = f"{_TRANSFORMS}.v2.Compose([{_TRANSFORMS}.v2.ToImage(), {_TO_DTYPE}])"
_PUBLIC_FUNCTIONS = f"use `{_TRANSFORMS}.functional`"
_FAMILIES = "alexnet densenet inception resnet squeezenet vgg"
_IMAGE_FILES = "read_image decode_image decode_jpeg decode_png encode_jpeg encode_png write_jpeg"
_VIDEO_FILES = "read_video write_video read_video_timestamps VideoReader"

NAMES = {
    f"{_TRANSFORMS}.Scale": Name((1, 0), new=f"{_TRANSFORMS}.Resize", removed=(1, 12)),
    f"{_TRANSFORMS}.RandomSizedCrop": Name(
        (1, 0), new=f"{_TRANSFORMS}.RandomResizedCrop", removed=(1, 12)
    ),
    f"{_TRANSFORMS}.functional.scale": Name(
        (1, 0), new=f"{_TRANSFORMS}.functional.resize", removed=(1, 12)
    ),
    f"{_TRANSFORMS}.functional_pil": Name((2, 0), _PUBLIC_FUNCTIONS, removed=(2, 2)),
    f"{_TRANSFORMS}.functional_tensor": Name((2, 0), _PUBLIC_FUNCTIONS, removed=(2, 2)),
    f"{_TRANSFORMS}.functional_tensor.rgb_to_grayscale": Name(
        (2, 0), new=f"{_TRANSFORMS}.functional.rgb_to_grayscale", removed=(2, 2)
    ),
    f"{_TRANSFORMS}._transforms_video": Name((1, 11), f"use `{_TRANSFORMS}.v2`", is_module=True),
    f"{_TRANSFORMS}._functional_video": Name((1, 11), _PUBLIC_FUNCTIONS, is_module=True),
    f"{_TRANSFORMS}.v2.ToTensor": Name(
        (2, 1),
        "use `ToImage` and `ToDtype(torch.float32, scale=True)`",
        rewrites={"": _TO_TENSOR},
        differs="also scales tensors, and images of 16 or 32 bits",
    ),
    f"{_TRANSFORMS}.v2.ConvertImageDtype": Name(
        (2, 1),
        "use `ToDtype(dtype, scale=True)`",
        signature="dtype",
        rewrites={"": _TO_DTYPE, "dtype": f"{_TRANSFORMS}.v2.ToDtype({{dtype}}, scale=True)"},
        differs="does not convert masks and boxes",
    ),
    f"{_TRANSFORMS}.v2.functional.to_tensor": Name((2, 1), "use `to_image` and `to_dtype`"),
    f"{_TRANSFORMS}.v2.functional.convert_image_dtype": Name(
        (2, 1), "use `to_dtype(…, scale=True)`"
    ),
    f"{_TRANSFORMS}.v2.functional.get_image_size": Name(
        (2, 1), "use `get_size`, which gives the height first"
    ),
    "torchvision.datapoints": Name((2, 1), "use `torchvision.tv_tensors`", removed=(2, 1)),
    "torchvision.models.utils": Name((1, 10), "use `torch.hub`", removed=(1, 10)),
    "torchvision.models.utils.load_state_dict_from_url": Name(
        (1, 10), new="torch.hub.load_state_dict_from_url", removed=(1, 10)
    ),
    **each(
        " ".join(f"torchvision.models.{family}.model_urls" for family in _FAMILIES.split()),
        Name((1, 12), "use the `url` of the model's `Weights` enum", removed=(2, 0)),
    ),
    **each(
        " ".join(f"torchvision.io.{name}" for name in _VIDEO_FILES.split()),
        Name((2, 7), "use the `torchcodec` package", removed=(2, 14)),
    ),
    **each(
        " ".join(f"torchvision.io.{name}" for name in _IMAGE_FILES.split()),
        Name((2, 14), "use the `torchcodec` package"),
    ),
}
