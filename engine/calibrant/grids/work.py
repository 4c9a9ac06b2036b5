"""A piece of a grid, measured wherever it is sent."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax

from calibrant import device as devices
from calibrant.claims.parts import score_by_part
from calibrant.core.replicates import Scored
from calibrant.errors import InputError
from calibrant.grids import fingerprints
from calibrant.methods.protocol import Batch, Method, Runner
from calibrant.nulls.family import Family
from calibrant.referee.own import Own
from calibrant.referee.settings import Settings
from calibrant.referee.stream import Scenario, Stream
from calibrant.study import Study


@runtime_checkable
class Hosted(Protocol):
    """A method that runs in processes of its own."""

    def fingerprint(self, study: Study) -> Hashable:
        """The hashes of its code and of the files that it is given."""

    def surroundings(self) -> object:
        """What else it can depend on here, such as the installed packages."""

    def require_same(self, study: Study, then: Any) -> None:
        """Raises InputError unless its fingerprint, here and now, is still `then`."""


class Job(NamedTuple):
    """Some replicates of the cells that share their draws."""

    world: int
    draws: Scenario
    cells: tuple[tuple[int, float], ...]
    """Each one's method and level."""
    replicates: tuple[range, ...]
    files: object = None
    """For a script, whose cells have a job each: its fingerprint when the grid was read."""


class Piece(NamedTuple):
    start: int
    cells: list[Scored]


class _JobStream(Stream):
    """The one stream, with a runner for each cell of a job, scored at that cell's level."""

    def __init__(self, nulls: Family, settings: Settings, device: Any, own: Own, job: Job) -> None:
        super().__init__(nulls, settings, device, own=own)
        self._each = [replace(settings, level=level) for _, level in job.cells]
        self._stop = 0
        # Elsewhere the truth is not what a method estimates: a variant's test sees its neighbours.
        self._estimable = "coverage" in nulls.claims

    def pieces(self, job: Job, runners: Sequence[Runner]) -> Iterator[Piece]:
        for stretch in job.replicates:
            start, self._stop = stretch.start, stretch.stop
            for scored in self.run(job.draws, runners, start, len(stretch)):
                yield Piece(start, scored)
                start += len(scored[0].outcomes)

    def _score(
        self, scenario: Scenario, first: int, runner: int, done: Batch, effects: jax.Array
    ) -> Scored:
        """The list and the intervals of one run. Estimates without intervals still have a bias."""
        settings, count = self._each[runner], self._stop - first
        terms, result = (effects, settings.level, settings.listing), done.result
        score = partial(score_by_part, self.study.hypotheses)
        seen, kept = score(done, *terms, settings.reports), ["bias", "intervals", "outside"]
        if result.error is None and (result.ci_low is None or result.ci_high is None):
            result = result._replace(ci_low=result.estimate, ci_high=result.estimate)
            kept = ["bias"]
        if self._estimable:
            covered = score(done._replace(result=result), *terms, "intervals")
            seen[kept] = covered[kept]
            if self.study.hypotheses.parts:
                seen["parts"][kept] = covered["parts"][kept]
        seen = self.own.scored(seen, done, effects, self.study, settings)
        return Scored(seen[:count], next(filter(None, done.errors[:count]), None))


@dataclass(frozen=True)
class Work:
    families: Sequence[Family]
    own: Sequence[Own]
    """For each family, the user's own nulls and losses."""
    methods: Sequence[Method]
    settings: Settings
    device: str | None
    engine: str = field(default_factory=fingerprints.engine)

    def _require_unchanged(self, job: Job) -> None:
        if fingerprints.engine() != self.engine:
            raise InputError("A worker has another copy of Calibrant. Install one on every node.")
        if isinstance(method := self.methods[job.cells[0][0]], Hosted):
            method.require_same(self.families[job.world].study, job.files)

    def pieces(self, job: Job) -> Iterator[Piece]:
        """In order, a batch at a time."""
        self._require_unchanged(job)
        device = devices.choose(self.device)
        family, own = self.families[job.world], self.own[job.world]
        stream = _JobStream(family, self.settings, device, own, job)
        with ExitStack() as stack:
            with jax.default_device(device):
                runners = [
                    stack.enter_context(self.methods[index].prepare(stream.study, level))
                    for index, level in job.cells
                ]
            yield from stream.pieces(job, runners)

    def __call__(self, job: Job) -> list[Piece]:
        return list(self.pieces(job))


def any_failure(pieces: list[Piece]) -> bool:
    return any(cell.error for piece in pieces for cell in piece.cells)
