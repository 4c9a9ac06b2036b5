"""Handing the replicates of a study on the host to other processes."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

from calibrant.core.cache import Outcomes

JOB_SECONDS = 0.1
"""A job is about this long: far longer than handing it over, and short enough to share evenly."""


class JobResult(NamedTuple):
    """Consecutive replicates."""

    outcomes: Outcomes
    errors: dict[str, str]
    """By method, the text of the first exception that it raised."""
    seconds: float


def _raised(piece: JobResult) -> bool:
    return bool(piece.errors) and bool(piece.outcomes["failed"].any())


class Team(Protocol):
    """Other processes, each of which holds a copy of the cell."""

    @property
    def threads(self) -> int:
        """How many jobs it runs at once. While that is zero, it is given none."""

    def submit(self, job: Any, failed: Callable[[Any], bool]) -> Any:
        """A future for the job's result, or for an exception if it was not done."""


class Jobs:
    """Gives replicates in order, from a team that is kept busy with the next ones."""

    def __init__(self, work: Callable[[range], JobResult], team: Team, block: int) -> None:
        """Replicates are asked for a `block` at a time, and no job is part of two."""
        self._work, self._team, self._block, self._size = work, team, block, 1
        self._ahead: deque[tuple[range, Any]] = deque()

    def pieces(self, first: int, total: int) -> Iterator[JobResult]:
        """The block from `first` on. Nothing from `total` on will be wanted."""

        def job(start: int) -> range:
            room = self._block - (start - first) % self._block
            return range(start, min(start + min(self._size, room), total))

        if self._ahead and self._ahead[0][0].start != first:
            self.close()
        done = first
        while done < min(first + self._block, total):
            # A few jobs for each thread, so that few wait for the slowest.
            for _ in range(4 * self._team.threads - len(self._ahead)):
                if later := job(self._ahead[-1][0].stop if self._ahead else done):
                    self._ahead.append((later, self._team.submit(later, _raised)))
            indices, future = self._ahead.popleft() if self._ahead else (job(done), None)
            piece = future and future.result()
            if not isinstance(piece, JobResult):  # here an error is raised as it is with no team
                piece = self._work(indices)
            self._size = int(JOB_SECONDS * len(indices) / max(piece.seconds, 1e-6)) or 1
            done = indices.stop
            yield piece

    def close(self) -> None:
        while self._ahead:
            self._ahead.pop()[1].cancel()
