"""Making, combining and using e-values: evidence whose mean under the null is at most one."""

from typing import Any

import numpy as np

from calibrant.errors import InputError
from calibrant.evidence.arrays import library, numbers, p_values_of, rate, require, sequence
from calibrant.evidence.multiplicity import adjust


def p_to_e(p: Any, kappa: Any = 0.5) -> Any:
    """The calibrator kappa * p ** (kappa - 1). The default is POPPER's 0.5 / sqrt(p).

    Choose `kappa` before seeing p; a smaller one pays more for very small p-values.

    Args:
        p: P-values, of any shape.
        kappa: Between 0 and 1.

    >>> from calibrant import evidence
    >>> print(evidence.p_to_e(0.01))
    5.0
    """
    p, kappa = p_values_of(p, library(p, kappa)), rate(kappa, "kappa")
    with np.errstate(divide="ignore"):
        return kappa * p ** (kappa - 1)


def p_to_e_mixture(p: Any) -> Any:
    """`p_to_e` averaged over kappa from 0 to 1, which leaves nothing to choose.

    Args:
        p: P-values, of any shape.

    >>> from calibrant import evidence
    >>> print(evidence.p_to_e_mixture(0.01).round(2))
    4.45
    """
    xp, p = library(p), p_values_of(p)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        s = -xp.log(p)
        series = 1 / 2 + s / 6 + s**2 / 24 + s**3 / 120 + s**4 / 720
        closed = (xp.expm1(s) - s) / s**2
    return xp.where(p == 0, xp.inf, xp.where(s < 0.02, series, closed))


def e_to_p(e: Any) -> Any:
    """1 / e, at most 1: a p-value, by Markov's inequality. NaN stays NaN.

    Args:
        e: E-values, of any shape.

    >>> from calibrant import evidence
    >>> print(evidence.e_to_p([20, 0.5]))
    [0.05 1.  ]
    """
    e = numbers(e, "e-values")
    require(e, lambda v: ~(v < 0), "Every e-value must be 0 or more, or NaN")
    return 1 / library(e).maximum(e, 1)


def _combinable(e: Any, xp: Any) -> Any:
    e = sequence(e, "e-values", xp)
    require(e, lambda v: v >= 0, "Every e-value must be 0 or more")
    return e


def product(e: Any) -> Any:
    """Combine along the last axis e-values that each come from fresh data. A zero is final.

    Args:
        e: The e-values.

    >>> from calibrant import evidence
    >>> print(evidence.product([5, 4]))
    20.0
    """
    xp = library(e)
    e = _combinable(e, xp)
    with np.errstate(all="ignore"):
        direct, by_logs = xp.prod(e, axis=-1), xp.exp(xp.log(e).sum(axis=-1))
    in_range = xp.isfinite(direct) & (direct > 0)
    return xp.where((e == 0).any(axis=-1), 0, xp.where(in_range, direct, by_logs))[()]


def average(e: Any, weights: Any = None) -> Any:
    """Combine along the last axis e-values that may share data. Fix `weights` beforehand.

    Args:
        e: The e-values.
        weights: One for each, zero or more. By default they are equal.

    >>> from calibrant import evidence
    >>> print(evidence.average([10, 2], weights=[3, 1]))
    8.0
    """
    xp = library(e, weights)
    e = _combinable(e, xp)
    weights = xp.ones(e.shape[-1]) if weights is None else sequence(weights, "weights", xp)
    if not len(weights) or weights.shape != e.shape[-1:]:
        raise InputError("An average needs at least one e-value, and one weight for each.")
    require(weights, lambda v: np.isfinite(v) & (v >= 0), "Every weight must be 0 or more")
    require(weights.sum(), lambda v: v > 0, "The sum of the weights must be above 0")
    return (xp.where(weights > 0, e, 0) * weights).sum(axis=-1) / weights.sum()


def e_bh(e: Any, level: Any = 0.05) -> Any:
    """Which of a vector of e-values are discoveries, with the FDR at most `level`.

    This is Benjamini-Hochberg on 1 / e, and holds under any dependence. NaN is outside the family.

    Args:
        e: One e-value per hypothesis.
        level: The false discovery rate to keep.

    >>> from calibrant import evidence
    >>> print(evidence.e_bh([100, 40, 2]))
    [ True  True False]
    """
    adjusted = adjust(e_to_p(e), "bh")
    at_threshold = 1 + 4 * np.finfo(adjusted.dtype).eps
    return adjusted <= rate(level, "level") * at_threshold
