"""What a claim is."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from calibrant.claims.outcome import Outcomes, Reports
from calibrant.evidence.multiplicity import Correction

TOLERANCE = 1.5
"""The bound on an error rate, as a multiple of the nominal one (Bradley's liberal criterion)."""


@dataclass(frozen=True)
class Loss:
    name: str
    words: str
    of: Callable[[Outcomes], NDArray[np.float64]]
    """A value in [0, 1] per replicate, or NaN where the replicate has nothing to say."""
    limits: Callable[[float], tuple[float, float]] = lambda level: (level, TOLERANCE * level)
    """From the claim's level, the nominal rate and the bound."""


@dataclass(frozen=True)
class Claim:
    loss: Loss
    correction: Correction
    """What turns p-values into a list, for a method that has no list of its own."""
    with_signal: tuple[Loss, ...]
    """The gates on draws with planted effects."""
    without_signal: tuple[Loss, ...]
    """The gates under the complete null."""
    reports: Reports = "list"
    """What the method must deliver."""
    nulls: tuple[str, ...] = ()
    """The nulls to use, if not the study's own."""
    reference: str | None = None
    """The built-in that serves as negative control, if not the null's own."""


def share(part: NDArray[np.float64], whole: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(part / np.where(whole > 0, whole, np.nan))
