"""The deprecated and removed names of torch and functorch."""

from __future__ import annotations

from torchpit_rules.installation.deprecated_api.rows import Name, each, moved

_INITIALISERS = (
    "uniform normal constant eye dirac xavier_uniform xavier_normal kaiming_uniform"
    " kaiming_normal orthogonal sparse"
)
_TENSOR_TYPES = ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Byte", "Bool")
_SCALER = "init_scale growth_factor backoff_factor growth_interval enabled"


def _with_device(new: str, device: str, since: tuple[int, int], signature: str = "") -> Name:
    template = f'{new}("{device}", {{*}})'
    advice = f'use `{new}("{device}")`'
    return Name(since, advice, calls_only=True, signature=signature, rewrites={"*": template})


def _autocast(device: str, dtype: str) -> Name:
    """The old class has a dtype of its own. The new one takes that of the block around it."""
    start = f'torch.amp.autocast("{device}", dtype='
    rewrites = {"dtype *": f"{start}{{dtype}}, {{*}})", "*": f"{start}torch.{dtype}, {{*}})"}
    row = _with_device("torch.amp.autocast", device, (2, 4), "enabled dtype cache_enabled")
    return row._replace(rewrites=rewrites)


def _setter(new: str, device: str) -> Name:
    template = f'{new}("{device}", {{value}})'
    return Name((2, 4), f"use `{new}`", signature="value", rewrites={"value": template})


def _decorator(name: str) -> Name:
    code = f'torch.amp.{name}(device_type="cuda"'
    applied = f'torch.amp.{name}({{function}}, device_type="cuda", {{*}})'
    rewrites = {"function *": applied, "*": f"{code}, {{*}})", "@": f"{code})"}
    return Name((2, 4), f"use `{code})`", signature="function", rewrites=rewrites)


def _interpolation(options: str) -> Name:
    return Name(
        (1, 0),
        f"use `interpolate` with `{options}`",
        signature="input size scale_factor",
        rewrites={"input *": f"torch.nn.functional.interpolate({{input}}, {{*}}, {options})"},
    )


def _query(new: str) -> Name:
    return Name((2, 1), f"use `{new}()`", rewrites={"@": f"{new}()"})


_AMP = {
    "torch.cuda.amp.autocast": _autocast("cuda", "float16"),
    "torch.cpu.amp.autocast": _autocast("cpu", "bfloat16"),
    "torch.cuda.amp.GradScaler": _with_device("torch.amp.GradScaler", "cuda", (2, 4), _SCALER),
    "torch.cpu.amp.GradScaler": _with_device("torch.amp.GradScaler", "cpu", (2, 4), _SCALER),
    "torch.cuda.amp.custom_fwd": _decorator("custom_fwd"),
    "torch.cuda.amp.custom_bwd": _decorator("custom_bwd"),
    "torch.get_autocast_gpu_dtype": _with_device("torch.get_autocast_dtype", "cuda", (2, 4)),
    "torch.get_autocast_cpu_dtype": _with_device("torch.get_autocast_dtype", "cpu", (2, 4)),
    "torch.is_autocast_cpu_enabled": _with_device("torch.is_autocast_enabled", "cpu", (2, 4)),
    "torch.set_autocast_gpu_dtype": _setter("torch.set_autocast_dtype", "cuda"),
    "torch.set_autocast_cpu_dtype": _setter("torch.set_autocast_dtype", "cpu"),
    "torch.set_autocast_cpu_enabled": _setter("torch.set_autocast_enabled", "cpu"),
}

