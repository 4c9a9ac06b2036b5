"""The one stream of replicates: draw, run, score."""

import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from calibrant import device as devices
from calibrant.claims import CLAIMS
from calibrant.claims.outcome import OUTCOME, Outcomes, score
from calibrant.errors import InputError, some
from calibrant.methods.protocol import Draws, Runner
from calibrant.nulls import signal
from calibrant.nulls.family import Family
from calibrant.referee.journal import Journal
from calibrant.referee.settings import Settings
from calibrant.study import Study
from calibrant.study.covariates import covariates


class Scenario(NamedTuple):
    null: str
    signal: signal.Name


class Scored(NamedTuple):
    outcomes: Outcomes
    error: str | None
    """The text of the first failure, if there was one."""


def _fit_to_memory(study: Study, device: Any) -> tuple[int, int]:
    """How many replicates make a batch, and how many batches run at once."""
    samples, features = len(study.sheet), int(study.varying.sum())
    columns = covariates(study).shape[1] + 1
    room = max(devices.memory(device) // (8 * features * (16 * samples + 4 * columns**2 + 256)), 1)
    if device.platform == "cpu":
        return int(np.clip(2**17 // (samples * features), 1, 16)), min(devices.cores(), room)
    return min(1 << (room.bit_length() - 1), 128), min(room, 2)


class Stream:
    """A replicate depends on the seed, the attempt, its scenario and its index alone."""

    def __init__(self, nulls: Family, settings: Settings, device: Any, batch: int | None = None):
        self.nulls, self.study, self.settings, self.device = nulls, nulls.study, settings, device
        fitting, self._threads = _fit_to_memory(nulls.study, device)
        if batch is not None and batch < 1:
            raise InputError("--batch-size must be at least 1.")
        self.batch = batch or fitting
        self.names = tuple(
            dict.fromkeys((*(CLAIMS[settings.claim].nulls or nulls.names), *settings.nulls))
        )
        for name in set(self.names) - set(nulls.names):
            raise InputError(
                f"The null '{name}' does not apply here. This study has: {some(nulls.names)}."
            )

    def planting(self, found: bool) -> signal.Name:
        """What to plant for the gates, given whether anything was found in the real data."""
        return self.nulls.operating(found) if CLAIMS[self.settings.claim].with_signal else "none"

    def _key(self, *names: object) -> jax.Array:
        words = [self.settings.seed, zlib.crc32(repr((self.settings.attempt, *names)).encode())]
        data = jax.device_put(np.array(words, np.uint32))
        key: jax.Array = jax.random.wrap_key_data(data, impl="philox4x32")
        return key

    def real(self, runner: Runner) -> Draws:
        """The real study, repeated to fill a batch if that saves a compilation."""
        size = 1 if runner.workers else self.batch
        x = jax.device_put(np.tile(self.study.x, (size, 1)))
        return Draws(x, None, jax.random.split(self._key("real"), size))

    def draw(self, scenario: Scenario, start: int, count: int) -> tuple[Draws, jax.Array]:
        indices = np.arange(start, start + count, dtype=np.int32)
        return self.nulls.draw(*scenario, self._key(*scenario), indices)

    def run(
        self, scenario: Scenario, runners: Sequence[Runner], start: int, count: int
    ) -> Iterator[list[Scored]]:
        """Each runner's outcomes on the same draws: whole batches, in order, that cover `count`."""
        workers = max(runner.workers or 0 for runner in runners)
        size, settings = workers or self.batch, self.settings

        def batch(first: int) -> list[Scored]:
            with jax.default_device(self.device):
                draws, effects = self.draw(scenario, first, size)
                return [
                    Scored(
                        score(
                            done,
                            effects,
                            settings.level,
                            settings.listing,
                            settings.reports,
                            strong=scenario.signal == "strong",
                        ),
                        next(filter(None, done.errors), None),
                    )
                    for done in (runner(draws) for runner in runners)
                ]

        firsts = range(start, start + count, size)
        if workers or len(firsts) == 1:
            yield from map(batch, firsts)
            return
        # One batch keeps only some of a CPU's cores busy, and a GPU idles while it is scored.
        with ThreadPoolExecutor(self._threads) as pool:
            for wave in range(0, len(firsts), 16 * self._threads):
                yield from pool.map(batch, firsts[wave : wave + 16 * self._threads])


class Feed:
    """One runner's outcomes in one scenario, handed out in index order in any amounts."""

    def __init__(
        self, stream: Stream, scenario: Scenario, runner: Runner, journal: Journal | None = None
    ) -> None:
        self._stream, self._scenario, self._runner, self._journal = (
            stream,
            scenario,
            runner,
            journal,
        )
        self._ready = np.zeros(0, OUTCOME)
        self.taken = 0
        self.error = journal.error if journal else None

    def take(self, count: int) -> Outcomes:
        parts, end = [self._ready], self.taken + len(self._ready)
        self.taken += count
        if self._journal:
            parts.append(self._journal.read(end, self.taken - end))
            end += len(parts[-1])
        for (scored,) in self._stream.run(self._scenario, [self._runner], end, self.taken - end):
            if scored.error and not self.error:
                self.error = scored.error
                if self._journal:
                    self._journal.keep_error(scored.error)
            if self._journal:
                self._journal.write(end, scored.outcomes)
            parts.append(scored.outcomes)
            end += len(scored.outcomes)
        outcomes = np.concatenate(parts)
        self._ready = outcomes[count:]
        return outcomes[:count]
