"""estimate and certify: simulation studies of any kind."""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import jax
import numpy as np
import pandas as pd
from rich.console import Console

from calibrant import device as devices
from calibrant.api.options import several
from calibrant.api.public import verb
from calibrant.core.cells import Cells
from calibrant.core.certify import certify_cell
from calibrant.core.estimate import Mean, estimate_cell
from calibrant.core.functions import Params, SimulationStudy, name_of
from calibrant.core.measures import Loss, Measure
from calibrant.errors import InputError
from calibrant.grids import fingerprints
from calibrant.methods.batched import with_params
from calibrant.referee.assessment import Watcher
from calibrant.referee.power import require_whole
from calibrant.referee.settings import Settings
from calibrant.referee.studies import Certification, Estimates, gate_table, reason_for
from calibrant.referee.summary import versions
from calibrant.referee.verdict import Progress
from calibrant.report import simulated, terminal, writer
from calibrant.report.progress import progress_bar
from calibrant.runners.cluster import connect
from calibrant.runners.resolve import study_function
from calibrant.runners.workers.function import fingerprint
from calibrant.runners.workers.local import LocalWorkers

AnyFunction: TypeAlias = Callable[..., Any] | str
Sweep: TypeAlias = Mapping[str, Iterable[Any]] | Sequence[Mapping[str, Any]] | pd.DataFrame

_MOST_REPLICATES = 2**31
_CACHE = "replicates"


def _plain(value: Any) -> Any:
    """A number of NumPy's or JAX's as one of Python's."""
    scalar = isinstance(value, np.generic | np.ndarray | jax.Array) and not value.ndim
    return value.item() if scalar else value


def _cells(over: Sweep | None) -> list[dict[str, Any]]:
    if over is None or isinstance(over, Mapping):
        axes = {name: several(values) for name, values in (over or {}).items()}
        rows: Any = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    else:
        rows = over.to_dict("records") if isinstance(over, pd.DataFrame) else several(over)
    if not rows or not all(isinstance(r, Mapping) and r.keys() == rows[0].keys() for r in rows):
        raise InputError(
            "`over` takes a dict with a list of values for each parameter, or a table or a list "
            "of dicts with the same parameters in each row. None of them may be empty."
        )
    cells = [{name: _plain(value) for name, value in row.items()} for row in rows]
    for name in cells[0]:
        if name in (*Mean._fields, "error"):
            raise InputError(f"The results have a column '{name}'. Rename that parameter.")
        if {type(cell[name]) for cell in cells} == {int, float}:  # so they share one program
            cells = [{**cell, name: float(cell[name])} for cell in cells]
    return cells


@contextmanager
def _running(
    study: SimulationStudy,
    seed: int,
    device: str | None,
    workers: int | None,
    scheduler: str | None,
    out: Path | None,
    record: str,
    quiet: bool,
) -> Iterator[tuple[Cells, tuple[Path, object] | None, Watcher]]:
    """Choose the device, reserve the output folder, and show progress."""
    chosen, console = devices.choose(device), Console(stderr=True, quiet=quiet)
    saving = (out / _CACHE, (fingerprints.engine(), versions())) if out else None
    if workers is not None:
        require_whole("workers", workers, 1)
        if scheduler is not None:
            raise InputError("Give either --workers or --scheduler: a cluster has its own.")

    def note(text: str) -> None:
        console.print(terminal.text(text))

    local = LocalWorkers(workers, note)
    serving = (local if scheduler is None else connect(scheduler)).serving
    cells = Cells(study, seed, chosen, fingerprint, note, serving, scheduler is not None)
    with (
        closing(local),
        writer.continued(out, record),
        jax.default_device(chosen),
        progress_bar(console) as watcher,
    ):
        yield cells, saving, watcher


def _require_counts(seed: int, name: str, replicates: int, least: int) -> None:
    require_whole("seed", seed, 0)
    require_whole(name, replicates, least)
    if replicates > _MOST_REPLICATES:
        raise InputError(f"{name} can be at most {_MOST_REPLICATES:,}. Add runs with other seeds.")