_TENSORS = {
    "torch.set_default_tensor_type": Name(
        (2, 1), "use `torch.set_default_dtype` and `torch.set_default_device`"
    ),
    "torch.range": Name(
        (1, 0),
        "use `torch.arange`, which leaves out the end and keeps integers",
        signature="start end",
        rewrites={
            "start=# end=#": "torch.arange({start}, {end} + 1, dtype=torch.get_default_dtype())"
        },
    ),
    "torch.meshgrid": Name(
        (1, 10),
        'pass `indexing="ij"` for what it does now',
        unless="indexing",
        signature="a b c",
        rewrites={
            "a": 'torch.meshgrid({a}, indexing="ij")',
            "a b": 'torch.meshgrid({a}, {b}, indexing="ij")',
            "a b c": 'torch.meshgrid({a}, {b}, {c}, indexing="ij")',
        },
    ),
    "torch.Tensor.resize": Name((1, 0), "use `reshape`"),
    "torch.Tensor.resize_as": Name((1, 0), "use `reshape_as`"),
    "torch.Tensor.storage": Name((2, 0), "use `untyped_storage()`, which counts in bytes"),
    "torch.Tensor.volatile": Name((1, 0), "it has no effect; use `torch.no_grad()`"),
    **each(
        " ".join(f"torch.cuda.{kind}Tensor" for kind in _TENSOR_TYPES),
        Name((2, 1), 'use a factory with `dtype=` and `device="cuda"`', calls_only=True),
    ),
    **each(
        "torch.sparse.FloatTensor torch.sparse.DoubleTensor torch.sparse.LongTensor",
        Name((2, 1), "use `torch.sparse_coo_tensor`", calls_only=True),
    ),
    "torch.has_cuda": _query("torch.backends.cuda.is_built"),
    "torch.has_mps": _query("torch.backends.mps.is_built"),
    "torch.has_cudnn": _query("torch.backends.cudnn.is_available"),
    "torch.has_mkldnn": _query("torch.backends.mkldnn.is_available"),
    "torch.testing.assert_allclose": Name(
        (1, 12), "use `torch.testing.assert_close`, whose default tolerances are tighter"
    ),
    "torch.set_deterministic": Name(
        (1, 8), new="torch.use_deterministic_algorithms", removed=(1, 11)
    ),
}

_LAYERS = {
    **moved(_INITIALISERS, "torch.nn.init.{}", "torch.nn.init.{}_", (1, 0)),
    "torch.nn.utils.clip_grad_norm": Name((1, 0), new="torch.nn.utils.clip_grad_norm_"),
    "torch.nn.functional.upsample": Name((1, 0), new="torch.nn.functional.interpolate"),
    "torch.nn.functional.upsample_nearest": _interpolation('mode="nearest"'),
    "torch.nn.functional.upsample_bilinear": _interpolation('mode="bilinear", align_corners=True'),
    "torch.nn.NLLLoss2d": Name((1, 0), new="torch.nn.NLLLoss"),
    "torch.nn.Container": Name((1, 0), "use `nn.Module`"),
    "torch.nn.utils.weight_norm": Name(
        (2, 1), "use `torch.nn.utils.parametrizations.weight_norm`, which renames the parameters"
    ),
    "torch.nn.utils.stateless.functional_call": Name((2, 0), new="torch.func.functional_call"),
    "torch.nn.Module.register_backward_hook": Name(
        (1, 8), "use `register_full_backward_hook`, as this one can miss gradients"
    ),
    "torch.nn.parallel.DistributedDataParallelCPU": Name((1, 2), "use `DistributedDataParallel`"),
    "torch.backends.cuda.sdp_kernel": Name((2, 3), "use `torch.nn.attention.sdpa_kernel`"),
}

