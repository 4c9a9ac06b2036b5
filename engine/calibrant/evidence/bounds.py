"""A confidence sequence for the mean of losses in [0, 1], by betting on every candidate at once.

Against a candidate mean m, a bet with odds c multiplies its wealth by (1 + c x) / (1 + c m) at a
loss x. That is the bet of `betting` with the fraction c m / (1 + c m). With the odds fixed rather
than the fraction, one sum of log(1 + c x) serves every m, so the candidates need no grid.
"""

from functools import partial
from typing import Any

import jax
import numpy as np

from calibrant.evidence.arrays import library, losses_of, rate, running

ODDS = 2.0 ** np.arange(-11, 15)


def _lower(sums: Any, count: Any, risk: Any) -> Any:
    """The largest mean against which the average wealth of the bets has reached 1 / risk."""
    xp = library(sums)
    count = count[:, None]
    surplus = sums - xp.log(len(ODDS) / risk)
    mean = xp.max(xp.expm1(xp.maximum(surplus, 0) / count) / ODDS, axis=-1, keepdims=True)
    # The best bet alone rules out that mean. Log wealth is convex and falling in the mean, so
    # Newton steps from there add the other bets and cannot overshoot.
    for _ in range(2):
        log_wealth = surplus - count * xp.log1p(ODDS * mean)
        best = xp.max(log_wealth, axis=-1, keepdims=True)
        wealth = xp.exp(log_wealth - best)
        total = wealth.sum(axis=-1, keepdims=True)
        slope = count * (wealth * ODDS / (1 + ODDS * mean)).sum(axis=-1, keepdims=True) / total
        mean = xp.maximum(mean + (best + xp.log(total)) / slope, 0)
    return mean[..., 0]


def _both(losses: Any, risk: Any) -> tuple[Any, Any]:
    xp = library(losses)
    lower = running(
        xp.stack([losses, 1 - losses]),
        lambda piece: xp.log1p(piece[..., None] * ODDS),
        partial(_lower, risk=risk / 2),
    )
    lower = lower * (1 - 32 * xp.finfo(lower.dtype).eps)  # rounding must only widen the bounds
    return lower[0], 1 - lower[1]


_compiled = jax.jit(_both)


def mean_bounds(losses: Any, risk: Any = 0.01) -> tuple[Any, Any]:
    """The lower and the upper bound on the mean after each loss, along the last axis.

    The chance that the mean is ever outside them is at most `risk`: half of it on each side.

    Args:
        losses: Values from 0 to 1, along the last axis.
        risk: The chance of error, over all the looks together.

    >>> from calibrant import evidence
    >>> lower, upper = evidence.mean_bounds([0, 1] * 500)
    >>> print(lower[-1].round(2), upper[-1].round(2))
    0.43 0.57
    """
    xp = library(losses, risk)
    both = _both if xp is np else _compiled
    bounds: tuple[Any, Any] = both(losses_of(losses, xp), rate(risk, "risk"))
    return bounds
