"""The device: choosing it, describing it, and fitting work to it."""

import os
import re
import shutil
import weakref
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar

import jax
import psutil
from jax import lax
from jax.experimental.compilation_cache import compilation_cache
from platformdirs import user_cache_dir

from calibrant.compile_cache import repair
from calibrant.errors import InputError

T = TypeVar("T")

CUDA_HINT = (
    "An NVIDIA GPU is present but JAX cannot use it. Install the cuda extra: "
    "pip install '.[cuda]' in Calibrant's folder."
)


def _keep_compiled_programs() -> None:
    """Compiling is most of a small check. JAX's own settings for its cache take precedence."""
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", user_cache_dir("calibrant"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
        compilation_cache.reset_cache()
    repair(jax.config.jax_compilation_cache_dir)  # type: ignore[attr-defined]


def choose(kind: str | None = None) -> Any:
    """The first device of a kind (cpu, gpu or tpu), or the best that JAX has."""
    _keep_compiled_programs()
    # JAX would take three quarters of a GPU at its first use, and leave scripts and workers none.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    try:
        return jax.devices(kind)[0]
    except RuntimeError as error:
        extra = "cuda" if kind == "gpu" else kind
        raise InputError(
            f"JAX finds no {kind} here. If there is one, install the {extra} extra: "
            f"pip install '.[{extra}]' in Calibrant's folder."
        ) from error


def alike(device: Any) -> list[Any]:
    """`device`, and then this process's other devices of the same model. They share the work."""
    local = jax.local_devices(backend=device.platform)
    return [device, *(d for d in local if d != device and d.device_kind == device.device_kind)]


def current() -> Any:
    """Where new work goes. JAX traces a function anew when this changes."""
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return chosen if hasattr(chosen, "platform") else jax.local_devices(backend=chosen)[0]


def on_cpu() -> bool:
    return bool(current().platform == "cpu")


def cores() -> int:
    """How many CPU cores this process may use."""
    process = psutil.Process()
    allowed = process.cpu_affinity() if hasattr(process, "cpu_affinity") else None
    return len(allowed) if allowed else int(psutil.cpu_count() or 1)


def describe(device: Any) -> str:
    detail = f"{cores()} cores" if device.platform == "cpu" else device.device_kind
    count = len(alike(device))
    return f"{device.platform} ({detail}{f', {count} devices' if count > 1 else ''})"


def unused_gpu() -> bool:
    return jax.default_backend() == "cpu" and shutil.which("nvidia-smi") is not None


def memory(device: Any) -> int:
    """Bytes that the engine can count on."""
    stats = device.memory_stats()
    return int(stats["bytes_limit"] if stats else psutil.virtual_memory().total // 2)


def exhausted(error: Exception) -> bool:
    """Whether memory ran out. JAX has no class of error for that."""
    said = re.search("RESOURCE_EXHAUSTED|Out of memory", str(error))
    return isinstance(error, MemoryError) or (
        isinstance(error, jax.errors.JaxRuntimeError | ValueError) and said is not None
    )


def halved(batch: int, error: Exception) -> int:
    """The batch to try after `error`, which is raised again unless memory ran out."""
    if not exhausted(error):
        raise error
    if batch == 1:
        raise InputError(
            "One replicate of this study does not fit in the device's free memory. Use a device "
            "with more (a CPU has the machine's: --device cpu), or fewer samples with --where."
        ) from error
    return batch // 2


_COPIES: dict[tuple[int, Any], jax.Array] = {}


def resident(tree: T) -> T:
    """`tree` on the current device. An array is copied there once, and kept while it lives."""
    device = current()

    def placed(leaf: Any) -> Any:
        if not isinstance(leaf, jax.Array) or device in leaf.devices():
            return leaf
        if (key := (id(leaf), device)) not in _COPIES:
            _COPIES[key] = jax.device_put(leaf, device)
            weakref.finalize(leaf, _COPIES.pop, key, None)
        return _COPIES[key]

    found: T = jax.tree.map(placed, tree)
    return found


_UNTUNED = {
    "xla_gpu_autotune_level": 0,
    "xla_gpu_enable_triton_gemm": False,
    "xla_disable_hlo_passes": "triton-softmax-rewriter",
}
"""Trying out a GPU's kernels takes longer than a check, and untried Triton kernels are slow."""

_BATCH_OPTIONS: dict[str, dict[str, Any]] = {
    # The stream gives each core a batch of its own. If XLA also split each loop among the cores,
    # the pieces would be too small to pay, and often too uneven to vectorise.
    "cpu": {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"},
    "gpu": _UNTUNED,
    "other": {},
}


def batch_program(*static: int) -> Callable[[Callable[..., T]], Any]:
    """Compile a stage of the stream, with these arguments static and the others `resident`."""

    def program(function: Callable[..., T]) -> Callable[..., T]:
        compiled: dict[str, Callable[..., T]] = {
            platform: jax.jit(function, static_argnums=static, compiler_options=options)
            for platform, options in _BATCH_OPTIONS.items()
        }

        @wraps(function)
        def run(*arguments: Any) -> T:
            placed = (each if at in static else resident(each) for at, each in enumerate(arguments))
            return compiled.get(current().platform, compiled["other"])(*placed)

        return run

    return program


@cache
def _unoptimised(function: Callable[..., T], static: tuple[int, ...]) -> Callable[..., T]:
    older = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
    options = {"xla_backend_optimization_level": 0, **older}
    return jax.jit(function, static_argnums=static, compiler_options=options)


def for_one_use(
    function: Callable[..., T], static: tuple[int, ...], y: jax.Array, columns: int = 0
) -> Callable[..., T]:
    """Compile a function that runs once on `y`. If that is small, optimising would not pay.

    `columns` is the width of the system that it solves for each feature, if any.
    """
    if y.size + y.shape[-1] * columns**2 <= 2**21 and on_cpu():
        return _unoptimised(function, static)
    options = _UNTUNED if current().platform == "gpu" else None
    return jax.jit(function, static_argnums=static, compiler_options=options)


def over_rows(one: Callable[[Any], T], batch: Any) -> T:
    """Map over the leading axis: in turn on a CPU, to stay in cache, and else all at once."""
    result: T = lax.map(one, batch) if on_cpu() else jax.vmap(one)(batch)
    return result
