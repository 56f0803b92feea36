"""One run through a loader: reads samples, screens them and collates them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.assumptions import SOME_SAMPLES, only_if
from torchpit.facts.devices import CPU, Device
from torchpit.facts.dims import exactly
from torchpit.facts.events.loading import LoaderIterated, LoaderOptions
from torchpit.facts.faults.data import SampleCannotBeCollated
from torchpit.facts.heap import Value
from torchpit.facts.objects import Function, Instance, Returned, is_instance
from torchpit.facts.sequences import List, Many, Tuple, exact, samples
from torchpit.facts.tensors import Array, Tensor
from torchpit.facts.values import NONE, Const, Dict, Integer, Unknown, is_number
from torchpit.models.kit.registry import lookup
from torchpit.models.torch.data import workers
from torchpit.models.torch.data.batching import Batching
from torchpit.models.torch.data.collation import Collation, possible_values
from torchpit.models.torch.data.datasets import ITERABLE_DATASET, SUBSET, any_index
from torchpit.models.torch.data.labels import fair_index
from torchpit.models.torch.data.samplers import DISTRIBUTED_SAMPLER
from torchpit.models.torch.data.screening import Refused, refused_parts, varies_by_sample
from torchpit.models.torch.ops.numpy_bridge import tensor_from

_MOST_CANDIDATES = 16


def is_unbatched(options: LoaderOptions) -> bool:
    return options.batch_size == NONE and options.batch_sampler == NONE


class _Reading(NamedTuple):
    candidates: list[Value]  # a sample is like one of these
    returns: list[Returned]  # those of `__getitem__`


class Epoch:
    def __init__(
        self, call: LiveCall, loader: Instance, options: LoaderOptions, batching: Batching
    ) -> None:
        self._call, self._world, self._loader = call, call.world, loader
        self._options = options
        self._size, self._count = batching
        self._is_first_batch = True

    def run(self, body: Callable[[Value], None]) -> None:
        count = exactly(self._count)
        passes = Tuple([NONE] if count == 1 else [Many((NONE,), (NONE,), count)])
        self._call.machine.for_each(passes, lambda _: body(self._batch()), self._call)

    def _batch(self) -> Value:
        began = len(self._world.events)
        reading = self._read()
        epoch = self._announce(reading) if self._is_first_batch else None
        batch = self._world.each_alternative(
            self._options.collate_fn, lambda collate: self._collated(reading, collate)
        )
        if epoch is not None:
            workers.screen_batch(self._world, epoch, batch, began)
        self._is_first_batch = False
        return batch

    def _announce(self, reading: _Reading) -> LoaderIterated:
        call, world, options = self._call, self._world, self._options
        sample = world.join.merge_all(reading.candidates[:1])
        epoch = LoaderIterated(call.record, self._loader, options, sample, tuple(reading.returns))
        epoch.workers = workers.workers_of(world, options)
        if epoch.workers is not None:
            epoch.generators = workers.generators_in(world, options)
            epoch.worker_setup = workers.set_up_worker(call, options)
        workers.screen_arguments(world, world.emit(epoch))
        return epoch

    def _read(self) -> _Reading:
        world, outer = self._world, self._world.returns
        returns = world.returns = []
        try:
            candidates = self._candidates(world.resolve(self._options.dataset))
        finally:
            world.returns = outer
        return _Reading(candidates, [r for r in returns if r.function.name == "__getitem__"])

    def _candidates(self, dataset: Value) -> list[Value]:
        call = self._call.with_args()  # so that the loader's call is in the dataset's stack
        if isinstance(dataset, (List, Tuple)) or is_instance(dataset, ITERABLE_DATASET):
            listed = list(dict.fromkeys(samples(call.machine.items(dataset, call))))
            if len(listed) > _MOST_CANDIDATES:
                return [self._world.join.merge_all(listed)]
            return listed or [Unknown("a sample")]
        takes_all = self._options.sampler == NONE and self._options.batch_sampler == NONE
        is_fair = takes_all or is_instance(self._options.sampler, DISTRIBUTED_SAMPLER)
        index = fair_index() if is_fair else any_index()
        if is_unbatched(self._options) and self._options.sampler != NONE:
            index = Unknown("what a sampler gives")
        return [call.machine.item(dataset, index, call)]

    def _collated(self, reading: _Reading, collate: Value) -> Value:
        call, options = self._call, self._options
        if is_unbatched(options):
            sample = self._one_sample(reading)
            return _converted(call, sample) if collate == NONE else call.run(collate, sample)
        if not is_number(options.batch_size) and NONE in (
            *possible_values(self._world, options.batch_size),
            getattr(options.batch_size, "default", None),
        ):
            return Unknown("a sample or a batch")
        if collate in (NONE, lookup("torch.utils.data.default_collate")):
            if self._is_first_batch:
                self._screen(reading)
            made = call.as_maker_of(self._loader)
            return Collation(made, self._size, self._presumed_device()).of(reading.candidates)
        first, later = self._one_sample(reading), self._one_sample(self._read())
        is_alone = exactly(self._size) == 1
        return call.run(
            collate, List([first if is_alone else Many((first,), (later,), self._size)])
        )

    def _one_sample(self, reading: _Reading) -> Value:
        return self._world.join.merge_all(reading.candidates)

    def _presumed_device(self) -> Device | None:
        """Data that is out of sight is on the CPU, unless the dataset shows signs of another."""
        dataset = self._world.single(self._options.dataset)
        while isinstance(dataset, Instance) and dataset.cls is SUBSET:
            dataset = self._world.single(dataset.get("dataset"))
        held = [v for _, v in dataset.attributes()] if isinstance(dataset, Instance) else [dataset]
        for value in (leaf for v in held for leaf in possible_values(self._world, v)):
            tensor = value.shadow if isinstance(value, Unknown) else value
            if isinstance(tensor, Tensor) and tensor.facts.device != CPU:
                if tensor is value or tensor.facts.origins.device is not None:
                    return None
        return CPU

    def _screen(self, reading: _Reading) -> None:
        found = self._refused(reading)
        refused = next((part for part in found if not part.tests), None)
        if found and refused is None and not isinstance(self._options.dataset, (List, Tuple)):
            again = self._refused(self._read())
            refused = next((a for a in found for b in again if varies_by_sample(a, b)), None)
        if refused is None:
            return
        returns = [
            returned
            for returned in reading.returns
            if any(part[:2] == refused[:2] for part in refused_parts(self._world, returned.value))
        ]
        self._world.emit(
            SampleCannotBeCollated(
                self._call.record,
                refused.value,
                refused.place,
                self._loader,
                self._getter(returns or reading.returns),
                tuple(dict.fromkeys(returned.site for returned in returns)),
                assumptions=only_if(refused.tests or reading.candidates[1:], SOME_SAMPLES),
            )
        )

    def _refused(self, reading: _Reading) -> list[Refused]:
        return [part for one in reading.candidates for part in refused_parts(self._world, one)]

    def _getter(self, returns: list[Returned]) -> Function | None:
        if returns:
            return returns[0].function
        dataset = self._options.dataset
        found = dataset.cls.find("__getitem__") if isinstance(dataset, Instance) else None
        return found if isinstance(found, Function) else None


def _converted(call: LiveCall, sample: Value, depth: int = 3) -> Value:
    """Without batching, arrays still become tensors and tuples lists."""
    sample = call.world.single(sample)
    if isinstance(sample, Array):
        return tensor_from(call, sample)
    if isinstance(sample, (List, Tuple)) and (parts := exact(sample.items)) is not None and depth:
        converted = [_converted(call, part, depth - 1) for part in parts]
        fields = sample.fields if isinstance(sample, Tuple) else ()
        return Tuple(converted, fields) if fields else List(converted)
    if isinstance(sample, Dict) and depth:
        entries = {key: _converted(call, v, depth - 1) for key, v in sample.entries().items()}
        return Dict(entries, is_open=sample.is_open)
    return sample if isinstance(sample, (Tensor, Const, Integer)) else Unknown("a sample")
