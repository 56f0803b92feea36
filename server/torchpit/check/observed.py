"""What the names in a file held, merged over every time that they ran."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from pathlib import Path

from torchpit.engine.joins import generalise_facts
from torchpit.facts.assumptions import in_words
from torchpit.facts.objects import Instance
from torchpit.facts.runs import Observation
from torchpit.facts.tensors import Facts
from torchpit.query.trace import Trace
from torchpit.query.wording import assumptions_of, show_shape
from torchpit.source.files import Site
from torchpit.source.syntax import function_of


def observations_in(traces: Iterable[Trace], path: Path) -> dict[Site, list[Observation]]:
    """What a script really passed takes the place of what was guessed for a function."""
    found: dict[Site, list[Observation]] = {}
    for trace in traces:
        for site, observations in trace.run.observations.by_site.items():
            if site.file.path == path:
                found.setdefault(site, []).extend(observations)
    return {
        site: [o for o in observations if o.entry.function is None] or observations
        for site, observations in found.items()
    }


def tensor_in(observations: Sequence[Observation]) -> Facts | None:
    """What held every time; None if it was not always known to be a tensor."""
    facts = [o.seen for o in observations if isinstance(o.seen, Facts)]
    if not facts or len(facts) < len(observations):
        return None
    return reduce(lambda a, b: generalise_facts(None, b, a), facts)


def instances_in(observations: Sequence[Observation]) -> list[Instance]:
    return list(dict.fromkeys(o.seen for o in observations if isinstance(o.seen, Instance)))


def conditions_at(traces: Sequence[Trace], site: Site, seen: Sequence[Facts]) -> list[str]:
    """What the shapes at a place rest on: defaults, and the scripts that call its function."""
    defaults = in_words(
        one for facts in seen for one in (*assumptions_of(facts.shape), *facts.node.assumed)
    )
    runs = [(t.run.file, one) for t in traces for one in t.run.observations.by_site.get(site, ())]
    scripts = {
        f"`{file.path.name}`"
        for file, one in runs
        if not one.entry.function and file is not site.file
    }
    always = tensor_in([one for _, one in runs if one.entry.function])
    known = {show_shape(facts.shape) for facts in seen}
    # What held for unknown arguments holds for any caller.
    is_general = function_of(site) is None or (always and known == {show_shape(always.shape)})
    callers = (
        f"as called from {' and '.join(sorted(scripts))}" if scripts and not is_general else ""
    )
    return [*filter(None, (defaults, callers))]
