"""No row raises a Python exception, whatever it is given: people type half a call."""

import random
import traceback

from tests.support.mirror import Mirror
from tests.support.spellings import described, spellings_of
from torchpit.facts.conditions import Condition
from torchpit.facts.conditions import Test as Branch
from torchpit.facts.devices import CPU
from torchpit.facts.dims import unknown_integer, unknown_size
from torchpit.facts.dtypes import DType
from torchpit.facts.sequences import List, Many, Tuple, unknown_items
from torchpit.facts.shapes import OpenShape
from torchpit.facts.tensors import Array
from torchpit.facts.values import Const, Dict, Either, Unknown, integer
from torchpit.models.kit.arguments import parse_signature
from torchpit.models.kit.registry import registered_names
from torchpit.models.kit.results import new_leaf
from torchpit.models.kit.rows import ROWS

CALLS_OF_A_ROW = 25
CONSTANTS = [None, True, False, 0, 1, 2, -1, -3, 7, 1000, 0.5, float("inf"), float("nan"), "a"]


def odd_tensor(call, rng):
    def size():
        return rng.choice([0, 1, 2, 3, unknown_size()])

    dims = tuple(size() for _ in range(rng.randrange(5)))
    shape = rng.choice([dims, dims, OpenShape(dims[:2])])
    dtype = rng.choice([None, DType.float32, DType.float32, DType.int64, DType.bool])
    return new_leaf(call, shape, dtype, rng.choice([None, CPU]), rng.choice([None, False]))


def odd_value(call, rng, depth=0):
    def items():
        return tuple(odd_value(call, rng, depth + 1) for _ in range(rng.randrange(4)))

    makers = [
        *[lambda: Const(rng.choice(CONSTANTS))] * 5,
        lambda: odd_tensor(call, rng),
        lambda: integer(unknown_integer()),
        lambda: Unknown("anything", rng.choice([None, int, float, str])),
        lambda: Array(odd_tensor(call, rng)),
        lambda: List(unknown_items("anything")),
        lambda: Tuple(Const(rng.randint(-3, 3)) for _ in range(rng.randrange(4))),
        Dict,
    ]
    nested = [
        lambda: Tuple(items()),
        lambda: List([Many(items(), items(), unknown_size(minimum=0))]),
        lambda: List(odd_tensor(call, rng) for _ in range(rng.randrange(3))),
        lambda: Either(Branch(Condition()), odd_value(call, rng, 1), odd_value(call, rng, 1)),
    ]
    return rng.choice(makers if depth else makers + nested)()


def odd_arguments(call, rng, signature):
    args, kwargs = [], {}
    for parameter in parse_signature(signature):
        is_left_out = rng.random() < (0.03 if parameter.default is None else 0.6)
        if parameter.kind == "**" or is_left_out:
            continue
        is_tensor = parameter.mark in ("T", "I", "S") and rng.random() < 0.9
        value = odd_tensor(call, rng) if is_tensor else odd_value(call, rng)
        if parameter.default is None:
            args.append(value)
        else:
            kwargs[parameter.name] = value
    return args, kwargs


def test_no_row_raises():
    registered_names()
    raised = {}
    for row in ROWS:
        rng, call = random.Random(row.name), Mirror().call
        spellings = list(spellings_of(row))
        for _ in range(CALLS_OF_A_ROW):
            spelling = rng.choice(spellings)
            args, kwargs = odd_arguments(call, rng, row.signature)
            try:
                call.run(described(spelling), *args, **kwargs)
            except Exception as error:
                *_, last = traceback.extract_tb(error.__traceback__)
                raised[spelling] = f"{error!r} at {last.filename}:{last.lineno}"
    assert not raised, "\n".join(f"{name}: {error}" for name, error in raised.items())
