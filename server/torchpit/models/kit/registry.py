"""Maps dotted names to what the tables say of them. Tables load when their package is named."""

from __future__ import annotations

import importlib
import os
import re
from collections.abc import Callable
from functools import cache, lru_cache

from torchpit.engine.live_calls import Handler, LiveCall
from torchpit.facts.heap import Value
from torchpit.facts.objects import Class, Descriptor, Native
from torchpit.facts.values import External

# Every module in these folders of `models/` registers its rows when it is imported.
_CORE_FOLDERS = ("python", "torch.ops", "torch.autograd", "torch.nn")
_FOLDER_OF_PACKAGE = {
    "torch.utils.data": "torch.data",
    "torch.distributions": "torch.distributions",
    "numpy": "numpy",
    "cv2": "opencv",
    "matplotlib": "matplotlib",
    "pandas": "pandas",
    "PIL": "pillow",
    "scipy": "scipy",
    "sklearn": "sklearn",
    "soundfile": "soundfile",
    "torchaudio": "torchaudio",
    "torchmetrics": "torchmetrics",
    "torchvision": "torchvision",
    "diffusers": "diffusers",
    "timm": "timm",
    "einops": "einops",
    "jaxtyping": "jaxtyping",
    "torch.distributed": "torch.distributed",
    "torch.multiprocessing": "torch.distributed",
    "multiprocessing": "torch.distributed",
    "threading": "torch.distributed",
    "accelerate": "accelerate",
    "apex": "apex",
    **dict.fromkeys(("lightning", "lightning_fabric", "pytorch_lightning"), "lightning"),
    "lightning_utilities": "lightning",
    "transformers": "transformers",
    "peft": "peft",
    "datasets": "datasets",
    **dict.fromkeys(("yaml", "json", "tomllib", "tomli", "runpy", "importlib.util"), "configs"),
    **dict.fromkeys(("munch", "easydict", "ml_collections", "yacs", "pydantic"), "configs"),
    **dict.fromkeys(("omegaconf", "hydra", "click", "sys.argv"), "configs"),
}
# Private homes of public names: `torch.nn.modules.conv.Conv2d` is `torch.nn.Conv2d`.
_PRIVATE_HOME = re.compile(
    r"^(torch\.nn(?=\.(?:modules|parameter|parallel)\.)|torch\.utils\.data|torch\.autograd"
    r"|torch\.distributions|torch\.optim(?!\.lr_scheduler)|torchvision\.(?:models|datasets)"
    r"|torchvision\.transforms(?=\.transforms\.)|transformers|peft|datasets)"
    r"(?:\.[a-z_]\w*)+(\.\w+)$"
)

_OPERANDS = {"__setitem__": 3} | {
    f"__{name}__": 2 for name in ["getitem", "contains", "add", "radd", "iadd", "mul", "rmul"]
}

_names: dict[str, Value] = {}
_handlers: dict[Native, Handler] = {}


def _spelt_out(name: str) -> str:
    for short, full in (("F.", "torch.nn.functional."), ("nn.", "torch.nn."), ("np.", "numpy.")):
        if name.startswith(short):
            return full + name.removeprefix(short)
    return name if "." in name else f"builtins.{name}"


def define(names: str, value: Value) -> None:
    """`names` are separated by spaces; `F.`, `nn.` and `np.` abbreviate as usual."""
    for name in names.split():
        _names[_spelt_out(name)] = value


def native(name: str, handler: Handler, *, binds: bool = False, needs: int = 0) -> Native:
    """For the tables, which outlive every run. What a run makes goes to its `Closures`."""
    made = Native(name, binds=binds, needs=needs)
    _handlers[made] = handler
    return made


def is_in_tables(callee: Native) -> bool:
    return callee in _handlers


def handler_of(callee: Native, call: LiveCall) -> Handler:
    return _handlers.get(callee) or call.world.closures.handlers[callee]


def function(names: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        for name in names.split():
            define(name, native(name.rpartition(".")[2], handler))
        return handler

    return register


def library_class(names: str, *bases: Class) -> Class:
    cls = Class(names.split()[0].rpartition(".")[2], bases)
    define(names, cls)
    return cls


def method(cls: Class, names: str, *, needs: int = 1) -> Callable[[Handler], Handler]:
    """The receiver is the call's first argument. A `__new__` replaces construction whole.

    `needs` counts the positional arguments, with the receiver, that the handler relies on.
    """

    def register(handler: Handler) -> Handler:
        for name in names.split():
            binds = name != "__new__"
            least = _OPERANDS.get(name, needs) if binds else 0
            cls.slots[name] = native(name, handler, binds=binds, needs=least)
        return handler

    return register


def getter(cls: Class, names: str, setter: Handler | None = None) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        for name in names.split():
            write = native(name, setter) if setter else None
            cls.slots[name] = Descriptor("property", native(name, handler), write)
        return handler

    return register


@cache
def load_folder(folder: str) -> None:
    """A small library has one file in place of a folder."""
    package = importlib.import_module(f"torchpit.models.{folder}")
    for name in sorted(os.listdir(package.__path__[0])) if hasattr(package, "__path__") else ():
        if name.endswith(".py") and name != "__init__.py":
            importlib.import_module(f"{package.__name__}.{name.removesuffix('.py')}")


def load_core() -> None:
    for folder in _CORE_FOLDERS:
        load_folder(folder)


def lookup(name: str) -> Value:
    """What the tables say of a dotted name; an `External` if they say nothing."""
    return _names.get(name) or _look_further(name)


@lru_cache(maxsize=4096)
def _look_further(name: str) -> Value:
    name = _spelt_out(name) if name.startswith(("F.", "nn.", "np.")) else name
    if name not in _names:
        load_core()
        for package, folder in _FOLDER_OF_PACKAGE.items():
            if name.startswith(f"{package}."):
                load_folder(folder)
    return _names.get(name) or _names.get(_PRIVATE_HOME.sub(r"\1\2", name)) or External(name)


def registered_names() -> dict[str, Value]:
    """Every name in every table."""
    for folder in (*_CORE_FOLDERS, *_FOLDER_OF_PACKAGE.values()):
        load_folder(folder)
    return dict(_names)
