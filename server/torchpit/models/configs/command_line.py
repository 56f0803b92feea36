"""Ways to name a config on the command line, besides argparse."""

from __future__ import annotations

from pathlib import Path

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.assumptions import COMMAND_LINE
from torchpit.facts.heap import Value
from torchpit.facts.objects import Function
from torchpit.facts.values import NONE, Const, Unknown, setting
from torchpit.models.kit.conversions import as_text
from torchpit.models.kit.registry import function
from torchpit.models.kit.unseen import call_unseen
from torchpit.models.python.flags import words_after
from torchpit.source.files import is_config


@function("sys.argv.__getitem__")
def _argument(call: LiveCall) -> Value:
    configs, index = call.machine.configs, call.world.resolve(call.argument(0))
    for position, word in enumerate((str(configs.script), *configs.arguments)):
        if index == Const(position):
            return setting(f"sys.argv[{position}]", Const(word), source=COMMAND_LINE)
    return Unknown("a command-line argument")


@function("click.option")
def _option(call: LiveCall) -> Value:
    """A config's path becomes the parameter's default."""
    names = [text for value in call.args if (text := as_text(value))] or [""]
    name = min(names, key=lambda one: (one.startswith("-"), not one.startswith("--")))
    given = words_after(call.machine.configs.arguments, names)
    path = given[0] if given else as_text(call.kwargs.get("default", NONE))

    def decorate(decoration: LiveCall) -> Value:
        command = decoration.argument(0)
        if isinstance(command, Function) and path and is_config(Path(path)):
            if "callback" not in call.kwargs:
                command.defaults[name.lstrip("-").replace("-", "_")] = Const(path)
        return command

    return call.world.closures.native("option", decorate)


@function("click.command")
def _command(call: LiveCall) -> Value:
    def decorate(decoration: LiveCall) -> Value:
        command = decoration.argument(0)
        defaults = command.defaults.items() if isinstance(command, Function) else ()
        paths = {name: path for name, path in defaults if is_config(Path(as_text(path) or ""))}

        def run(inner: LiveCall) -> Value:
            whole = inner.with_args(**{k: setting(f"--{k}", path) for k, path in paths.items()})
            whole.has_unknown_args = True
            return inner.machine.invoke(command, whole)

        if not paths:
            return call_unseen(decoration, "command")
        return call.world.closures.native("command", run, holds=(command,))

    is_bare = isinstance(call.argument(0), Function)
    return decorate(call) if is_bare else call.world.closures.native("command", decorate)
