from __future__ import annotations

from torchpit.query import Value, events, sizes, values
from torchpit.rulekit import Context, Note, Rule, Severity, note
from torchpit_rules.data import loaders
from torchpit_rules.data.worker_rng_duplicated import fixes, repeats

rule = Rule("worker-rng-duplicated", severity=Severity.WARNING)

_SEEDS_NUMPY_SINCE = (1, 9)


@rule.on(events.LoaderIterated)
def in_source(epoch: events.LoaderIterated, ctx: Context) -> None:
    if epoch.workers is None or not _is_in_sight(epoch, ctx):
        return
    setup = epoch.worker_setup
    seeds = loaders.inside(epoch.call, events.GeneratorSeeded, ctx)
    drawn = loaders.inside(epoch.call, events.NumbersDrawn, ctx)
    draws = [draw for draw in drawn if not loaders.is_under(draw.call, setup)]
    for (generator, library), draw in {(d.generator, d.library): d for d in draws[::-1]}.items():
        if generator is not None:
            # A generator that a worker makes or seeds may take the place of any other.
            if all(seed.generator is None for seed in seeds):
                _check_copied(epoch, generator, draw, ctx)
        elif own := [s for s in seeds if s.generator is None and s.library == library]:
            if all(loaders.is_under(seed.call, setup) for seed in own):
                _check_seed(epoch, own[-1], draw, ctx)
        elif library == "numpy" and ctx.torch_version < _SEEDS_NUMPY_SINCE:
            if not epoch.workers.are_spawned and (effect := repeats.effect(epoch, ctx)):
                message = f"before torch 1.9 workers copy the state of `np.random`, so {effect}"
                found = fixes.seeding_numpy(epoch)
                ctx.report(loaders.made_at(epoch), message, because=[_drawn(draw)], fixes=found)


def _is_in_sight(epoch: events.LoaderIterated, ctx: Context) -> bool:
    """Whether nothing unseen may reseed, and the dataset does not tell its workers apart."""
    setup, dataset = epoch.worker_setup, epoch.options.dataset
    for unseen in loaders.inside(epoch.call, events.Unseen, ctx):
        if unseen.is_hole or loaders.is_under(unseen.call, setup) or dataset in unseen.reached:
            return False
    asks = loaders.inside(epoch.call, events.WorkerInfoRead, ctx)
    return all(loaders.is_under(ask.call, setup) for ask in asks)


def _drawn(draw: events.NumbersDrawn) -> Note:
    return note(draw.site, "each worker draws here")


def _check_copied(
    epoch: events.LoaderIterated,
    generator: values.Instance,
    draw: events.NumbersDrawn,
    ctx: Context,
) -> None:
    held = next((held for held in epoch.generators if held.value is generator), None)
    is_made_anew = held is None and epoch.workers is not None and epoch.workers.are_spawned
    made, effect = generator.made_by, repeats.effect(epoch, ctx)
    if made is None or is_made_anew or effect is None:
        return
    name = f"`{draw.site.receiver.brief}`" if draw.library != "torch" and draw.site.receiver else ""
    ctx.report(
        made.site,
        f"each worker gets a copy of {name or 'this generator'}, so {effect}",
        because=[note(loaders.made_at(epoch), "this loader has worker processes"), _drawn(draw)],
        fixes=fixes.reseeding(epoch, generator, held),
    )


def _is_fixed(seed: Value) -> bool:
    if isinstance(seed, values.Integer):
        return isinstance(sizes.usually(seed.dim), int)
    return isinstance(seed, values.Const) and seed != values.NONE


def _check_seed(
    epoch: events.LoaderIterated,
    seed: events.GeneratorSeeded,
    draw: events.NumbersDrawn,
    ctx: Context,
) -> None:
    effect = repeats.effect(epoch, ctx) if _is_fixed(seed.seed) else None
    if effect is None and isinstance(seed.seed, values.Integer):
        others = [run.worker_setup for run in repeats.other_epochs(epoch, ctx)]
        later = [s for setup in others for s in loaders.inside(setup, events.GeneratorSeeded, ctx)]
        if {s.seed for s in later if s.site == seed.site} == {seed.seed}:
            effect = repeats.BY_EPOCH
    if effect is not None:
        written = [call for call in seed.call.stack() if loaders.is_under(call, epoch.worker_setup)]
        sites = [call.site for call in written if call.site != epoch.site]
        ctx.report(
            sites[-1] if sites else loaders.made_at(epoch),
            f"`worker_init_fn` replaces the seed that each worker gets, so {effect}",
            because=[_drawn(draw)],
            fixes=fixes.own_seed(sites[-1], seed) if sites else [],
        )
