"""From a grid to its cells, running only the replicates that are not saved."""

from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from calibrant.claims.parts import outcome_type
from calibrant.core.cache import ReplicateCache
from calibrant.errors import InputError
from calibrant.grids import fingerprints
from calibrant.grids.cell import Cell, Label
from calibrant.grids.entries import at
from calibrant.grids.methods import GridMethod, methods_of
from calibrant.grids.result import COLUMNS, Skipped
from calibrant.grids.scenarios import Loader, World, worlds
from calibrant.grids.schema import Grid
from calibrant.grids.work import Job, Piece, Work, any_failure
from calibrant.methods.custom import as_run_on
from calibrant.methods.protocol import Identity
from calibrant.referee.assessment import Watcher
from calibrant.referee.own import Own, require_free
from calibrant.referee.sets import is_competitive
from calibrant.referee.settings import Settings
from calibrant.referee.stream import Stream
from calibrant.referee.summary import versions
from calibrant.referee.verdict import Progress

J = TypeVar("J")
T = TypeVar("T")

_SCRIPT_JOB, _DEVICE_JOB = 64, 512
"""Replicates per job on a cluster: enough to pay for starting a script, and few enough to lose."""


class Cluster(Protocol):
    """Other machines. The engine leaves reaching them to whoever provides this."""

    def run(
        self, work: Callable[[J], T], jobs: Sequence[J], failed: Callable[[T], bool]
    ) -> Iterator[tuple[J, T]]:
        """Each job with its result, in any order. `failed` tells a result that holds a failure."""


def _require_distinct(names: Iterable[str], what: str) -> None:
    for name, times in Counter(names).items():
        if times > 1:
            raise InputError(f"Two {what} are called '{name}'. Give each a 'name' of its own.")


class _Shared(NamedTuple):
    """Cells that one job can fill, and that job."""

    job: Job
    cells: list[Cell]


class Run:
    """A grid, read and checked. Its paths are taken from the working folder."""

    def __init__(self, grid: Grid, origin: str, load: Loader, device: Any) -> None:
        self._device = device
        self.grid, self.levels = grid, tuple(dict.fromkeys(grid.sweep.level))
        self.methods: list[GridMethod] = []
        self.worlds: list[World] = []
        with at(origin):
            self.settings = Settings(grid.claim, seed=grid.seed, correction=grid.correction)
            self.losses = Own.of(losses=grid.loss or ()).losses
            require_free((loss.name for loss in self.losses), COLUMNS, "loss")
        for number, method in enumerate(grid.methods, 1):
            with at(f"{origin}, [[methods]] {number}"):
                self.methods += methods_of(method)
        with at(origin):
            _require_distinct((each.name for each in self.methods), "methods")
        names: list[str] = []
        for number, scenario in enumerate(grid.scenarios, 1):
            with at(f"{origin}, [[scenarios]] {number}"):
                self.worlds += (new := list(worlds(scenario, grid, load)))
                _require_distinct(names := [*names, *{each.scenario for each in new}], "scenarios")
        self._own = [Own(world.own_nulls, self.losses) for world in self.worlds]
        self._prints: dict[tuple[int, int, float], object] = {}
        self.skipped: list[Skipped] = []
        self.identities: dict[str, Identity] = {}
        """Each method's, in the first scenario that it applies to."""
        for index, compared in enumerate(self.methods):
            with at(f"{origin}, method {compared.name}"):
                self._admit(index, compared)

    def _competitive(self, compared: GridMethod, world: World) -> bool:
        stream = Stream(world.family, self.settings, self._device)
        with compared.method.prepare(stream.study, self.settings.level) as runner:
            return is_competitive(stream, runner)

    def _admit(self, index: int, compared: GridMethod) -> None:
        """A method is left out of the scenarios that it does not apply to, unless that is all."""
        skipped = []
        for place, world in enumerate(self.worlds):
            try:
                study = world.family.study
                if study.sets and self._competitive(compared, world) != study.design.competitive:
                    continue
                self._prints |= {
                    (place, index, level): compared.fingerprint(study, level)
                    for level in self.levels
                }
                if compared.name not in self.identities:
                    method = as_run_on(compared.method, study, self.levels[0])
                    self.identities[compared.name] = method.identity
            except InputError as error:
                skipped.append(Skipped(compared.name, world.scenario, world.size, str(error)))
        if len(skipped) == len(self.worlds):
            raise InputError(skipped[0].reason)
        self.skipped += skipped

    def cells(self, folder: Path | None) -> tuple[list[Cell], list[_Shared]]:
        """Every cell, with what `folder` holds of it, and the jobs that would finish them."""
        cells, waiting = [], defaultdict[Job, list[tuple[int, Cell]]](list)
        code, total = (fingerprints.engine(), versions()), self.grid.replicates
        for place, world in enumerate(self.worlds):
            own, hypotheses = self._own[place], world.family.study.hypotheses
            dtype = own.dtype(outcome_type(hypotheses))
            theirs = {each.null: own.terms(each.null) for each in world.conditions}
            each = product(world.conditions, self.levels, enumerate(self.methods))
            for (null, effect, draws), level, (index, compared) in each:
                if (method := self._prints.get((place, index, level))) is None:
                    continue
                settings = replace(self.settings, level=level).terms
                terms = code, world.terms, draws, method, compared.surroundings, settings
                label = Label(world.scenario, null, world.size, effect, level, compared.name)
                cache = ReplicateCache(folder, (terms, theirs[null]), dtype) if folder else None
                cells.append(cell := Cell(label, total, cache, dtype, hypotheses.parts))
                if cell.missing:
                    job = Job(place, draws, (), cell.missing)
                    if compared.hosted:
                        job = job._replace(cells=((index, level),), files=method)
                    waiting[job].append((index, cell))
        return cells, [
            _Shared(
                job._replace(cells=tuple((index, cell.label.level) for index, cell in members)),
                [cell for _, cell in members],
            )
            for job, members in waiting.items()
        ]

    def measure(
        self, folder: Path | None, device: str | None, cluster: Cluster | None, watcher: Watcher
    ) -> list[Cell]:
        cells, shared = self.cells(folder)
        families = [world.family for world in self.worlds]
        methods = [each.method for each in self.methods]
        work = Work(families, self._own, methods, self.settings, device)
        filled = {part: members for job, members in shared for part in _split(job, cluster)}
        done, total = (
            0,
            sum(len(job.cells) * len(each) for job in filled for each in job.replicates),
        )
        with closing(_pieces(work, list(filled), cluster)) as pieces:
            for job, piece in pieces:
                for cell, scored in zip(filled[job], piece.cells, strict=True):
                    cell.add(piece.start, scored)
                    done += len(scored.outcomes)
                watcher(Progress("bench", self.worlds[job.world].scenario, done, total, ()))
        return cells


def _split(job: Job, cluster: Cluster | None) -> list[Job]:
    if not cluster:
        return [job]
    step = _SCRIPT_JOB if job.files else _DEVICE_JOB
    parts = (each[at : at + step] for each in job.replicates for at in range(0, len(each), step))
    return [job._replace(replicates=(part,)) for part in parts]


def _pieces(
    work: Work, jobs: list[Job], cluster: Cluster | None
) -> Generator[tuple[Job, Piece], None, None]:
    if cluster and jobs:
        for job, pieces in cluster.run(work, jobs, any_failure):
            yield from ((job, piece) for piece in pieces)
    else:
        yield from ((job, piece) for job in jobs for piece in work.pieces(job))
