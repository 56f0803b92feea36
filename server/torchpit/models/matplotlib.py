"""matplotlib, which reads what it plots through NumPy."""

from __future__ import annotations

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.dims import unknown_size
from torchpit.facts.heap import Value
from torchpit.facts.objects import Class, Instance
from torchpit.facts.sequences import Many, Tuple
from torchpit.facts.values import External, Unknown
from torchpit.models.kit.registry import function, getter, method
from torchpit.models.numpy.converting import check_tensors_in

# One set of axes, or a grid of them.
_AXES = Class("Axes")
_PLOTS = ("plot", "scatter", "imshow", "matshow", "hist", "bar", "semilogy", "semilogx", "loglog")


def _plot(call: LiveCall) -> Value:
    for value in call.args:
        check_tensors_in(call, value)
    return Unknown("what a plot drew")


def _axes(call: LiveCall) -> Value:
    return Instance(_AXES, call.record)


function(" ".join(f"matplotlib.pyplot.{name}" for name in _PLOTS))(_plot)
function("matplotlib.pyplot.subplot matplotlib.pyplot.gca")(_axes)
function("matplotlib.pyplot.subplots")(lambda call: Tuple([Unknown("a figure"), _axes(call)]))
method(_AXES, " ".join(_PLOTS))(_plot)
method(_AXES, "__getitem__ ravel flatten twinx")(_axes)
getter(_AXES, "flat")(_axes)
method(_AXES, "__iter__")(
    lambda call: Tuple([Many((_axes(call),), (_axes(call),), unknown_size())])
)
method(_AXES, "__getattr__")(lambda _: External("matplotlib.axes.Axes.member"))
