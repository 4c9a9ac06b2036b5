"""Confidence bounds from a fixed-size summary of any number of losses.

Each loss is split between the two grid points around it, keeping its mean. Log wealth is concave
in the loss, so the summary never overstates the evidence. Summaries merge by addition.
"""

import numpy as np

from calibrant.evidence.betting import Side, log_e_value, log_growth
from calibrant.numerics.types import Floats

GRID = np.sin(np.linspace(0, np.pi / 2, 257)) ** 2


def summarise(losses: Floats) -> Floats:
    left = np.minimum(np.searchsorted(GRID, losses, side="right") - 1, len(GRID) - 2)
    share = (losses - GRID[left]) / (GRID[left + 1] - GRID[left])
    both = np.bincount(np.r_[left, left + 1], np.r_[1 - share, share], minlength=len(GRID))
    return np.asarray(both, dtype=np.float64)


def limit(summary: Floats, side: Side, risk: float) -> float:
    """The tightest value that the mean is shown to be below, or above, at this risk."""
    seen = summary > 0
    shown, open_ = (1.0, 0.0) if side == "below" else (0.0, 1.0)
    for _ in range(20):
        middle = (shown + open_) / 2
        if log_e_value(summary[seen] @ log_growth(GRID[seen], middle, side)) >= -np.log(risk):
            shown = middle
        else:
            open_ = middle
    return shown
