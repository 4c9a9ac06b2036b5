"""Which of the two null hypotheses a test of sets is to be judged by.

That is found by experiment. Some sets are changed, first alone, and then with all other features
changed alike. A self-contained test finds them both times, and a competitive one only the first.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice

import jax
import numpy as np

from calibrant.methods.protocol import Runner
from calibrant.nulls import family_of
from calibrant.nulls.sets import ALONE, EVERYWHERE
from calibrant.numerics.types import Floats
from calibrant.referee.stream import Stream, key_of

_TESTS, _FEWEST_RUNS, _MOST_RUNS = 40, 4, 32
_MOST_EVIDENCE = 7
"""Of minus log p, whose mean is 1 for a null set."""


def _runs(stream: Stream, runner: Runner) -> Iterator[Floats]:
    """For each pair of draws, the log p of the changed sets: alone, and amid other changes."""
    size = min(stream.driver.batch, _FEWEST_RUNS) if runner.workers else stream.driver.batch
    key, null = key_of(stream.settings, ALONE), stream.names[0]
    for first in count(0, size):
        indices = np.arange(first, first + size, dtype=np.int32)
        drawn = [stream.nulls.draw(null, each, key, indices) for each in (ALONE, EVERYWHERE)]
        log_p = np.stack([jax.device_get(runner(draws).result.log_p) for draws, _ in drawn], 1)
        for pair, truth in zip(log_p, np.asarray(drawn[0][1]), strict=True):
            yield np.nan_to_num(pair[:, (np.abs(truth) > 0) & ~np.isnan(pair).all(axis=0)])


def _evidence(stream: Stream, runner: Runner) -> Floats:
    """The mean of minus log p, alone and amid other changes. A set that is left out has none."""
    log_p = np.zeros((2, 0))
    for done, pair in enumerate(islice(_runs(stream, runner), _MOST_RUNS), 1):
        log_p = np.hstack([log_p, pair])
        if done >= _FEWEST_RUNS and log_p.shape[1] >= _TESTS:
            break
    return np.asarray(np.minimum(-log_p, _MOST_EVIDENCE).sum(axis=1) / max(log_p.shape[1], 1))


def is_competitive(stream: Stream, runner: Runner) -> bool:
    alone, amid = _evidence(stream, runner)
    # Most of the evidence is lost; or there was little, and no more than chance gives is left.
    return bool(amid < 0.5 * alone or amid < min(0.8 * alone, 1.25))


def as_promised(stream: Stream, runner: Runner) -> Stream:
    """The stream whose truth is that of the null hypothesis which the method tests."""
    if not (study := stream.study).sets or not is_competitive(stream, runner):
        return stream
    nulls = family_of(replace(study, design=replace(study.design, competitive=True)))
    return Stream(nulls, stream.settings, stream.device, stream.driver.batch, stream.own)
