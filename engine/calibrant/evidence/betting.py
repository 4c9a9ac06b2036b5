"""Testing the mean of losses in [0, 1] by betting (Waudby-Smith and Ramdas 2024).

A bettor stakes a fixed fraction of their wealth on each loss falling below a bound, or above it.
If the true mean is on the other side, the wealth is a supermartingale, so it ever reaches 1 / risk
with probability at most risk. Averaging over a grid of fractions keeps that guarantee, and leaves
a state that is a sum of logs: it vectorises, resumes and merges by addition.
"""

from typing import Any, Literal

import numpy as np

from calibrant.errors import unknown
from calibrant.evidence.arrays import library, losses_of, numbers, rate, running

Side = Literal["below", "above"]

FRACTIONS = np.array([0.99, 0.8, 0.6, 0.45, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.003, 0.001])
WEIGHTS = np.array([0.36, *[0.1] * 4, *[0.04] * 5, 0.02, 0.02])
"""The boldest bet has the most weight: it is the best one when losses vary little."""


def log_growth(losses: Any, bound: Any, side: Side) -> Any:
    """The log of the factor by which a loss multiplies each bet's wealth, on a new last axis.

    This is the inner step of a gate, and trusts its caller to keep losses in [0, 1].

    Args:
        losses: Values from 0 to 1, of any shape.
        bound: The mean that the bets are against.
        side: "below" or "above": where the bets say that the mean is.

    >>> from calibrant import evidence
    >>> evidence.log_growth([0.0, 1.0], 0.075, "below").shape
    (2, 12)
    """
    if side not in ("below", "above"):
        raise unknown("side", side, ("below", "above"))
    xp = library(losses, bound)
    losses = numbers(losses, "losses", xp)
    gain = (bound - losses) / (1 - bound) if side == "below" else (losses - bound) / bound
    return xp.log1p(gain[..., None] * FRACTIONS)


def log_e_value(log_wealth: Any) -> Any:
    """Mix the bets, which lie along the last axis.

    Args:
        log_wealth: The sum of `log_growth` over the losses so far.

    >>> from calibrant import evidence
    >>> log_wealth = evidence.log_growth([0.0] * 100, 0.075, "below").sum(axis=0)
    >>> print(evidence.log_e_value(log_wealth).round(1))
    6.8
    """
    xp, log_wealth = library(log_wealth), numbers(log_wealth, "log wealth")
    best = xp.max(log_wealth, axis=-1, keepdims=True)
    return best[..., 0] + xp.log(xp.sum(xp.exp(log_wealth - best) * WEIGHTS, axis=-1))


def log_e_process(losses: Any, bound: Any, side: Side) -> Any:
    """The log of the evidence that the mean is on `side` of `bound`, after each loss.

    If it is not, this ever reaches log(1 / risk) with probability at most risk. The losses need
    not be independent: it is enough that each one's mean, given those before it, is not on `side`.

    Args:
        losses: Values from 0 to 1, along the last axis.
        bound: The mean that the bets are against.
        side: "below" or "above": where the bets say that the mean is.

    >>> from calibrant import evidence
    >>> print(evidence.log_e_process([0.0] * 100, 0.075, "below")[[9, 99]].round(1))
    [0.5 6.8]
    """
    bound = rate(bound, "bound")
    return running(
        losses_of(losses, library(losses, bound)),
        lambda piece: log_growth(piece, bound, side),
        lambda log_wealth, _: log_e_value(log_wealth),
    )
