"""A function in an R script, as the simulator or a method of a simulation study."""

import shutil
import weakref
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from calibrant.errors import InputError
from calibrant.runners.sandbox import Host, scratch_folder
from calibrant.runners.workers.crew import INSIDE, THREAD_SETTINGS
from calibrant.runners.workers.pool import FIRST_SECONDS
from calibrant.runners.workers.project import Project, absolute
from calibrant.runners.workers.r_values import from_r, named, to_r
from calibrant.runners.workers.worker import RunError, Worker


class RFunction:
    """One R process serves its calls, and is seeded for each. The process ends when this does."""

    def __init__(self, path: Path, name: str, simulates: bool, sha256: str | None = None) -> None:
        """`sha256` is that of its code on the machine that it was sent from."""
        if shutil.which("Rscript") is None:
            raise InputError(f"{path} needs R, and Rscript is not on the PATH. Install R.")
        self.__name__, self._path, self._simulates = name, absolute(path), simulates
        self._sha256 = Project.of([path], False).sha256()
        if sha256 not in (None, self._sha256):
            raise InputError(f"{path} differs on a worker. Keep it where every node can read it.")
        stack = ExitStack()
        weakref.finalize(self, stack.close)
        self._worker = stack.enter_context(
            closing(self._start(stack.enter_context(scratch_folder())))
        )
        try:
            defaults = self._ask("parameters()", 0) or {}
        except RunError as error:
            raise InputError(f"Cannot load the function '{name}' from {path}.\n{error}") from error
        self.declared = dict(list(defaults.items())[0 if simulates else 1 :])
        """Its parameters, and whether each has a default. Python could not spell `n.obs`."""

    def _start(self, root: Path) -> Worker:
        (template := root / "template").mkdir()
        (template / "task").write_text(f"{self._path}\n{self.__name__}\n", encoding="utf-8")
        command = "Rscript", str(INSIDE / "function.R")
        return Worker(Host(), command, dict.fromkeys(THREAD_SETTINGS, "1"), template, root / "0")

    def __reduce__(self) -> tuple[Any, ...]:
        return RFunction, (self._path, self.__name__, self._simulates, self._sha256)

    def _ask(self, request: str, seed: int) -> Any:
        (self._worker.given / "request").write_text(request, encoding="utf-8")
        self._worker.wake()
        return from_r(self._worker.run(seed, FIRST_SECONDS))

    def __call__(self, first: Any, /, rng: Any, **params: Any) -> Any:
        """`first` is a method's data. `rng` gives the seed."""
        arguments = ([] if self._simulates else [to_r(first)]) + named(params)
        answer = self._ask(f"call_with({', '.join(arguments)})", int(rng.integers(2**31)))
        if not self._simulates:
            return answer
        if not isinstance(answer, dict) or "data" not in answer:
            raise InputError(f"'{self.__name__}' must return list(data = ..., truth = ...).")
        return answer["data"], answer.get("truth")
