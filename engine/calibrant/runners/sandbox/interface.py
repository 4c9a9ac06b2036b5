"""What to run, under which caps, and the interface of every place to run it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from calibrant.runners.sandbox.process import Outcome, Process

GIB = 2**30


@dataclass(frozen=True)
class Limits:
    """Sizes are in bytes. The cap on time is given to `run`, or to `Process.wait`."""

    memory: int = 8 * GIB
    processes: int = 256
    """Threads count too."""
    printed: int = 100 * 2**20
    file_size: int = 4 * GIB


@dataclass(frozen=True)
class Job:
    """Paths are absolute, and the same inside a sandbox as outside."""

    command: tuple[str, ...]
    folder: Path
    """The working directory: the one folder of the host that the job may write to."""
    inputs: tuple[Path, ...] = ()
    """Files and folders that it may read."""
    environment: Mapping[str, str] = field(default_factory=dict)
    limits: Limits = Limits()

    @property
    def whole_environment(self) -> dict[str, str]:
        """All that a sandbox sets, but for PATH."""
        return {"HOME": str(self.folder), "LANG": "C.UTF-8", **self.environment}


class Place(Protocol):
    """A sandbox, or the host itself."""

    @property
    def name(self) -> str: ...

    @property
    def python(self) -> str:
        """The command that starts Python there."""

    def start(self, job: Job) -> Process: ...


def run(place: Place, job: Job, seconds: float) -> Outcome:
    """Run a job to its end, with nothing on its standard input."""
    with place.start(job) as process:
        process.close_input()
        return process.wait(seconds)
