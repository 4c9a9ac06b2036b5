"""What the trials of `benchmarks.speed` share. Each runs in a fresh process."""

import resource
import time
from collections.abc import Callable

import jax

from benchmarks.process import gibibytes
from calibrant import device

Figures = dict[str, float]
"""`ours`, `compiling` and `peak`; and under its name, each peer's figure in the same unit."""

_compiling: list[float] = []


def _note(event: str, seconds: float, **_: object) -> None:
    if event.endswith(("backend_compile_duration", "jaxpr_to_mlir_module_duration")):
        _compiling.append(seconds)


jax.monitoring.register_event_duration_secs_listener(_note)


def seconds(run: Callable[[], object], repeats: int = 1) -> float:
    """The best of some runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def ours(figure: float, part: str = "") -> Figures:
    """With the compiling and the peak of memory so far, so call it before any peer runs."""
    stats = device.current().memory_stats()
    resident = gibibytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    peak = stats["peak_bytes_in_use"] / 2**30 if stats else resident
    return {f"{part}ours": figure, f"{part}compiling": sum(_compiling), f"{part}peak": peak}
