"""A time that may be censored, as one number.

A draw rearranges one number per sample. For survival that is the log-rank score: the event, less
the cumulative hazard up to its time (Peto and Peto 1972). To first order, a feature that multiplies
the hazard has a mean that is linear in that score. So an effect is planted along it, and the draws
of a tested number apply.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

_APART = 4e-6
"""The least distance between two scores, which float32 keeps at any score that can arise."""


class Outcomes(NamedTuple):
    """Each of the study's times, censored or not. No two have the same score."""

    times: NDArray[Any]
    """The distinct ones, in order."""
    scores: NDArray[np.float32]
    """A row for each: if it is censored, and if it is an event."""

    def score(self, time: ArrayLike, event: NDArray[np.bool_]) -> NDArray[np.float32]:
        return np.asarray(self.scores[np.searchsorted(self.times, time), event.astype(int)])

    def behind(self, scores: ArrayLike) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """For each score, the number of its time, and 1 for an event."""
        order = np.argsort(self.scores, axis=None)
        return np.divmod(order[np.searchsorted(self.scores.ravel(), scores, sorter=order)], 2)


def hazards(place: NDArray[np.intp], event: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Nelson and Aalen's hazard at each time. `place` is the number of each sample's time."""
    return np.asarray(np.bincount(place, event) / np.cumsum(np.bincount(place)[::-1])[::-1])


def outcomes_of(time: ArrayLike, event: NDArray[np.bool_]) -> Outcomes:
    times, place = np.unique(time, return_inverse=True)
    scores = (np.arange(2) - np.cumsum(hazards(place, event))[:, None]).ravel()
    order, steps = np.argsort(scores, kind="stable"), _APART * np.arange(len(scores))
    scores[order] = np.maximum.accumulate(scores[order] - steps) + steps
    return Outcomes(times, scores.reshape(-1, 2).astype(np.float32))
