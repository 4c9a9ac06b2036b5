"""This machine's workers, as the team of a simulation study that runs on the host."""

import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import jax

from calibrant.device import cores
from calibrant.runners.sandbox import Host, scratch_folder
from calibrant.runners.workers.crew import Crew, started
from calibrant.runners.workers.function import UNPICKLABLE, snapshot
from calibrant.runners.workers.pool import FIRST_SECONDS
from calibrant.runners.workers.project import absolute
from calibrant.runners.workers.worker import RunError

PATIENCE = 3.0
"""Seconds for which a study runs before it gets workers, since they take as long to start."""
_IN_WORKER = "CALIBRANT_IN_WORKER"
"""Set in a worker, so that a study within a study starts none of its own."""


class LocalWorkers:
    """They serve one cell after another. The caller does its own jobs until they are ready."""

    def __init__(self, count: int | None, note: Callable[[str], None]) -> None:
        """A `count` that is given is started at once, and waited for."""
        self._count = 1 if _IN_WORKER in os.environ else count or cores()
        self._asked, self._note, self._stack = count is not None, note, ExitStack()
        self._since: float | None = None
        self._crew: Crew | None = None
        self._folder = self._file = Path()
        """The scratch folder, and in it the pickle of this cell's opener."""
        self._opener: Callable[[], Any] | None = None
        self._opening: list[Future[Any]] = []

    def _start(self) -> Crew:
        self._folder = self._stack.enter_context(scratch_folder())
        (self._folder / "template" / "tree").mkdir(parents=True)
        path = [str(absolute(folder)) for folder in sys.path]
        orders = {"jobs": [], "path": path, "cwd": [str(Path.cwd())], "packages": ["calibrant"]}
        x64 = str(jax.config.jax_enable_x64)  # type: ignore[attr-defined]
        environment = {_IN_WORKER: "1", "JAX_PLATFORMS": "cpu", "JAX_ENABLE_X64": x64}
        crew = started(Host(), self._folder / "template", orders, self._count, environment)
        return self._stack.enter_context(crew)

    def _run(self, crew: Crew, file: Path, job: Any) -> Any:
        """The job's result, or the RunError. With no job, a worker only opens the work."""
        try:
            with crew.idle() as worker:
                (worker.given / "job").write_bytes(pickle.dumps((file, job)))
                worker.wake()
                return pickle.loads(worker.run(0, FIRST_SECONDS))
        except RunError as error:
            return error

    def _order(self, job: Any) -> Future[Any]:
        assert self._crew
        return self._crew.threads.submit(self._run, self._crew, self._file, job)

    def _open(self) -> None:
        pickled = snapshot(self._opener)
        self._crew = self._crew or self._start()
        self._file = self._folder / uuid4().hex
        self._file.write_bytes(pickled)
        self._opening = [self._order(None) for _ in range(self._count)]

    def _give_up(self, why: object) -> int:
        self.close()
        self._count, cause = 1, str(why).splitlines()[-1].split("Error: ", 1)[-1].rstrip(".")
        self._note(f"Running in this process alone, since no worker can take the study ({cause}).")
        return 0

    @property
    def threads(self) -> int:
        """Zero until the workers are ready. Asking starts them, once that is worth the wait."""
        self._since = self._since or time.monotonic()
        if self._count == 1 or (not self._asked and time.monotonic() - self._since < PATIENCE):
            return 0
        if not self._opening:
            try:
                self._open()
            except UNPICKLABLE as error:
                return self._give_up(error)
        if wait(self._opening, None if self._asked else 0).not_done:
            return 0
        errors = list(filter(None, (each.result() for each in self._opening)))
        return self._give_up(errors[0]) if errors else self._count

    def submit(self, job: Any, failed: Callable[[Any], bool]) -> Future[Any]:
        return self._order(job)

    @contextmanager
    def serving(self, opener: Callable[[], Any]) -> Iterator["LocalWorkers"]:
        """`opener` is sent to each worker once, and gives the function that runs its jobs."""
        self._opener, self._opening = opener, []
        try:
            yield self
        finally:
            for each in self._opening:
                each.cancel()
            if self._opening:
                self._file.unlink(missing_ok=True)

    def close(self) -> None:
        self._stack.close()
