"""One long-lived worker process, as the host sees it."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Mapping
from pathlib import Path

from calibrant.runners.sandbox import Job, Outcome, Place, Process, collect
from calibrant.runners.sandbox.scratch import without_folders

STARTUP_SECONDS = 300


class RunError(Exception):
    """Why one run gave no answer, after the last of what it printed."""


def _why(outcome: Outcome, seconds: float) -> str:
    if outcome.exceeded == "time":
        return f"It was stopped at the time limit of {seconds:.4g} s. A longer timeout may help."
    if outcome.exceeded == "output":
        return "It was stopped for printing too much."
    if outcome.exceeded:
        return f"It was stopped at the sandbox's cap on {outcome.exceeded}."
    for number in signal.Signals:
        if outcome.status == 128 + number:
            hint = " It may have run out of memory." if number == signal.SIGKILL else ""
            return f"Its process was ended by {number.name}.{hint}"
    return f"Its process ended with status {outcome.status}."


class Worker:
    """The host writes only to `given`, which a sandbox mounts read-only."""

    def __init__(
        self,
        place: Place,
        command: tuple[str, ...],
        environment: Mapping[str, str],
        template: Path,
        folder: Path,
    ) -> None:
        self.given, self._home = folder / "given", folder / "home"
        shutil.copytree(template, self.given, copy_function=os.link)
        self._home.mkdir()
        environment = {**environment, "TMPDIR": str(self._home)}
        self._place, self._job = place, Job(command, self._home, (self.given,), environment)
        self._lock = threading.Lock()
        self._closed = self._ready = False
        self._process: Process = place.start(self._job)

    def _ask(self, seed: int | str, seconds: float) -> str:
        mark = secrets.token_hex()
        self._process.send(f"{mark} {seed}".strip())
        outcome = self._process.wait(seconds, until=mark)
        printed = without_folders(outcome.output, self._home / "tree").strip()
        if outcome.status is not None:
            raise RunError(f"{printed}\n{_why(outcome, seconds)}".strip())
        return printed

    def wake(self) -> None:
        """Wait until it has loaded its packages, starting it anew if it has died."""
        with self._lock:
            if not (self._process.running or self._closed):
                self._process, self._ready = self._place.start(self._job), False
        if not self._ready:
            self._ask("", STARTUP_SECONDS)
            self._ready = True

    def run(self, seed: int, seconds: float) -> bytes:
        """Run the task once on what lies in `given`, and return its answer."""
        printed = self._ask(seed, seconds)
        try:
            answer = collect(self._home, "answer")
            (self._home / "answer").unlink()
        except OSError as error:
            raise RunError(printed or f"It gave no answer: {error}.") from error
        return answer

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._process.stop()