@verb
def estimate(
    simulate: AnyFunction,
    methods: Mapping[str, AnyFunction] | Sequence[AnyFunction] | AnyFunction,
    measures: Sequence[Measure] | Measure,
    *,
    over: Sweep | None = None,
    params: Params | None = None,
    replicates: int = 10_000,
    seed: int = 0,
    device: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    out: str | PathLike[str] | None = None,
    quiet: bool = False,
) -> Estimates:
    """Run a simulation study: the mean of each measure, for each method, on shared draws.

    If JAX can trace all the functions, replicates are batched and reduced on the device. Otherwise
    they run on the host, where the simulator's first argument is a NumPy generator. A run that
    raises or gives NaN is left out of the means, and counted in the result's `failures`. A
    simulator or a method may be named as FILE.py:NAME or FILE.R:NAME.

    Args:
        simulate: `simulate(key, **parameters)` returns the pair `(data, truth)`.
        methods: By name, functions `method(data)`. Each may take `key` and any parameter too.
        measures: What to measure of each result: any number of `Measure` and `Loss`.
        over: The values to sweep, by parameter: every combination is a cell. Or the cells
            themselves, as a table or a list of dicts.
        params: Parameters that are the same in every cell.
        replicates: How many draws each cell gets.
        seed: With the simulator's parameters, it fixes every draw.
        workers: How many processes share a study on the host, which changes no result. By default
            one per core, once it has run for three seconds. With 1, it stays in this process.
        out: A folder for the tables and for the work so far. The same call resumes from it.

    >>> import calibrant, jax
    >>> def simulate(key, n):
    ...     return jax.random.normal(key, (n,)), 0.0
    >>> error = calibrant.Measure("squared error", lambda result, truth: (result - truth) ** 2)
    >>> found = calibrant.estimate(simulate, {"mean": jax.numpy.mean}, [error], over={"n": [10]})
    >>> found.table[["n", "method", "mean"]].round(1)
        n method  mean
    0  10   mean   0.1
    """
    start, folder = time.perf_counter(), None if out is None else Path(out)
    _require_counts(seed, "replicates", replicates, 2)
    seed, replicates = Settings(seed=int(seed)).seed, int(replicates)
    if isinstance(methods, Mapping):
        named = [(str(name), study_function(method)) for name, method in methods.items()]
    else:
        named = [(name_of(method), method) for method in map(study_function, several(methods))]
    simulator, sweep = study_function(simulate, simulates=True), _cells(over)
    study = SimulationStudy.of(simulator, named, several(measures))
    fixed = {name: _plain(value) for name, value in (params or {}).items()}
    for name in fixed.keys() & sweep[0].keys():
        raise InputError(f"'{name}' is in both `over` and `params`. Give it once.")
    study.require_fitting(fixed | sweep[0])
    rows, places, names = [], {}, [name for name, _ in named]
    terms = study, seed, device, workers, scheduler, folder, writer.ESTIMATE, quiet
    with _running(*terms) as (cells, saving, watcher):
        for before, swept in enumerate(sweep):

            def watch(done: int, earlier: int = before * replicates) -> None:
                total = len(sweep) * replicates
                watcher(Progress("estimate", "Simulating", earlier + done, total, ()))

            with cells.prepared(fixed | swept, "estimate") as cell:
                means = estimate_cell(cell, names, replicates, saving, watch)
            for mean in means:
                rows.append(swept | mean._asdict() | {"error": cell.errors.get(mean.method, "NaN")})
            places[cell.place] = True
        tables = _tables(pd.DataFrame(rows), list(sweep[0]))
        facts = " and ".join(places), versions(), time.perf_counter() - start
        result = Estimates(*tables, replicates, seed, *facts)
        if folder:
            simulated.write_study(result, folder)
    if len(result.failures):
        warnings.warn(
            f"Some runs failed or gave NaN, and the means leave them out:\n{result.failures}",
            stacklevel=3,
        )
    return result


