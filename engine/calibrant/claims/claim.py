"""What a claim is."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from calibrant.claims.outcome import Reports
from calibrant.core.gate import ErrorRate
from calibrant.evidence.multiplicity import Correction


@dataclass(frozen=True)
class Claim:
    loss: ErrorRate
    correction: Correction
    """What turns p-values into a list, for a method that has no list of its own."""
    with_signal: tuple[ErrorRate, ...]
    """The gates on draws with planted effects."""
    without_signal: tuple[ErrorRate, ...]
    """The gates under the complete null."""
    reports: Reports = "list"
    """What the method must deliver."""
    nulls: tuple[str, ...] = ()
    """The nulls to use, if not the study's own."""
    reference: str | None = None
    """The built-in that serves as negative control, if not the null's own."""


def share(part: NDArray[np.float64], whole: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(part / np.where(whole > 0, whole, np.nan))