_TOOLS = {
    **moved("memory max_memory", "torch.cuda.{}_cached", "torch.cuda.{}_reserved", (1, 4)),
    **each(
        "torch.cuda.reset_max_memory_allocated torch.cuda.reset_max_memory_cached",
        Name((1, 4), new="torch.cuda.reset_peak_memory_stats"),
    ),
    **moved(
        "vmap grad grad_and_value vjp jvp jacrev jacfwd hessian functionalize",
        "functorch.{}",
        "torch.func.{}",
        (2, 0),
    ),
    **each(
        "functorch.make_functional functorch.make_functional_with_buffers",
        Name((2, 0), "use `torch.func.functional_call`"),
    ),
    "functorch.combine_state_for_ensemble": Name((2, 0), "use `torch.func.stack_module_state`"),
    **each(
        "torch.jit.script torch.jit.script_method torch.jit.trace torch.jit.trace_module"
        " torch.jit.freeze torch.jit.optimize_for_inference torch.jit.fork torch.jit.wait"
        " torch.jit.interface torch.jit.set_fusion_strategy torch.jit.save torch.jit.load",
        Name((2, 13), "`torch.compile` and `torch.export` replace TorchScript"),
    ),
    **each(
        " ".join(
            f"torch.{home}quantization.{name}"
            for home in ("", "ao.")
            for name in ("quantize", "quantize_dynamic", "prepare", "prepare_qat", "convert")
        ),
        Name((2, 8), "quantization has moved to the `torchao` package"),
    ),
    "torch.library.impl_abstract": Name((2, 4), "use `torch.library.register_fake`"),
    "torch.autograd.profiler_legacy.profile": Name((2, 4), "use `torch.profiler.profile`"),
    "torch.onnx.dynamo_export": Name(
        (2, 7), "use `torch.onnx.export(…, dynamo=True)`", removed=(2, 9)
    ),
    "torch.utils.data.graph_settings.apply_shuffle_seed": Name(
        (1, 13), new="torch.utils.data.graph_settings.apply_random_seed"
    ),
    "torch.distributed.reduce_op": Name((1, 0), new="torch.distributed.ReduceOp"),
    "torch.distributed.all_gather_into_tensor": Name((2, 13), "use `all_gather_single`"),
    "torch.distributed.reduce_scatter_tensor": Name((2, 13), "use `reduce_scatter_single`"),
    "torch.distributed._all_gather_base": Name((2, 13), "use `all_gather_single`"),
    "torch.distributed._reduce_scatter_base": Name((2, 13), "use `reduce_scatter_single`"),
    **each(
        " ".join(
            f"torch.distributed.{name}_multigpu"
            for name in ("broadcast", "all_reduce", "reduce", "all_gather", "reduce_scatter")
        ),
        Name((1, 13), "run one process for each GPU, with the plain collective", removed=(2, 3)),
    ),
}

_PRIVATE = {
    **moved(
        "default_collate default_convert",
        "torch.utils.data._utils.collate.{}",
        "torch.utils.data.{}",
        (1, 11),
    ),
    "torch.utils._pytree._register_pytree_node": Name((2, 2), "use `register_pytree_node`"),
    "torch._six": Name((1, 9), "use the standard library's names", removed=(2, 0)),
    "torch._six.inf": Name((1, 9), new="math.inf", removed=(2, 0)),
    "torch._six.nan": Name((1, 9), new="math.nan", removed=(2, 0)),
    "torch._six.container_abcs": Name((1, 9), new="collections.abc", removed=(1, 9)),
    "torch._six.string_classes": Name((1, 9), "use `(str, bytes)`", removed=(2, 0)),
    "torch._six.int_classes": Name((1, 9), "use `int`", removed=(1, 9)),
    "torch._utils._accumulate": Name((2, 3), new="itertools.accumulate", removed=(2, 3)),
    "torch._export.capture_pre_autograd_graph": Name(
        (2, 5), "use `torch.export.export`", removed=(2, 7)
    ),
    "torch.autograd.gradcheck.zero_gradients": Name((1, 9), "set `.grad = None`", removed=(1, 9)),
    "torch.utils.data.dataloader._DataLoaderIter": Name(
        (1, 2), "use `iter(loader)`", removed=(1, 3)
    ),
    "torch.utils.serialization.load_lua": Name(
        (1, 0), "convert the Lua file with torch 0.4", removed=(1, 0)
    ),
    "torch.utils.ffi": Name((1, 0), "use `torch.utils.cpp_extension`", removed=(1, 0)),
    "torch.legacy": Name((1, 0), "use `torch.nn` and `torch.optim`", removed=(1, 0)),
}

NAMES = {**_AMP, **_TENSORS, **_LAYERS, **_TOOLS, **_PRIVATE}
