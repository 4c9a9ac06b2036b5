"""A method's rate over a fixed number of replicates: stopping early would bias it."""

from typing import Any

import numpy as np
from scipy import stats

from calibrant.claims import CLAIMS
from calibrant.methods.resolve import resolve
from calibrant.nulls import family_of
from calibrant.referee.settings import Settings
from calibrant.referee.stream import Feed, Scenario, Stream
from calibrant.study import Study


def rates(
    study: Study, methods: list[str], claim: str, device: Any, count: int, signal: Any = "none"
) -> list[tuple[str, float, float, float]]:
    """Each method, and its claim's mean loss under the study's first null, with a 95% interval."""
    stream, rows = Stream(family_of(study), Settings(claim), device), []
    for name in methods:
        with resolve(name).prepare(study, 0.05) as run:
            losses = CLAIMS[claim].loss.of(
                Feed(stream, Scenario(stream.names[0], signal), run).take(count)
            )
        mean, half = np.nanmean(losses), 1.96 * stats.sem(losses, nan_policy="omit")
        rows.append((name, mean, max(mean - half, 0), min(mean + half, 1)))
    return rows
