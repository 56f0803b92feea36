"""Runs one spelling of an op, such as `torch.abs` or `.abs_`, in the tables and in real torch."""

import functools
import warnings

import torch
from torch.utils._pytree import tree_leaves

from tests.support.analysis import always_raises
from tests.support.mirror import Mirror, Verdict, run_saving
from torchpit.facts.heap import ABSENT
from torchpit.facts.values import External
from torchpit.models.kit.classes import TENSOR
from torchpit.models.kit.registry import load_core, lookup


def spellings_of(row):
    """A row's names in full: `torch.nn.functional.relu` is a function, and `.relu` a method."""
    for name in row.spellings:
        if "." not in name:
            yield f".{name}"
            yield from [] if name.startswith("__") else [f"torch.{name}"]
        elif name.startswith("F."):
            yield f"torch.nn.functional{name[1:]}"
        else:
            yield f"torch.{name}" if name.startswith("nn.") else name


def described(spelling):
    """What the tables call for it, or None."""
    load_core()
    found = TENSOR.find(spelling[1:]) if spelling.startswith(".") else lookup(spelling)
    if found is ABSENT or isinstance(found, External):
        return None
    return getattr(found, "function", found)


def real(spelling):
    """What torch calls for it, or None."""
    path = f"torch.Tensor{spelling}" if spelling.startswith(".") else spelling
    found = functools.reduce(lambda at, name: getattr(at, name, None), path.split(".")[1:], torch)
    return found if callable(found) else getattr(found, "__get__", None)


def writes(spelling, kwargs):
    is_augmented = spelling.startswith(".__i") and hasattr(torch.Tensor, f"__{spelling[4:]}")
    is_in_place = spelling.endswith("_") and not spelling.endswith("__")
    return is_augmented or is_in_place or spelling == ".__setitem__" or kwargs.get("inplace")


def judge(spelling, args, kwargs):
    """The verdict, or None if torch rejects the call; and the faults that the tables find."""
    mirror, verdict = Mirror(), Verdict()
    if writes(spelling, kwargs) and args and isinstance(args[0], torch.Tensor):
        args = (mirror.writable_copy(args[0]), *args[1:])
    claimed = mirror.run(described(spelling), args, kwargs)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            result, saved = run_saving(real(spelling), args, kwargs)
    except Exception:
        return None, mirror.faults
    if result is NotImplemented:
        return None, mirror.faults
    certain = [fault for fault in mirror.faults if always_raises(fault)]
    verdict.wrong += [f"{type(fault).__name__}, though torch succeeds" for fault in certain]
    mirror.compare(claimed, result, verdict)
    first = next(iter(tree_leaves(result)), None)
    while not isinstance(result, torch.Tensor) and getattr(claimed, "items", None):
        claimed = claimed.items[0]
    if isinstance(first, torch.Tensor):
        mirror.compare_saved(claimed, first, saved, verdict)
    return verdict, mirror.faults
