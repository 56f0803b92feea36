"""Ways to give each worker its own seed."""

from __future__ import annotations

from torchpit.query import Site, events, syntax, values
from torchpit.rulekit import Edit, Fix, Replace, spelling_of
from torchpit_rules.data import loaders

_TITLE = "Seed each worker from its own seed"


def _with_init(epoch: events.LoaderIterated, lines: list[str], *imports: Edit) -> list[Fix]:
    if not loaders.can_edit(epoch) or epoch.options.worker_init_fn != values.NONE:
        return []
    made = loaders.made_at(epoch)
    name = syntax.unused_name("seed_worker", made.file)
    info = spelling_of("torch.utils.data.get_worker_info", syntax.top_statement(made))
    code = "\n    ".join([f"def {name}(worker_id):", f"info = {info.code}()", *lines])
    edits = (loaders.define_above(made, code), loaders.set_option(epoch, "worker_init_fn", name))
    return [Fix(_TITLE, (*imports, *info.imports, *edits))]


def seeding_numpy(epoch: events.LoaderIterated) -> list[Fix]:
    seed = spelling_of("numpy.random.seed", syntax.top_statement(loaders.made_at(epoch)))
    return _with_init(epoch, [f"{seed.code}(info.seed % 2**32)"], *seed.imports)


def reseeding(
    epoch: events.LoaderIterated, generator: values.Instance, held: events.Held | None
) -> list[Fix]:
    made, loader = generator.made_by, loaders.made_at(epoch)
    if made is None:
        return []
    variable = syntax.assigned_to(made.site)
    if held is not None and held.option == "dataset" and held.path:
        target = ".".join(("info.dataset", *held.path))
    elif variable and variable.file is loader.file and not syntax.function_of(variable):
        target = variable.text
    else:
        return []
    if generator.cls.name != "Generator":
        return _with_init(epoch, [f"{target}.seed(info.seed % 2**32)"])
    if isinstance(generator.cls.find("manual_seed"), values.Native):
        return _with_init(epoch, [f"{target}.manual_seed(info.seed)"])
    fresh = spelling_of("numpy.random.default_rng", syntax.top_statement(loader))
    declared = [] if "." in target else [f"global {target}"]
    return _with_init(epoch, [*declared, f"{target} = {fresh.code}(info.seed)"], *fresh.imports)


def own_seed(call: Site, seed: events.GeneratorSeeded) -> list[Fix]:
    """`call` stands in `worker_init_fn`. It seeds, or calls a helper that does."""
    written = next((c.written for c in seed.call.stack() if c.site == call and c.written), ())
    arguments = [site for site, value in written if value == seed.seed]
    if len(arguments) != 1:
        return []
    initial = spelling_of("torch.initial_seed", call)
    return [Fix(_TITLE, (*initial.imports, Replace(arguments[0], f"{initial.code}() % 2**32")))]
