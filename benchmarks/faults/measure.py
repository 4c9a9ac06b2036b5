"""A method's rate over a fixed number of replicates: stopping early would bias it."""

from typing import Any

import jax
import numpy as np
from scipy import stats

from calibrant.claims import CLAIMS
from calibrant.methods.protocol import Draws, Method
from calibrant.nulls import family_of
from calibrant.referee.settings import Settings
from calibrant.referee.stream import Scenario, Stream
from calibrant.runners.resolve import resolve
from calibrant.study import Study

Interval = tuple[float, float, float]


def _interval(losses: np.ndarray) -> Interval:
    mean, half = np.nanmean(losses), 1.96 * stats.sem(losses, nan_policy="omit")
    return mean, max(mean - half, 0), min(mean + half, 1)


def rates(
    study: Study, methods: list[str], claim: str, device: Any, count: int, signal: Any = "none"
) -> list[tuple[str, float, float, float]]:
    """Each method, and its claim's mean loss under the study's first null, with a 95% interval."""
    stream, rows = Stream(family_of(study), Settings(claim), device), []
    for name in methods:
        with resolve(name).prepare(study, 0.05) as run:
            losses = CLAIMS[claim].loss.of(
                stream.reader(Scenario(stream.names[0], signal), run).take(count)
            )
        rows.append((name, *_interval(losses)))
    return rows


def false_positive_rate(method: Method, study: Study, y: np.ndarray, device: Any) -> Interval:
    """The rate at 0.05 over null matrices `y` that were simulated independently."""
    with jax.default_device(device), method.prepare(study, 0.05) as run:
        keys = jax.random.split(jax.random.key(0), len(y))
        log_p = run(Draws(np.tile(study.x, (len(y), 1)), y, keys)).result.log_p
    return _interval(np.mean(np.asarray(log_p) <= np.log(0.05), axis=1))
