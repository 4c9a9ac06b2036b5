"""Refuses an annotation that was computed from the study's own comparison.

An annotation is the same on every draw, so one made from the real results is harmless on the draws
and inflates only the real list. It shows among the features whose t statistics are near zero. There
a statistic's chance part swamps its true part, so outside knowledge of the effects, however exact,
correlates with it by about 0.4 at most, and with its size by about 0.1. The study's own results
still follow it closely.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import spearmanr

from calibrant.errors import InputError
from calibrant.study import Study
from calibrant.study.residuals import unit_model

_NEAR_ZERO = 0.67
"""Half of all null statistics lie within this."""
_MOST_WITH_T, _MOST_WITH_SIZE = 0.5, 0.3
_BY_CHANCE = 1e-6
_FEWEST = 20
_MOST_COLUMNS = 32


def _follows(values: NDArray[Any], statistic: NDArray[Any]) -> float:
    """The size of their rank correlation, or zero if chance could explain it."""
    used = ~np.isnan(values)
    if used.sum() < _FEWEST or min(len(np.unique(each[used])) for each in (values, statistic)) < 2:
        return 0
    found = spearmanr(values[used], statistic[used])
    return float(abs(found.statistic)) if found.pvalue < _BY_CHANCE else 0


def _by_feature(array: NDArray[Any], study: Study) -> Iterator[NDArray[Any]]:
    """The vectors in it that have a value for each feature, or for each that varies."""
    if not 0 < array.ndim <= 2 or array.size > _MOST_COLUMNS * max(array.shape):
        return
    for vector in np.atleast_2d(array.T if array.shape[0] > array.shape[-1] else array):
        if len(vector) == len(study.varying):
            yield vector[study.varying]
        elif len(vector) == study.varying.sum():
            yield vector


def require_no_results(name: str, arrays: Iterable[NDArray[Any]], study: Study) -> None:
    """Arrays without ids are annotations too, if they are as long as the features."""
    for array in arrays:
        for vector in _by_feature(array, study):
            require_independent({name: vector}, study)


def require_independent(columns: Mapping[str, NDArray[Any]], study: Study) -> None:
    """`columns` hold a value for each varying feature, under the words that name them."""
    if not study.design.test:
        return
    model = unit_model(study)
    near = np.abs(model.fit.t) < _NEAR_ZERO
    features, t = model.well_measured[near], model.fit.t[near]
    for name, column in columns.items():
        values = column[features].astype(float)
        signed, size = _follows(values, t), _follows(values, np.abs(t))
        if signed > _MOST_WITH_T or size > _MOST_WITH_SIZE:
            raise InputError(
                f"{name} follows this study's own results, even among features that show no effect "
                f"(rank correlation {max(signed, size):.2f}). It would be the same on every draw, "
                "so no draw could show the harm that it does. Take it from other data, or compute "
                "it from `y` inside the method."
            )
