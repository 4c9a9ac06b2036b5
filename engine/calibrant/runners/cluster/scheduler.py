"""A Dask cluster, as its client sees it. Dask reruns the jobs of a lost worker on another."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from distributed import CancelledError, Client, KilledWorker, as_completed
from distributed.comm import CommClosedError

from calibrant.errors import InputError
from calibrant.runners.cluster.service import Opener, Service, Sweeper, serve

J = TypeVar("J")
T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    """The workers, each with one service."""

    client: Any

    @property
    def threads(self) -> int:
        return max(sum(self.client.nthreads().values()), 1)

    def submit(self, job: Any, failed: Callable[[Any], bool]) -> Any:
        # As a partial, since Dask would search plain arguments for keys, and rebuild their tuples.
        return self.client.submit(partial(serve, self.client.id, job, failed), pure=False)


@dataclass(frozen=True)
class Scheduler:
    address: str

    def _client(self) -> Any:
        try:
            return Client(self.address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {self.address}: {error}. Give the address that "
                "`dask scheduler` prints, such as tcp://HOST:8786."
            ) from error

    @contextmanager
    def serving(self, opener: Opener) -> Iterator[Team]:
        """`opener` is sent to each worker once, and gives the function that runs its jobs."""
        with self._client() as client:
            try:
                client.register_plugin(Sweeper(client.id))
                client.register_plugin(Service(opener), name=client.id)
                if not client.nthreads():
                    print(f"Waiting for a worker to join {self.address}.", file=sys.stderr)
                yield Team(client)
            except KilledWorker as error:
                raise InputError(
                    f"One job has ended {error.allowed_failures + 1} workers of {self.address} in "
                    "turn. They may have run out of memory: see their logs, and give them more."
                ) from error
            except (CancelledError, CommClosedError) as error:
                raise InputError(
                    f"The scheduler at {self.address} was lost. Start it again: what is saved in "
                    "--out need not be redone."
                ) from error

    def run(
        self, work: Callable[[J], T], jobs: Sequence[J], failed: Callable[[T], bool]
    ) -> Iterator[tuple[J, T]]:
        with self.serving(lambda: nullcontext(work)) as team:
            futures = {team.submit(job, failed): job for job in jobs}
            for future in as_completed(futures, loop=team.client.loop):
                yield futures.pop(future), future.result()
