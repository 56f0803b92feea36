"""scikit-learn's scalers, encoders, splits and metrics. They all read their input through NumPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from torchpit.engine.escapes import STATE
from torchpit.engine.live_calls import LiveCall
from torchpit.facts.dims import Dim, unknown_size
from torchpit.facts.dtypes import Category, DType
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Class, Instance
from torchpit.facts.sequences import List, Many, Tuple
from torchpit.facts.shapes import Dims, unknown_dims
from torchpit.facts.tensors import Array, Tensor
from torchpit.facts.values import FALSE, NONE, TRUE, Unknown
from torchpit.models.kit.arguments import Arguments
from torchpit.models.kit.conversions import as_elements
from torchpit.models.kit.registry import function, library_class, method
from torchpit.models.kit.unseen import call_unseen, opaque_result
from torchpit.models.numpy.converting import as_array, check_tensors_in, new_array, numpy_op
from torchpit.models.numpy.dtypes import as_numpy_dtype
from torchpit.models.pandas.tables import array_of, new_table, table_of
from torchpit.models.torch.data.datasets import any_index

# It gets the estimator's options, and its input if that is known to be an array.
Transform: TypeAlias = Callable[[LiveCall, dict[str, Value], Array | None], Value | None]

_METRICS = (
    "accuracy_score balanced_accuracy_score f1_score precision_score recall_score roc_auc_score "
    "roc_curve confusion_matrix classification_report mean_squared_error mean_absolute_error "
    "r2_score"
)
_IS_CONFIGURED = "<scikit-learn is configured>"  # it may give tables, or keep tensors
_SPARSE = Class("csr_matrix", has_unknown_base=True)


@function(" ".join(f"sklearn.metrics.{name}" for name in _METRICS.split()))
def _metric(call: LiveCall) -> Value:
    for value in call.args[:2]:
        check_tensors_in(call, value)
    return Unknown("a metric")


@function("sklearn.set_config sklearn.config_context")
def _configure(call: LiveCall) -> Value:
    call.world.heap.write(call.world.modes, _IS_CONFIGURED, TRUE)
    return opaque_result(call, "a configuration")


def _options_of(call: LiveCall) -> dict[str, Value] | None:
    """None once it may have been changed, as by `set_output`."""
    estimator = call.args[0]
    if call.world.modes.slots.get(_IS_CONFIGURED, ABSENT) is not ABSENT or len(call.args) < 2:
        return None
    if not isinstance(estimator, Instance) or call.world.resolve(estimator.get(STATE)) != TRUE:
        return None
    return dict(estimator.made_by.kwargs) if estimator.made_by else None


def _initialise(call: LiveCall) -> Value:
    estimator = call.args[0]
    if isinstance(estimator, Instance) and estimator.cls.site is None and not call.has_unknown_args:
        call.world.heap.write(estimator, STATE, TRUE)
    return NONE


def _fit(call: LiveCall) -> Value:
    if _options_of(call) is not None:
        check_tensors_in(call, call.args[1])
    return call.args[0]


def _input(call: LiveCall) -> Array | None:
    if (table := table_of(call, call.args[1])) is not None:
        return array_of(call, table)
    data = call.world.single(call.args[1])
    if not isinstance(data, (Array, Tensor, List, Tuple)):
        return None
    array = as_array(call, data)
    # Only arrays and tables keep a narrow dtype.
    return array if isinstance(data, Array) else new_array(call, array.tensor.shape, None)


def _estimators(names: str, transform: Transform, *, is_reversible: bool = False) -> None:
    def apply(call: LiveCall) -> Value:
        options = _options_of(call)
        result = None if options is None else transform(call, options, _input(call))
        return result or opaque_result(call, "what an estimator gives")

    for name in names.split():
        cls = library_class(f"sklearn.preprocessing.{name}")
        cls.has_unknown_base = True
        method(cls, "__init__")(_initialise)
        method(cls, "fit partial_fit")(_fit)
        method(cls, f"transform fit_transform {'inverse_transform' * is_reversible}")(apply)


def _matrix(data: Array | None) -> Dims:
    dims = data and data.tensor.dims
    return dims if dims and len(dims) == 2 else unknown_dims(2)


def _scaled(call: LiveCall, options: dict[str, Value], data: Array | None) -> Value | None:
    if data is None:
        # Without centring, a sparse matrix stays sparse.
        is_dense = not {"with_mean", "with_centering"} & options.keys()
        return new_array(call, _matrix(None), None, None) if is_dense else None
    own = data.tensor.facts.dtype
    is_integer = own is not None and own.category < Category.FLOAT
    dtype = DType.float64 if is_integer or data.is_wide else None if own is DType.float16 else own
    is_flat = len(data.tensor.dims or ()) == 1  # which releases before 1.0 could invert
    return new_array(call, None if is_flat else _matrix(data), dtype, None, [data])


def _labels(call: LiveCall, _: dict[str, Value], data: Array | None) -> Value:
    dims = data and data.tensor.dims
    return new_array(call, dims[:1] if dims else unknown_dims(1), DType.int64)


def _asked_dtype(call: LiveCall, options: dict[str, Value]) -> DType | None:
    return as_numpy_dtype(call.world, options.get("dtype", NONE), DType.float64)


def _ordinals(call: LiveCall, options: dict[str, Value], data: Array | None) -> Value:
    return new_array(call, _matrix(data), _asked_dtype(call, options), None)


def _one_hot(call: LiveCall, options: dict[str, Value], data: Array | None) -> Value | None:
    dense = new_array(call, (_matrix(data)[0], unknown_size()), _asked_dtype(call, options), None)
    is_sparse = call.world.resolve(options.get("sparse_output") or options.get("sparse", TRUE))
    if is_sparse != TRUE:
        return dense if is_sparse == FALSE else None
    sparse = Instance(_SPARSE, call.record)
    sparse.slots[STATE] = dense
    return sparse


@method(_SPARSE, "toarray")
def _to_array(call: LiveCall) -> Value:
    sparse = call.args[0]
    return sparse.get(STATE) if isinstance(sparse, Instance) else call_unseen(call, "toarray")


_estimators("StandardScaler MinMaxScaler RobustScaler", _scaled, is_reversible=True)
_estimators("LabelEncoder", _labels)
_estimators("OrdinalEncoder", _ordinals)
_estimators("OneHotEncoder", _one_hot)


@numpy_op("sklearn.model_selection.train_test_split", "*arrays, **options")
def _split(a: Arguments) -> Value:
    sizes = unknown_dims(2)

    def part(whole: Value, size: Dim) -> Value:
        if (table := table_of(a.call, whole)) is not None:
            return new_table(a.call, table if table.rank == 2 else table._replace(width=None))
        whole = a.world.single(whole)
        if isinstance(whole, Tensor):
            picks = List([Many((any_index(),), (any_index(),), size)])
            return a.call.machine.item(whole, picks, a.call)
        if not isinstance(whole, Array):
            return Unknown("a part of the data")
        dims, dtype = whole.tensor.dims, whole.tensor.facts.dtype
        return new_array(a.call, dims and (size, *dims[1:]), dtype, None, [whole])

    return List(part(v, size) for v in as_elements(a.world, a["arrays"]) or () for size in sizes)


def _folds(call: LiveCall) -> Value:
    def fold() -> Value:
        return Tuple(new_array(call, unknown_dims(1), DType.int64, None) for _ in range(2))

    return List([Many((fold(),), (fold(),), unknown_size())])


for _name in ("KFold", "StratifiedKFold", "GroupKFold", "ShuffleSplit", "TimeSeriesSplit"):
    _splitter = library_class(f"sklearn.model_selection.{_name}")
    _splitter.has_unknown_base = True
    method(_splitter, "__init__")(lambda _: NONE)
    method(_splitter, "split")(_folds)
