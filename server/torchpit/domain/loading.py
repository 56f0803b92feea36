"""What a program does with data loaders and random generators."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from torchpit.domain.events import Event
from torchpit.domain.heap import Value
from torchpit.domain.objects import Instance


class LoaderOptions(NamedTuple):
    """The arguments of `DataLoader`, as they were passed or by default."""

    dataset: Value
    batch_size: Value
    shuffle: Value
    sampler: Value
    batch_sampler: Value
    num_workers: Value
    collate_fn: Value
    pin_memory: Value
    drop_last: Value
    worker_init_fn: Value
    multiprocessing_context: Value
    persistent_workers: Value


@dataclass(eq=False, repr=False)
class LoaderMade(Event):
    loader: Instance
    options: LoaderOptions


@dataclass(eq=False, repr=False)
class LoaderIterated(Event):
    """Comes once the first sample is read. What the dataset did has this call in its stack."""

    loader: Instance
    options: LoaderOptions
    sample: Value


@dataclass(eq=False, repr=False)
class SamplerEpochSet(Event):
    sampler: Instance


@dataclass(eq=False, repr=False)
class NumbersDrawn(Event):
    """NumPy draws random numbers."""

    generator: Instance | None  # None: the global one


@dataclass(eq=False, repr=False)
class GeneratorSeeded(Event):
    """A NumPy generator is made or seeded."""

    generator: Instance | None
    seed: Value