def _tables(
    rows: pd.DataFrame, swept: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    paired, figures = rows["versus"].notna(), ["measure", "mean", "se", "low", "high"]
    own = rows[~paired].reset_index(drop=True)
    failed = own[own["failed"] > 0].reset_index(drop=True)
    return (
        own[[*swept, "method", *figures]],
        rows.loc[paired, [*swept, "method", "versus", *figures]].reset_index(drop=True),
        failed[[*swept, "method", "measure", "failed", "error"]],
    )


@verb
def certify(
    simulate: AnyFunction,
    method: AnyFunction,
    losses: Sequence[Loss] | Loss,
    *,
    params: Params | None = None,
    risk: float = 0.01,
    max_replicates: int | None = None,
    seed: int = 0,
    device: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    out: str | PathLike[str] | None = None,
    quiet: bool = False,
) -> Certification:
    """Decide whether `method` keeps each loss below its bound, with as few draws as that takes.

    A run that raises or gives NaN counts as a full loss, so it never helps a certificate.

    Args:
        simulate: `simulate(key, **params)` returns the pair `(data, truth)`, as for `estimate`.
        method: `method(data)` returns a result. It may take `key` and any parameter too.
        losses: One `Loss` or several. Each must pass.
        params: The values of the functions' parameters.
        risk: The most that the chance of a wrong CERTIFY may be, and that of a wrong REVISE.
        max_replicates: When to give up, with ESCALATE. By default, four times what a method at
            its nominal rate needs.
        seed: With the simulator's parameters, it fixes every draw.
        workers: How many processes share a study on the host, which changes no result. By default
            one per core, once it has run for three seconds. With 1, it stays in this process.
        out: A folder for the verdict and for the work so far. The same call resumes from it.

    >>> import calibrant, jax
    >>> def simulate(key):
    ...     return jax.random.normal(key), None
    >>> rejects = calibrant.Loss("rejects", lambda result, truth: result, nominal=0.05)
    >>> calibrant.certify(simulate, lambda z: abs(z) > 1.96, [rejects]).verdict
    'CERTIFY'
    """
    start, folder = time.perf_counter(), None if out is None else Path(out)
    _require_counts(seed, "max_replicates", 1 if max_replicates is None else max_replicates, 1)
    simulator, function = study_function(simulate, simulates=True), study_function(method)
    settings, name = Settings(risk=risk, seed=int(seed)), name_of(function)
    study = SimulationStudy.of(simulator, [(name, function)], several(losses))
    for each in (each for each in study.measures if not isinstance(each, Loss)):
        raise InputError(f"'{each.name}' has no bound to certify. Make it a Loss, or estimate it.")
    fixed = {name: _plain(value) for name, value in (params or {}).items()}
    study.require_fitting(fixed)
    terms = study, settings.seed, device, workers, scheduler, folder, writer.CERTIFY, quiet
    with _running(*terms) as (cells, saving, watcher), cells.prepared(fixed, "certify") as cell:

        def watch(done: int, expected: int) -> None:
            watcher(Progress(name, "Measuring error rates", done, expected, ()))

        judged = certify_cell(cell, risk, max_replicates, saving, watch)
        shown = {n: v if np.isscalar(v) else ... for n, v in fixed.items()}
        source = with_params(study.simulator.name, shown).replace("Ellipsis", "...")
        result = Certification(
            verdict=judged.verdict,
            reason=reason_for(judged, name, source, cell.errors.get(name)),
            table=gate_table(judged.gates),
            replicates=judged.failures.replicates,
            failed=round(judged.failures.evidence.total),
            risk=risk,
            seed=settings.seed,
            device=cell.place,
            versions=versions(),
            seconds=time.perf_counter() - start,
        )
        if folder:
            simulated.write_study(result, folder)
    return result
