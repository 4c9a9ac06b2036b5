"""Scoring a method's result against the truth. Every loss is a function of these few counts."""

from functools import partial
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from calibrant.device import over_replicates
from calibrant.evidence.multiplicity import Correction, adjust, discoveries
from calibrant.methods.protocol import Batch, Result

TAIL = 1 / 50
"""The far tail, as a share of the level."""
THRESHOLDS = np.r_[10 ** np.arange(-6, -1, 0.5), np.arange(1, 11) / 10]

_COUNTS = ("nulls", "positives", "tail", "discoveries", "false", "planted")
OUTCOME = np.dtype(
    [*((name, "<f8") for name in (*_COUNTS, "missed", "failed")), ("below", "<f8", len(THRESHOLDS))]
)
Outcomes: TypeAlias = NDArray[Any]
"""One `OUTCOME` record per replicate. `nulls` is the number of null features in the family."""


def listed(result: Result, level: float, correction: Correction) -> jax.Array:
    """The list as delivered: the method's own if it has one."""
    if result.called is not None:
        return jnp.asarray(result.called)
    log_p = result.log_p if result.kept is None else jnp.where(result.kept, result.log_p, jnp.nan)
    return discoveries(jnp.asarray(log_p), level, correction)


@partial(jax.jit, static_argnums=3)
def count_batch(
    results: Result, effects: jax.Array, level: float, correction: Correction
) -> jax.Array:
    def one(pair: tuple[Result, jax.Array]) -> jax.Array:
        result, null = pair[0], pair[1] == 0
        called = listed(result, level, correction)
        # The margin counts a p-value that equals a threshold, whatever its rounding.
        cuts = jnp.log(jnp.r_[jnp.inf, level, TAIL * level, THRESHOLDS]) + 1e-6
        below = jnp.sum(jnp.where(null, result.log_p, jnp.nan) <= cuts[:, None], axis=1)
        return jnp.r_[below[:3], called.sum(), (called & null).sum(), (~null).sum(), below[3:]]

    return over_replicates(one, (results, effects))


def implied_family(p: NDArray[np.float64], padj: NDArray[np.float64], most: int) -> float:
    """How many tests the method's own adjustment allows for.

    A method that filters by the labels is sound if it still adjusts over all features, and then
    its survivors must not be taken for the whole family.
    """
    usable = (p > 1e-300) & (padj < 1)
    if not usable.any():
        return most if (padj == 1).any() and np.nanmin(p) * np.sum(~np.isnan(p)) < 1 else 0
    tested = np.sum(~np.isnan(padj))
    ranks = np.searchsorted(np.sort(p[~np.isnan(padj)]), p[usable], side="right")
    step_up = np.max(padj[usable] / p[usable] * ranks)
    rebuilt = adjust(np.where(np.isnan(padj), np.nan, p)) * step_up / tested
    if np.allclose(rebuilt[usable], padj[usable], rtol=0.01):
        return float(min(step_up, most))
    return float(min(np.max(padj[usable] / p[usable]), most))


def _missed(result: Result, effects: NDArray[np.floating], level: float) -> float:
    """The share of the tested effects that are not significant, or do not stand out from the nulls.

    One that even Bonferroni would call is also missed if the method's own list leaves it out.
    """
    log_p, planted = np.asarray(result.log_p), effects != 0
    tested = planted & ~np.isnan(log_p)
    if not tested.any():
        return np.nan
    crowd = (
        np.quantile(np.nan_to_num(log_p[~planted]), 0.1, method="lower") if not planted.all() else 0
    )
    found = log_p <= min(np.log(level), crowd)
    if result.called is not None:
        found &= np.asarray(result.called) | (log_p > np.log(level / len(log_p)))
    return 1 - float(found[tested].mean())


def as_delivered(result: Result, level: float, lists: bool) -> Result:
    """Reduce a result to what is judged: its p-values and, if the claim is about one, its list."""
    if not lists:
        return Result(result.log_p, result.estimate)
    called = result.called
    if called is None and result.padj is not None:
        called = result.padj <= level
    return Result(result.log_p, result.estimate, result.kept, called=called)


def score(
    batch: Batch,
    effects: jax.Array,
    level: float,
    correction: Correction,
    *,
    lists: bool,
    strong: bool,
) -> Outcomes:
    """`lists` says whether the claim is about a list; `strong`, whether this is the positive control."""
    result = as_delivered(batch.result, level, lists)
    counts = np.asarray(count_batch(result, effects, level, correction))
    seen = np.zeros(len(counts), OUTCOME)
    for column, name in enumerate(_COUNTS):
        seen[name] = counts[:, column]
    seen["below"] = counts[:, len(_COUNTS) :]
    seen["failed"] = [error is not None for error in batch.errors] or 0
    features = effects.shape[1]
    if lists and batch.result.padj is not None:
        p, padj = (
            np.exp(np.minimum(np.asarray(result.log_p, np.float64), 0)),
            np.asarray(batch.result.padj),
        )
        family = np.array([implied_family(*each, features) for each in zip(p, padj, strict=True)])
        seen["nulls"] = np.maximum(seen["nulls"], family * (1 - seen["planted"] / features))
    if strong:
        result, truth = jax.device_get((result, effects))
        for index, row in enumerate(seen):
            row["missed"] = _missed(
                jax.tree.map(lambda f, i=index: f[i], result), truth[index], level
            )
    return seen
