"""Calls the tables and real torch with the same arguments, and compares what they give."""

import ast
from dataclasses import dataclass, field

import torch

from tests.support.analysis import MAIN, snapshot_of
from tests.support.reality import contradictions, real_facts
from torchpit.engine.live_calls import LiveCall
from torchpit.facts.devices import CPU
from torchpit.facts.dtypes import DType
from torchpit.facts.faults import Fault
from torchpit.facts.layouts import strided
from torchpit.facts.sequences import List, Tuple, exact
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import Const, Dict, External, Integer, Slice, Unknown
from torchpit.interpreter.budget import MAIN_STEPS, Budget
from torchpit.interpreter.imports import new_module
from torchpit.interpreter.machine import Interpreter
from torchpit.models.kit.registry import load_core
from torchpit.models.kit.results import new_leaf
from torchpit.source.files import Site

_SNAPSHOT = snapshot_of("call()")


@dataclass
class Verdict:
    wrong: list = field(default_factory=list)
    unknown: set = field(default_factory=set)


class Mirror:
    """One abstract world whose values copy real ones."""

    def __init__(self):
        load_core()
        file = _SNAPSHOT.read(MAIN)
        budget = Budget(lambda: False)
        budget.allow(MAIN_STEPS)
        machine = Interpreter(_SNAPSHOT, file, budget)
        node = next(node for node in ast.walk(file.tree) if isinstance(node, ast.Call))
        self.call = LiveCall(machine, Site(file, node), new_module("__main__", MAIN), None)
        self.twins = {}  # id of a real tensor -> (real, abstract)

    @property
    def faults(self):
        return [event for event in self.call.world.events if isinstance(event, Fault)]

    def value(self, real):
        if isinstance(real, torch.Tensor):
            if id(real) not in self.twins:
                self.twins[id(real)] = (real, self._tensor(real))
            return self.twins[id(real)][1]
        if isinstance(real, list | tuple):
            items = [self.value(item) for item in real]
            kind = "size" if isinstance(real, torch.Size) else "tuple"
            return List(items) if isinstance(real, list) else Tuple(items, kind=kind)
        if isinstance(real, dict):
            return Dict({Const(key): self.value(item) for key, item in real.items()})
        if isinstance(real, slice):
            return Slice(*map(self.value, (real.start, real.stop, real.step)))
        if isinstance(real, torch.dtype):
            dtype = DType.__members__.get(str(real).removeprefix("torch."))
            return Const(dtype) if dtype else Unknown("a rare dtype")
        if isinstance(real, torch.device):
            return Const(CPU)
        if isinstance(real, torch.memory_format | torch.layout):
            return External(str(real))
        is_plain = real is None or real is ... or type(real) in (bool, int, float, complex, str)
        return Const(real) if is_plain else Unknown("not mirrored")

    def _tensor(self, real):
        dtype = DType.__members__.get(str(real.dtype).removeprefix("torch."))
        layout = strided(tuple(real.shape), real.stride()) if real.layout == torch.strided else None
        return new_leaf(self.call, tuple(real.shape), dtype, CPU, real.requires_grad, layout)

    def writable_copy(self, real):
        """A clone in both worlds, which an in-place op may change."""
        clone = real.clone()
        self.twins[id(clone)] = (clone, self.call.run_method(self.value(real), "clone"))
        return clone

    def run(self, callee, args, kwargs):
        values = {name: self.value(real) for name, real in kwargs.items()}
        return self.call.run(callee, *map(self.value, args), **values)

    def compare(self, claimed, real, verdict):
        """Shape, dtype, requires_grad and contiguity, through tuples and lists of tensors."""
        claimed = self.call.world.resolve(claimed)
        if isinstance(real, torch.Tensor) and isinstance(claimed, Tensor):
            facts = claimed.facts
            verdict.wrong += contradictions(facts, real_facts(real)._replace(is_leaf=facts.is_leaf))
            known = {
                "shape": claimed.dims is not None and all(type(d) is int for d in claimed.dims),
                "dtype": facts.dtype is not None,
                "contiguity": facts.is_contiguous is not None,
            }
            verdict.unknown |= {name for name, is_known in known.items() if not is_known}
        elif isinstance(real, list | tuple) and isinstance(claimed, List | Tuple):
            parts = exact(claimed.items)
            if parts is None:
                verdict.unknown.add("length")
            elif len(parts) != len(real):
                verdict.wrong.append(f"{len(parts)} results are really {len(real)}")
            else:
                for pair in zip(parts, real, strict=True):
                    self.compare(*pair, verdict)
        elif isinstance(claimed, Unknown):
            verdict.unknown |= (
                {"result"} if isinstance(real, torch.Tensor | list | tuple) else set()
            )
        elif isinstance(claimed, Integer) and type(real) is int:
            verdict.unknown.add("value")
        elif isinstance(claimed, Const) and not isinstance(real, torch.Tensor):
            verdict.wrong += [] if claimed.value == real else [f"{claimed} is really {real}"]
        else:
            verdict.wrong.append(f"a {type(claimed).__name__} is really a {type(real).__name__}")

    def compare_saved(self, claimed, real, saved, verdict):
        """`saved` holds what autograd packed while torch computed the tensor `real`."""
        if not isinstance(claimed, Tensor) or not real.requires_grad or real.grad_fn is None:
            return
        nodes = list(self.call.world.graph.members(claimed.facts.node.must))
        holds = {node.holds_data for node in nodes}
        if True not in holds and None in holds:
            verdict.unknown.add("saved")
        elif (True in holds) != _is_freed_by_backward(real, saved):
            verdict.wrong.append(f"holding data is claimed to be {True in holds}")
        memory = {tensor.untyped_storage().data_ptr() for tensor in saved}
        kept = {entry.storage for node in nodes for entry in node.saved}
        for label, own, twin in [
            ("the output", real, claimed),
            *(("an input", own, twin) for own, twin in self.twins.values()),
        ]:
            if not own.numel() or own.layout != torch.strided:
                continue
            is_saved = own.untyped_storage().data_ptr() in memory
            if twin.facts.storage in kept and not is_saved:
                verdict.wrong.append(f"{label} of shape {list(own.shape)} is not really saved")
            elif is_saved and twin.facts.storage not in kept:
                verdict.unknown.add("saved")


def _is_freed_by_backward(output, saved):
    """Python numbers are saved without passing through the hooks, so ask autograd itself."""
    if saved:
        return True
    try:
        for _ in range(2):
            output.backward(torch.ones_like(output))
    except RuntimeError as error:
        return "second time" in str(error)
    return False


def run_saving(function, args, kwargs):
    """The result of a real call, and the tensors that autograd saved during it."""
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        return function(*args, **kwargs), saved
