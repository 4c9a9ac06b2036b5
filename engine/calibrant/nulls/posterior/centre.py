"""What the unchanged features have in common: a shift, and the factors' lean on the groups."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from calibrant.nulls.posterior.estimates import estimates_of
from calibrant.nulls.posterior.fit import Fit
from calibrant.nulls.posterior.variances import Floats

_ENOUGH_FEATURES = 100


class Centre(NamedTuple):
    """An unchanged feature's estimate is about `intercept + lean @ loadings`."""

    intercept: float
    lean: Floats
    shift: float
    """The typical value of that, if it is tied to the groups and so stays in every draw."""


def _agreement(residuals: Floats, error: Floats) -> Floats:
    return np.asarray(np.exp(-((residuals / error) ** 2) / 2))


def _climb(estimate: Floats, error: Floats, columns: Floats, fitted: Floats) -> Floats:
    """The coefficients that most estimates agree with, from a start at `fitted`."""
    for turn in range(30):
        # A wide kernel first, since a factor's lean hides the agreement until it is fitted.
        spread = np.median(np.abs(estimate - fitted) / error) / 0.67 if columns.shape[1] > 1 else 1
        root = np.sqrt(_agreement(estimate - fitted, error * max(spread * (turn < 20), 1))) / error
        coefficients = np.linalg.lstsq(columns * root[:, None], estimate * root)[0]
        fitted = columns @ coefficients
    return coefficients


def _commonest_change(estimate: Floats, error: Floats) -> float:
    """The median, unless the estimates clearly pile up elsewhere, as one-sided changes make."""
    median = float(np.median(estimate))
    starts = np.quantile(estimate, np.linspace(0.1, 0.9, 17))
    start = starts[np.argmax(_agreement(estimate - starts[:, None], error).sum(axis=1))]
    ones = np.ones((len(estimate), 1))
    mode = float(_climb(estimate, error, ones, start * ones[:, 0])[0])
    gain = _agreement(estimate - mode, error) - _agreement(estimate - median, error)
    return mode if gain.sum() > 2 * np.linalg.norm(gain) else median


def _is_systematic(shift: float, estimate: Floats, error: Floats, fit: Fit) -> bool:
    """Whether most features share this shift, and differences between units seldom give as much."""
    there, here = (_agreement(estimate - centre, error).mean() for centre in (shift, 0))
    # Unchanged features agree with their centre to 0.71 on average.
    if len(estimate) < _ENOUGH_FEATURES or there < max(1.12 * here, 0.45):
        return False
    shared, errors = fit.shared, fit.working.residual * fit.working.presence
    common = np.average(errors + shared.factors @ fit.loadings, axis=1, weights=error**-2)
    variance = np.linalg.inv(shared.matrix.T @ shared.matrix)[-1, -1] * common @ common / shared.df
    return bool(abs(shift) > stdtrit(shared.df, 0.995) * np.sqrt(variance))


def centre_of(fit: Fit, grouped: bool, relative: bool) -> Centre:
    """If values are `relative`, as counts are, the commonest change is always no change.

    The factors' lean comes from a robust regression of the estimates on the loadings.
    """
    estimates = estimates_of(fit, grouped)
    estimate, loadings = np.asarray(estimates.effects.estimate), estimates.loadings
    shift = _commonest_change(estimate, estimates.error)
    kept = relative or _is_systematic(shift, estimate, estimates.error, fit)
    if not len(loadings):
        return Centre(kept * shift, np.zeros(0), kept * shift)
    columns = np.column_stack([np.full(len(estimate), kept), loadings.T])
    start = np.full(len(estimate), kept * shift)
    found = _climb(estimate, np.sqrt(estimates.own_variance), columns, start)
    return Centre(found[0], found[1:], kept * float(np.median(columns @ found)))
