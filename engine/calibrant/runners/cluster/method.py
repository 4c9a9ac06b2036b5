"""An outside method whose runs are spread over a cluster. Draws are made and scored here."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from distributed import get_worker

from calibrant.methods.protocol import Batch, Draws, Identity, Result, Runner
from calibrant.methods.sparse_draws import SparseDraw
from calibrant.methods.table import Tables
from calibrant.runners.cluster.scheduler import Scheduler, Team
from calibrant.runners.workers.method import ExternalMethod, Fingerprint
from calibrant.runners.workers.pool import seeded
from calibrant.runners.workers.task import Draw
from calibrant.study import Study


def _with_table(draw: Draw, table: Any) -> Draw:
    """A sparse draw travels without the real matrix, which each worker has."""
    return draw._replace(y=replace(draw.y, table=table)) if isinstance(draw.y, SparseDraw) else draw


def _is_failure(outcome: Result | str) -> bool:
    return isinstance(outcome, str)


@contextmanager
def _pool(
    method: ExternalMethod, study: Study, level: float, files: Fingerprint
) -> Iterator[Callable[[tuple[Draw, int]], Result | str]]:
    """On a worker: a process for each of its threads."""
    method.require_same(study, files)
    with replace(method, workers=get_worker().state.nthreads).prepare(study, level) as pool:
        yield lambda run: pool.one(_with_table(run[0], study.sparse), run[1])


@dataclass(frozen=True)
class _Spread:
    team: Team
    tables: Tables
    most: int | None

    @property
    def workers(self) -> int:
        """It follows the cluster as that grows and shrinks, which changes no replicate."""
        return self.most or self.team.threads

    def __call__(self, draws: Draws, /) -> Batch:
        runs = [
            self.team.submit((_with_table(draw, None), seed), _is_failure)
            for draw, seed in seeded(draws)
        ]
        return self.tables.batch([run.result() for run in runs])


@dataclass(frozen=True)
class ClusterMethod:
    method: ExternalMethod
    scheduler: Scheduler

    @property
    def identity(self) -> Identity:
        return self.method.identity

    @property
    def recipe(self) -> Mapping[str, str | None] | None:
        return self.method.recipe

    @contextmanager
    def prepare(self, study: Study, level: float) -> Iterator[Runner]:
        opener = partial(_pool, self.method, study, level, self.method.fingerprint(study))
        with self.scheduler.serving(opener) as team:
            yield _Spread(team, Tables(study, level), self.method.workers)
