"""Any kind of values on the scale where effects add: logs, or log odds for proportions."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from calibrant.study.covariates import Matrix
from calibrant.study.study import Study

_EDGE = 1e-3
"""How close to 0 or 1 a proportion is allowed, so that its log odds are finite."""


def to_logs(study: Study, y: NDArray[np.floating], depth: Matrix | None = None) -> Matrix:
    """Samples by features, with NaN where nothing was measured.

    Counts are first brought to one `depth`, by default from their totals.
    """
    values = np.asarray(y, dtype=np.float64)
    if study.zeros_missing:
        values = np.where(values == 0, np.nan, values)
    if study.kind == "counts":
        depth = np.maximum(values.sum(axis=1, keepdims=True), 1) if depth is None else depth
        return np.asarray(np.log(values / depth * depth.mean() + 2))
    if study.kind == "intensities":
        lowest = np.quantile(values[values > 0], 0.01) if (values == 0).any() else 0
        return np.asarray(np.log(values + lowest))
    if study.kind == "proportions":
        return np.asarray(logit(np.clip(values / study.ceiling, _EDGE, 1 - _EDGE)))
    return values


def shifted(study: Study, y: NDArray[np.floating], change: Matrix) -> NDArray[np.float32]:
    """`y` after adding `change` on that scale. The result is still possible data of its kind."""
    if study.kind == "continuous":
        return np.where(study.zeros_missing & (y == 0), 0, y + change).astype(np.float32)
    change = np.clip(change, -3, 3)
    if study.kind == "proportions":
        moved = study.ceiling * expit(logit(y / study.ceiling) + change)
    else:
        moved = y * np.exp(change)
    return np.asarray(moved.round() if study.kind == "counts" else moved, np.float32)
