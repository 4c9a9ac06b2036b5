"""The one driver of replicates.

A client supplies `work(first, size)`, which computes the replicates with those indices. Each
depends on its key and its index alone. So batches can be dealt to all local devices, run ahead of
need, and be halved when memory runs out, and no result changes.
"""

import traceback
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cache, partial
from itertools import cycle
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from calibrant import device as devices
from calibrant.core.cache import Outcomes, ReplicateCache

T = TypeVar("T")

_COMPILERS = 4
"""The most programs that compile side by side for an accelerator."""


class Scored(NamedTuple):
    """The outcomes of consecutive replicates."""

    outcomes: Outcomes
    error: str | None
    """The text of the first failure, if there was one."""


def key_for(seed: int, names: tuple[object, ...], impl: str) -> jax.Array:
    """The key of one sequence of replicates. Other `names` give an independent sequence."""
    words = np.array([seed, zlib.crc32(repr(names).encode())], np.uint32)
    key: jax.Array = jax.random.wrap_key_data(jax.device_put(words), impl=impl)
    return key


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """One batch keeps only some of a CPU's cores busy, and a GPU idles while it is scored."""
    return ThreadPoolExecutor(threads, "calibrant")


@cache
def _background() -> ThreadPoolExecutor:
    """Readers that read ahead take turns on one thread, so together they need the memory of one."""
    return ThreadPoolExecutor(1, "calibrant-reader")


def _in_order(work: Sequence[Callable[[], T]], threads: int) -> Iterator[T]:
    """Once this ends, by an error too, nothing is left running that could hold memory."""
    if threads == 1 or len(work) == 1:
        yield from (each() for each in work)
        return
    futures = [_pool(threads).submit(each) for each in work]
    try:
        yield from (future.result() for future in futures)
    finally:
        wait([future for future in futures if not future.cancel()])


def _on(device: Any, work: Callable[[int, int], T], first: int, size: int) -> T:
    with jax.default_device(device):
        return work(first, size)


class Driver:
    """Runs batches of replicates on `device`, and on this process's other devices of its model."""

    def __init__(self, device: Any, batch: int, room: int) -> None:
        """`batch` replicates are run at once, and `room` of them fit in a device's memory."""
        self.device, self.batch, self.devices = device, batch, devices.alike(device)
        useful = devices.cores() // len(self.devices) if device.platform == "cpu" else 2
        self._per_device = max(min(useful, 2 * room // batch), 1)

    def run(
        self,
        work: Callable[[int, int], T],
        start: int,
        count: int,
        workers: int | None = None,
        programs: int = 1,
    ) -> Iterator[T]:
        """`work(first, size)` for whole batches, in order, that cover `count` from `start` on.

        With `workers` the work is the host's, which takes that many replicates at a time.
        `programs` is how many programs `work` has to compile.
        """
        end, places = start + count, cycle([self.device] if workers else self.devices)
        while start < end:
            size = workers or self.batch
            threads = 1 if workers else self._per_device * len(self.devices)
            if self.device.platform != "cpu" and self._per_device > 1 and not workers:
                threads = max(threads, min(programs, _COMPILERS))
            wave = [
                partial(_on, next(places), work, first, size)
                for first in range(start, end, size)[: 16 * threads]
            ]
            try:
                for done in _in_order(wave, threads):
                    start += size
                    yield done
            except Exception as error:
                if workers:
                    raise
                if devices.exhausted(error):
                    traceback.clear_frames(error.__traceback__)  # they hold the batch's arrays
                if self._per_device > 1 and len(wave) > 1 and devices.exhausted(error):
                    self._per_device = 1
                else:
                    self.batch = devices.halved(size, error)

    @property
    def round(self) -> int:
        """How many replicates give every device one batch."""
        return self.batch * len(self.devices)

    @property
    def lead(self) -> int:
        """How many replicates keep an accelerator busy. Zero on a CPU, which has no idle time."""
        return 0 if self.device.platform == "cpu" else self.round * self._per_device


@dataclass(frozen=True)
class Replicates:
    """One method in one scenario, as an endless sequence of outcomes."""

    driver: Driver
    work: Callable[[int, int], Scored]
    dtype: np.dtype[Any]
    """That of an outcome. It has a field `failed`."""
    workers: int | None = None
    """How many replicates the host runs at once. None if they run on the device."""

    def batches(self, start: int, count: int) -> Iterator[Scored]:
        count += -count % (1 if self.workers else self.driver.round)
        return self.driver.run(self.work, start, count, self.workers)


class Reader:
    """Hands out outcomes in index order, in any amounts: from the cache, or else newly computed.

    With `read_ahead`, an accelerator works on the next batches while the caller weighs the last.
    That suits a caller that takes a few at a time, and does not know when it will stop.
    """

    def __init__(
        self,
        replicates: Replicates,
        cache: ReplicateCache | None = None,
        *,
        read_ahead: bool = False,
    ) -> None:
        self._replicates, self._cache = replicates, cache
        self._reads_ahead = read_ahead and not replicates.workers and replicates.driver.lead > 0
        self._ready = np.zeros(0, replicates.dtype)
        self._coming: Future[list[Scored]] | None = None
        """The batches that follow `_ready`, if they were asked for early."""
        self.taken = 0
        self.error: str | None = None
        """The text of the first failure."""

    def _order(self, start: int, count: int) -> Future[list[Scored]]:
        return _background().submit(list, self._replicates.batches(start, count))

    def _next(self, start: int, count: int) -> Iterable[Scored]:
        """Batches from `start` on: those that are under way, or else enough for `count`."""
        if not self._reads_ahead:
            return self._replicates.batches(start, count)
        coming, self._coming = self._coming or self._order(start, count), None
        return coming.result()

    def take(self, count: int) -> Outcomes:
        parts, end = [self._ready], self.taken + len(self._ready)
        self.taken += count
        if self._cache and not self._coming:
            parts.append(self._cache.read(end, self.taken - end))
            end += len(parts[-1])
        while end < self.taken:
            for scored in self._next(end, self.taken - end):
                self.error = self.error or scored.error
                if self._cache:
                    self._cache.write(end, scored.outcomes)
                parts.append(scored.outcomes)
                end += len(scored.outcomes)
        outcomes = np.concatenate(parts)
        self._ready = outcomes[count:].copy()
        # Reading ahead grows with what was taken, so a short run wastes little.
        due = self._reads_ahead and not self._coming and len(self._ready) < self.taken
        if due and not (self._cache and len(self._cache.read(end, 1))):
            ahead = min(self._replicates.driver.lead, (self.taken + 1) // 2)
            self._coming = self._order(end, ahead)
        return outcomes[:count]

    def pieces(self, total: int) -> Iterator[Outcomes]:
        """The outcomes up to `total`, in pieces that keep memory small and the devices busy."""
        replicates = self._replicates
        while self.taken < total:
            most = replicates.workers or 8 * replicates.driver.round
            yield self.take(min(most, total - self.taken))
