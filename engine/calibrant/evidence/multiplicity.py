"""Corrections for testing many features. NaN means not tested, and is outside the family."""

from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp
from jax import lax

from calibrant.errors import InputError, unknown
from calibrant.evidence.arrays import library, p_values_of

Correction = Literal["bh", "holm", "bonferroni", "none"]


def _multiplier(correction: Correction, rank: Any, family: Any) -> Any:
    """What the p-value of a one-based rank is multiplied by."""
    return {"bh": family / rank, "holm": family - rank + 1, "bonferroni": family, "none": 1}[
        correction
    ]


def adjust(p: Any, correction: Correction = "bh") -> Any:
    """Adjusted p-values of a vector, in the array library of the input.

    Args:
        p: One p-value per hypothesis. NaN is outside the family.
        correction: "bh", "holm", "bonferroni" or "none".

    >>> from calibrant import evidence
    >>> print(evidence.adjust([0.01, 0.04], "holm"))
    [0.02 0.04]
    """
    if correction not in get_args(Correction):
        raise unknown("correction", correction, get_args(Correction))
    xp, p = library(p), p_values_of(p)
    if p.ndim != 1:
        raise InputError(
            f"A family is one vector, not of shape {p.shape}. Use jax.vmap for several."
        )
    order = xp.argsort(p)
    scaled = p[order] * _multiplier(correction, xp.arange(1, len(p) + 1), xp.sum(~xp.isnan(p)))
    scaled = xp.where(scaled < 1, scaled, 1)
    if correction == "bh":
        scaled = xp.minimum.accumulate(scaled[::-1])[::-1]
    else:
        scaled = xp.maximum.accumulate(scaled)
    return xp.where(xp.isnan(p), xp.nan, scaled[xp.argsort(order)])


def discoveries(log_p: jax.Array, level: jax.Array | float, correction: Correction) -> jax.Array:
    """Where `adjust` would be at most `level`, found without sorting.

    The number of discoveries is a fixed point of counting the p-values under the threshold that
    it implies: the largest for Benjamini-Hochberg's step up, and the smallest for Holm's step down.
    """
    family = jnp.sum(~jnp.isnan(log_p))

    def passing(count: jax.Array) -> jax.Array:
        rank = jnp.clip(count if correction == "bh" else count + 1, 1, family)
        return log_p <= jnp.log(level / _multiplier(correction, rank, family))

    start = family if correction == "bh" else jnp.zeros_like(family)
    _, count = lax.while_loop(
        lambda counts: counts[0] != counts[1],
        lambda counts: (counts[1], passing(counts[1]).sum()),
        (start, passing(start).sum()),
    )
    return passing(count)
