"""bench."""

import time
from collections.abc import Mapping
from contextlib import ExitStack, chdir
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import jax
from rich.console import Console

from calibrant import device as devices
from calibrant.api.options import load_study
from calibrant.api.public import verb
from calibrant.grids.result import Bench, Drawn, tables
from calibrant.referee.summary import summarise, versions
from calibrant.report import bench_files, writer
from calibrant.report.progress import progress_bar
from calibrant.study import Study
from calibrant.study.options import WholeOptions

if TYPE_CHECKING:
    from calibrant.grids.run import Cluster

CELLS = "cells"


def _load(data: Any, samples: Any, options: dict[str, Any]) -> Study:
    return load_study(data, samples, cast(WholeOptions, options), WholeOptions)


@verb
def bench(
    grid: str | PathLike[str] | Mapping[str, Any],
    *,
    out: str | PathLike[str] | None = None,
    scheduler: "str | Cluster | None" = None,
    device: str | None = None,
    quiet: bool = False,
) -> Bench:
    """Measure each method of a grid in each scenario, over a fixed number of shared draws.

    Args:
        grid: A TOML file, or the same as a dict, in which data, methods, models, nulls and losses
            may be Python objects.
        out: A folder for the results. The cells that it holds already are not redone.

    >>> import calibrant
    >>> scenario = {"model": "log", "features": 400, "size": 6}
    >>> grid = {"replicates": 16, "methods": [{"method": "t"}], "scenarios": [scenario]}
    >>> calibrant.bench(grid).table[["method", "size", "replicates"]]
      method  size  replicates
    0      t     6          16
    """
    from calibrant.grids import schema  # late, as these import pydantic
    from calibrant.grids.run import Run

    start, folder = time.perf_counter(), None if out is None else Path(out).absolute()
    given = grid if isinstance(grid, Mapping) else Path(grid)
    origin, home = (str(given), given.parent) if isinstance(given, Path) else ("The grid", Path())
    read = schema.read(given, origin)
    if isinstance(scheduler, str):
        from calibrant.runners.cluster import connect

        scheduler = connect(scheduler)
    here = devices.choose("cpu" if scheduler else device)
    with jax.default_device(here), ExitStack() as stack:
        watcher = stack.enter_context(progress_bar(Console(stderr=True, quiet=quiet)))
        with chdir(home):
            run = Run(read, origin, _load, here)
        stack.enter_context(writer.continued(folder, writer.BENCH))
        cells = run.measure(folder and folder / CELLS, device, scheduler, watcher)
        result = Bench(
            *tables(cells, read.claim, [loss.name for loss in run.losses]),
            claim=read.claim,
            correction=run.settings.listing,
            replicates=read.replicates,
            seed=read.seed,
            methods=run.identities,
            scenarios=tuple(
                Drawn(each.scenario, each.size, summarise(each.family.study), each.words)
                for each in run.worlds
            ),
            skipped=tuple(run.skipped),
            failures={cell.label.method: cell.error for cell in reversed(cells) if cell.error},
            reused=sum(cell.reused == read.replicates for cell in cells),
            device="a Dask cluster" if scheduler else devices.describe(here),
            versions=versions(),
            seconds=time.perf_counter() - start,
        )
        if folder:
            bench_files.write(result, folder)
    return result
