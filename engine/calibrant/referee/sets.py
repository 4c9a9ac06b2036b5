"""Which of the two null hypotheses a test of sets is to be judged by."""

from dataclasses import replace
from typing import cast

import jax
import numpy as np

from calibrant.methods.protocol import Runner
from calibrant.nulls import family_of, signal
from calibrant.nulls.sets import EVERYWHERE
from calibrant.referee.stream import Scenario, Stream

_TESTS, _FEWEST_RUNS, _MOST_RUNS = 100, 2, 24
_SELF_CONTAINED = 0.3
"""The share of the sets with p under 0.05, where all have changed alike, that marks such a test."""


def _is_competitive(stream: Stream, runner: Runner) -> bool:
    """By experiment: where all sets change alike, only a self-contained test finds them."""
    wanted = np.clip(-(-_TESTS // stream.study.hypotheses.count), _FEWEST_RUNS, _MOST_RUNS)
    scenario = Scenario(stream.names[0], cast(signal.Name, EVERYWHERE))
    size = min(stream.driver.batch, wanted) if runner.workers else stream.driver.batch
    batches = (runner(stream.draw(scenario, at, size)[0]) for at in range(0, wanted, size))
    log_p = np.concatenate([jax.device_get(each.result.log_p) for each in batches])[:wanted]
    return bool(np.sum(log_p <= np.log(0.05)) < _SELF_CONTAINED * np.sum(~np.isnan(log_p)))


def as_promised(stream: Stream, runner: Runner) -> Stream:
    """The stream whose truth is that of the null hypothesis which the method tests."""
    study = stream.study
    if not study.sets or not _is_competitive(stream, runner):
        return stream
    nulls = family_of(replace(study, design=replace(study.design, competitive=True)))
    return Stream(nulls, stream.settings, stream.device, stream.driver.batch, stream.own)
