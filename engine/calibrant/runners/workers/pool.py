"""Runs batches of draws on a set of workers."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import jax
import numpy as np

from calibrant.errors import InputError
from calibrant.methods.protocol import Batch, Draws, Result
from calibrant.methods.table import TableError, Tables
from calibrant.runners.workers.crew import Crew
from calibrant.runners.workers.project import mirrored
from calibrant.runners.workers.task import Draw, Task
from calibrant.runners.workers.worker import RunError

FIRST_SECONDS = 3600
LATER_FACTOR = 10
LATER_SECONDS = 60


def _changed_at(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


def seeded(draws: Draws) -> Iterator[tuple[Draw, int]]:
    """Each draw of a batch, with the seed of the run on it."""
    xs = np.asarray(draws.x)
    ys = draws.y if draws.y is None or isinstance(draws.y, tuple) else np.asarray(draws.y)
    for index, key in enumerate(np.asarray(jax.random.key_data(draws.key))):
        seed = int(np.random.SeedSequence(key).generate_state(1)[0] >> 1)
        yield Draw(xs[index], None if ys is None else ys[index]), seed


class Pool:
    """Without a `timeout`, the first run that succeeds sets the time limit for the rest."""

    def __init__(self, tables: Tables, task: Task, crew: Crew, timeout: float | None):
        self._tables, self._task, self._crew, self._timeout = tables, task, crew, timeout

    @property
    def workers(self) -> int:
        return len(self._crew)

    def one(self, draw: Draw, seed: int, without: Sequence[Path] = ()) -> Result | str:
        """One run on an idle worker: its result, or why it failed."""
        try:
            with self._crew.idle() as worker:
                self._task.give(draw, worker.given)
                for path in without:
                    (worker.given / "tree" / mirrored(path)).unlink()
                worker.wake()
                began = time.monotonic()
                answer = worker.run(seed, self._timeout or FIRST_SECONDS)
            took = time.monotonic() - began
            self._timeout = self._timeout or max(LATER_SECONDS, LATER_FACTOR * took)
            return self._tables.result(self._task.read(answer))
        except (RunError, TableError) as error:
            return str(error)

    def require_reading(self, real: Draw) -> None:
        """Show by experiment that the method uses the copies: with one taken away, it fails."""
        inputs, spared = self._task.must_read, self._task.must_spare
        before = list(map(_changed_at, spared))
        outcomes = list(self._crew.threads.map(partial(self.one, real, 0), inputs))
        for path, then in zip(spared, before, strict=True):
            if _changed_at(path) != then:
                raise InputError(
                    f"The script left its scratch folder and wrote {path}, as it does when you run "
                    "it yourself. Make its paths relative."
                )
        for paths, outcome in zip(inputs, outcomes, strict=True):
            if not isinstance(outcome, str):
                raise InputError(
                    f"The script gives its results even when the scratch copy of {paths[0].name} "
                    "is taken away, so no draw would reach it. It must read that file by a "
                    "relative path, and not from a saved copy or from values in its code."
                )

    def __call__(self, draws: Draws, /) -> Batch:
        runs = [self._crew.threads.submit(self.one, *run) for run in seeded(draws)]
        try:
            return self._tables.batch([run.result() for run in runs])
        except BaseException:
            self._crew.close()
            raise
