"""The one stream of replicates: draw, run, score."""

import traceback
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache, partial
from itertools import cycle
from typing import Any, NamedTuple

import jax
import numpy as np

from calibrant import device as devices
from calibrant.claims import CLAIMS
from calibrant.claims.outcome import OUTCOME, Outcomes, score
from calibrant.errors import InputError, some
from calibrant.methods.protocol import Batch, Draws, Runner
from calibrant.nulls import signal
from calibrant.nulls.family import Family
from calibrant.referee.journal import Journal
from calibrant.referee.settings import Settings
from calibrant.study import Study
from calibrant.study.covariates import covariates

_COMPILERS = 4
"""The most runners that compile side by side for an accelerator."""


class Scenario(NamedTuple):
    null: str
    signal: signal.Name


class Scored(NamedTuple):
    outcomes: Outcomes
    error: str | None
    """The text of the first failure, if there was one."""


def _room(study: Study, device: Any) -> int:
    """How many replicates fit in the device's memory at once."""
    samples, features = len(study.sheet), int(study.varying.sum())
    columns = covariates(study).shape[1] + 1
    return max(devices.memory(device) // (8 * features * (16 * samples + 4 * columns**2 + 256)), 1)


def batch_size(study: Study, device: Any, asked: int | None = None) -> int:
    if asked is not None:
        if asked < 1:
            raise InputError("--batch-size must be at least 1.")
        return asked
    if study.kind == "genotypes":  # a draw is only a trait, and a batch is one matrix product
        return min(max(_room(study, device), 16), 32)
    if device.platform == "cpu":
        return int(np.clip(2**17 // (len(study.sheet) * study.varying.sum()), 1, 16))
    return min(1 << (_room(study, device).bit_length() - 1), 128)


def _key(settings: Settings, *names: object) -> jax.Array:
    words = [settings.seed, zlib.crc32(repr((settings.attempt, *names)).encode())]
    data = jax.device_put(np.array(words, np.uint32))
    key: jax.Array = jax.random.wrap_key_data(data, impl="philox4x32")
    return key


def real_draws(study: Study, settings: Settings, size: int) -> Draws:
    """The real study, repeated to fill a batch: that saves compiling for a batch of one."""
    keys = jax.random.split(_key(settings, "real"), size)
    return Draws(jax.device_put(np.tile(study.x, (size, 1))), None, keys)


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """One batch keeps only some of a CPU's cores busy, and a GPU idles while it is scored."""
    return ThreadPoolExecutor(threads, "calibrant")


@cache
def _reader() -> ThreadPoolExecutor:
    """Feeds that read ahead take turns on one thread, so together they need the memory of one."""
    return ThreadPoolExecutor(1, "calibrant-reader")


def _in_order(work: Sequence[Callable[[], list[Scored]]], threads: int) -> Iterator[list[Scored]]:
    """Once this ends, by an error too, nothing is left running that could hold memory."""
    if threads == 1 or len(work) == 1:
        yield from (each() for each in work)
        return
    futures = [_pool(threads).submit(each) for each in work]
    try:
        yield from (future.result() for future in futures)
    finally:
        wait([future for future in futures if not future.cancel()])


class Stream:
    """A replicate depends on the seed, the attempt, its scenario and its index alone.

    So batches can be dealt to all local devices in turn, and be halved when memory runs out.
    """

    def __init__(self, nulls: Family, settings: Settings, device: Any, batch: int | None = None):
        self.nulls, self.study, self.settings, self.device = nulls, nulls.study, settings, device
        self.batch = batch_size(nulls.study, device, batch)
        self.devices = devices.alike(device)
        useful = devices.cores() // len(self.devices) if device.platform == "cpu" else 2
        self._per_device = max(min(useful, 2 * _room(nulls.study, device) // self.batch), 1)
        if settings.claim not in nulls.claims:
            raise InputError(f"On this study, --claim can be: {some(nulls.claims)}.")
        wanted = *(CLAIMS[settings.claim].nulls or nulls.names), *settings.nulls
        self.names = tuple(dict.fromkeys(wanted))
        for name in set(self.names) - set(nulls.names):
            raise InputError(
                f"The null '{name}' does not apply here. This study has: {some(nulls.names)}."
            )

    def planting(self, found: bool) -> signal.Name:
        """What to plant for the gates, given whether anything was found in the real data."""
        return self.nulls.operating(found) if CLAIMS[self.settings.claim].with_signal else "none"

    def draw(self, scenario: Scenario, start: int, count: int) -> tuple[Draws, jax.Array]:
        indices = np.arange(start, start + count, dtype=np.int32)
        return self.nulls.draw(*scenario, _key(self.settings, *scenario), indices)

    def _score(
        self, scenario: Scenario, first: int, runner: int, done: Batch, effects: jax.Array
    ) -> Scored:
        """The batch that starts at replicate `first`, as the runner with this index left it."""
        terms = self.settings.level, self.settings.listing, self.settings.reports
        outcomes = score(done, effects, *terms, strong=scenario.signal == "strong")
        return Scored(outcomes, next(filter(None, done.errors), None))

    def _batch(
        self, scenario: Scenario, runners: Sequence[Runner], first: int, size: int, device: Any
    ) -> list[Scored]:
        scored = {}
        with jax.default_device(device):
            draws, effects = self.draw(scenario, first, size)
            # Neighbouring batches begin with different runners, which so compile side by side.
            for index in np.roll(np.arange(len(runners)), first // size).tolist():
                done = runners[index](draws)
                scored[index] = self._score(scenario, first, index, done, effects)
        return [scored[index] for index in sorted(scored)]

    def run(
        self, scenario: Scenario, runners: Sequence[Runner], start: int, count: int
    ) -> Iterator[list[Scored]]:
        """Each runner's outcomes on the same draws: whole batches, in order, that cover `count`."""
        workers, end = max(runner.workers or 0 for runner in runners), start + count
        places = cycle([self.device] if workers else self.devices)
        while start < end:
            size = workers or self.batch
            threads = 1 if workers else self._per_device * len(self.devices)
            if self.device.platform != "cpu" and self._per_device > 1 and not workers:
                threads = max(threads, min(len(runners), _COMPILERS))
            wave = [
                partial(self._batch, scenario, runners, first, size, next(places))
                for first in range(start, end, size)[: 16 * threads]
            ]
            try:
                for scored in _in_order(wave, threads):
                    start += size
                    yield scored
            except Exception as error:
                if workers:
                    raise
                if devices.exhausted(error):
                    traceback.clear_frames(error.__traceback__)  # they hold the batch's arrays
                if self._per_device > 1 and len(wave) > 1 and devices.exhausted(error):
                    self._per_device = 1
                else:
                    self.batch = devices.halved(size, error)

    def filling(self, runner: Runner, count: int) -> int:
        """`count`, raised until it gives every device a batch."""
        return count + -count % (1 if runner.workers else self.batch * len(self.devices))

    def lead(self, runner: Runner) -> int:
        """How many replicates keep an accelerator busy, or zero if the work is the host's."""
        if self.device.platform == "cpu" or runner.workers or self.study.sparse:
            return 0
        return self.batch * self._per_device * len(self.devices)


class Feed:
    """One runner's outcomes in one scenario, handed out in index order in any amounts.

    With `read_ahead`, an accelerator works on the next batches while the caller weighs the last.
    That suits a caller that takes a few at a time, and does not know when it will stop.
    """

    def __init__(
        self,
        stream: Stream,
        scenario: Scenario,
        runner: Runner,
        journal: Journal | None = None,
        *,
        read_ahead: bool = False,
    ) -> None:
        self._stream, self._scenario = stream, scenario
        self._runner, self._journal = runner, journal
        self._reads_ahead = read_ahead and stream.lead(runner) > 0
        self._ready = np.zeros(0, OUTCOME)
        self._coming: Future[list[Scored]] | None = None
        """The batches that follow `_ready`, if they were asked for early."""
        self.taken = 0
        self.error: str | None = None

    def _batches(self, start: int, count: int) -> Iterator[Scored]:
        count = self._stream.filling(self._runner, count)
        for (scored,) in self._stream.run(self._scenario, [self._runner], start, count):
            yield scored

    def _order(self, start: int, count: int) -> Future[list[Scored]]:
        return _reader().submit(list, self._batches(start, count))

    def _next(self, start: int, count: int) -> Iterable[Scored]:
        """Batches from `start` on: those that are under way, or else enough for `count`."""
        if not self._reads_ahead:
            return self._batches(start, count)
        coming, self._coming = self._coming or self._order(start, count), None
        return coming.result()

    def take(self, count: int) -> Outcomes:
        parts, end = [self._ready], self.taken + len(self._ready)
        self.taken += count
        if self._journal and not self._coming:
            parts.append(self._journal.read(end, self.taken - end))
            end += len(parts[-1])
        while end < self.taken:
            for scored in self._next(end, self.taken - end):
                self.error = self.error or scored.error
                if self._journal:
                    self._journal.write(end, scored.outcomes)
                parts.append(scored.outcomes)
                end += len(scored.outcomes)
        outcomes = np.concatenate(parts)
        self._ready = outcomes[count:].copy()
        # Reading ahead grows with what was taken, so a short run wastes little.
        due = self._reads_ahead and not self._coming and len(self._ready) < self.taken
        if due and not (self._journal and len(self._journal.read(end, 1))):
            ahead = min(self._stream.lead(self._runner), (self.taken + 1) // 2)
            self._coming = self._order(end, ahead)
        return outcomes[:count]
