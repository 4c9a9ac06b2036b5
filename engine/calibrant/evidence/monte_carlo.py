"""Permutation p-values that stay valid whenever the sampling stops (Fischer and Ramdas 2024).

Each function takes `exceeded`: along the last axis, whether each permuted statistic was at least
the observed one, ties included. It returns a p-value after each permutation.
"""

from typing import Any

import jax

from calibrant.errors import InputError
from calibrant.evidence.arrays import library, rate, require, sequence

_SHARE = 0.9
"""The bets are spread over limiting p-values from zero to this share of the level."""


def _tally(exceeded: Any, xp: Any) -> tuple[Any, Any, Any]:
    """The indicators, how many permutations have been drawn, and how many have exceeded."""
    exceeded = sequence(exceeded, "exceedances", xp)
    require(exceeded, lambda v: (v == 0) | (v == 1), "Every exceedance must be true or false")
    drawn = xp.arange(1, exceeded.shape[-1] + 1)
    return exceeded > 0, drawn, xp.cumsum(exceeded > 0, axis=-1)


def betting_p_values(exceeded: Any, level: Any = 0.05) -> Any:
    """One over the highest wealth so far of the binomial mixture strategy.

    After t permutations, of which k exceeded, the wealth is P(Binomial(t + 1, c) > k) / c, with
    c = 0.9 level. It reaches 1 / level in time if the limiting p-value is below c, and the p-value
    never goes below c: it serves one decision at `level`.

    Args:
        exceeded: Along the last axis, whether each permuted statistic reached the observed one.
        level: The level of the one decision.

    >>> from calibrant import evidence
    >>> print(evidence.betting_p_values([False] * 100)[-1].round(3))
    0.045
    """
    xp = library(exceeded, level)
    c = _SHARE * rate(level, "level")
    lost, t, k = _tally(exceeded, xp)
    # The tail is updated by its last term, P(Binomial(t + 1, c) = k), and that by ratios: in
    # float32 the incomplete beta function loses its digits after some thousands of permutations.
    growth = xp.where(lost, c * (t + 1) / xp.maximum(k, 1) - 1, (k - c * (t + 1)) / (t + 1 - k))
    term = xp.exp(xp.log1p(-c) + xp.cumsum(xp.log1p(growth), axis=-1))
    change = term * (t + 1 - k) / (t + 1) * xp.where(lost, -1 / c, 1 / (1 - c))
    wealth = 1 + xp.cumsum(change, axis=-1)
    return xp.maximum(1 / xp.maximum.accumulate(xp.maximum(wealth, 1), axis=-1), c)


def besag_clifford_p_values(exceeded: Any, patience: int = 10) -> Any:
    """h / (t + h - k) after t permutations of which k exceeded, final once k is h = `patience`.

    It is the largest that Besag and Clifford's p-value can still become. It falls without limit,
    so it suits a correction for many tests.

    Args:
        exceeded: Along the last axis, whether each permuted statistic reached the observed one.
        patience: How many exceedances end the sampling.

    >>> from calibrant import evidence
    >>> print(evidence.besag_clifford_p_values([False] * 990)[-1])
    0.01
    """
    if not isinstance(patience, jax.core.Tracer) and not (patience >= 1 and patience % 1 == 0):
        raise InputError(f"The patience must be a whole number of at least 1, not {patience}.")
    xp = library(exceeded, patience)
    lost, _, k = _tally(exceeded, xp)
    return patience / (patience + xp.cumsum(~lost & (k < patience), axis=-1))
