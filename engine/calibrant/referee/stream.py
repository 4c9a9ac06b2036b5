"""Replicates of a genomics study, for the core's driver: draw, run, score."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from calibrant import device as devices
from calibrant.claims import CLAIMS
from calibrant.claims.parts import outcome_type, score_by_part
from calibrant.core.cache import ReplicateCache
from calibrant.core.replicates import Driver, Reader, Replicates, Scored, key_for
from calibrant.errors import InputError, some
from calibrant.methods.protocol import Batch, Draws, Runner
from calibrant.nulls import signal
from calibrant.nulls.family import Family
from calibrant.referee.own import NOTHING, Own, require_free
from calibrant.referee.settings import Settings
from calibrant.study import Study
from calibrant.study.covariates import covariates


class Scenario(NamedTuple):
    null: str
    signal: Literal[signal.Name, "own"]
    """What is planted. A user's own null sees to that itself."""


def _room(study: Study, device: Any) -> int:
    """How many replicates fit in the device's memory at once."""
    samples, features = len(study.sheet), int(study.varying.sum())
    columns = covariates(study).shape[1] + study.tested.shape[1]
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


def key_of(settings: Settings, *names: object) -> jax.Array:
    return key_for(settings.seed, (settings.attempt, *names), "philox4x32")


def real_draws(study: Study, settings: Settings, size: int) -> Draws:
    """The real study, repeated to fill a batch: that saves compiling for a batch of one."""
    keys = jax.random.split(key_of(settings, "real"), size)
    return Draws(jax.device_put(np.tile(study.x, (size, 1))), None, keys)


class Stream:
    """The draws of one study. Each depends on the seed, the attempt, its scenario and its index."""

    def __init__(
        self,
        nulls: Family,
        settings: Settings,
        device: Any,
        batch: int | None = None,
        own: Own = NOTHING,
    ) -> None:
        self.nulls, self.study, self.settings, self.device = nulls, nulls.study, settings, device
        size = batch_size(nulls.study, device, batch)
        self.driver = Driver(device, size, _room(nulls.study, device))
        if settings.claim not in nulls.claims:
            raise InputError(f"On this study, --claim can be: {some(nulls.claims)}.")
        wanted = *(CLAIMS[settings.claim].nulls or nulls.names), *settings.nulls
        self.names = tuple(dict.fromkeys(wanted))
        for name in set(self.names) - set(nulls.names):
            raise InputError(
                f"The null '{name}' does not apply here. This study has: {some(nulls.names)}."
            )
        self.own, self.dtype = own, own.dtype(outcome_type(self.study.hypotheses))
        require_free((each.name for each in own.nulls), [*nulls.names, "all"], "null")
        for null in own.nulls:
            null.require_fitting(self.study)
        if own and settings.reports in ("auc", "rule"):
            raise InputError("Your own null or loss needs a claim about a result for each feature.")

    def like(self, nulls: Family, settings: Settings) -> "Stream":
        """A stream on the same device, with the user's own nulls but without their losses."""
        return Stream(nulls, settings, self.device, self.driver.batch, Own(self.own.nulls))

    def operating(self, planting: signal.Name) -> list[Scenario]:
        """The scenarios in which a claim is judged."""
        built_in = [Scenario(null, planting) for null in self.names]
        return built_in + [Scenario(each.name, "own") for each in self.own.nulls]

    def describe(self, planting: signal.Name) -> list[str]:
        """Plain sentences on how the draws were made."""
        own = [each.description for each in self.own.nulls]
        return self.nulls.describe(self.names, planting) + own

    def planting(self, found: bool) -> signal.Name:
        """What to plant for the gates, given whether anything was found in the real data."""
        return self.nulls.operating(found) if CLAIMS[self.settings.claim].with_signal else "none"

    def draw(self, scenario: Scenario, start: int, count: int) -> tuple[Draws, jax.Array]:
        indices = np.arange(start, start + count, dtype=np.int32)
        key = key_of(self.settings, *scenario)
        if scenario.signal != "own":
            return self.nulls.draw(scenario.null, scenario.signal, key, indices)
        null = self.own.null(scenario.null)
        assert null
        return null.draw(self.study, key, indices)

    def _score(
        self, scenario: Scenario, first: int, runner: int, done: Batch, effects: jax.Array
    ) -> Scored:
        """The batch that starts at replicate `first`, as the runner with this index left it."""
        terms = self.settings.level, self.settings.listing, self.settings.reports
        strong = scenario.signal == "strong"
        outcomes = score_by_part(self.study.hypotheses, done, effects, *terms, strong=strong)
        outcomes = self.own.scored(outcomes, done, effects, self.study, self.settings)
        return Scored(outcomes, next(filter(None, done.errors), None))

    def _batch(
        self, scenario: Scenario, runners: Sequence[Runner], first: int, size: int
    ) -> list[Scored]:
        (draws, effects), scored = self.draw(scenario, first, size), {}
        # Neighbouring batches begin with different runners, which so compile side by side.
        for index in np.roll(np.arange(len(runners)), first // size).tolist():
            scored[index] = self._score(scenario, first, index, runners[index](draws), effects)
        return [scored[index] for index in sorted(scored)]

    def run(
        self, scenario: Scenario, runners: Sequence[Runner], start: int, count: int
    ) -> Iterator[list[Scored]]:
        """Each runner's outcomes on the same draws: whole batches, in order, that cover `count`."""
        workers = max(runner.workers or 0 for runner in runners)
        work = partial(self._batch, scenario, runners)
        return self.driver.run(work, start, count, workers, len(runners))

    def reader(
        self,
        scenario: Scenario,
        runner: Runner,
        cache: ReplicateCache | None = None,
        *,
        read_ahead: bool = False,
    ) -> Reader:
        """One runner's outcomes in one scenario."""

        def work(first: int, size: int) -> Scored:
            return self._batch(scenario, [runner], first, size)[0]

        replicates = Replicates(self.driver, work, self.dtype, runner.workers)
        # A sparse draw is made by the host, which has no time to spare for reading ahead.
        return Reader(replicates, cache, read_ahead=read_ahead and not self.study.sparse)
