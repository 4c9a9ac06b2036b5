"""Scoring a method's result against the truth. Every loss is a function of these few counts."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from calibrant.core.cache import Outcomes
from calibrant.device import batch_program, on_cpu, over_rows
from calibrant.evidence.arrays import library
from calibrant.evidence.multiplicity import Correction, adjust, discoveries
from calibrant.methods.protocol import AnyArray, Batch, Result
from calibrant.methods.wald import half_width

TAIL = 1 / 50
"""The far tail, as a share of the level."""
THRESHOLDS = np.r_[10 ** np.arange(-6, -1, 0.5), np.arange(1, 11) / 10]

_COUNTS = ("nulls", "positives", "tail", "discoveries", "false", "planted")
OUTCOME = np.dtype(
    [
        *((name, "<f8") for name in (*_COUNTS, "missed", "failed", "auc", "bias")),
        *((name, "<f8", 2) for name in ("intervals", "outside")),
        ("below", "<f8", len(THRESHOLDS)),
    ]
)
"""What is kept of a replicate. `nulls` is the number of null features in the family."""
Reports = Literal["list", "pvalues", "intervals", "auc", "rule"]


def listed(result: Result, level: float, correction: Correction) -> jax.Array:
    """The list as delivered: the method's own if it has one."""
    if result.called is not None:
        return jnp.asarray(result.called)
    log_p = result.log_p if result.kept is None else jnp.where(result.kept, result.log_p, jnp.nan)
    return discoveries(jnp.asarray(log_p), level, correction)


@batch_program(3)
def count_batch(
    results: Result, effects: jax.Array, level: float, correction: Correction
) -> jax.Array:
    def one(pair: tuple[Result, jax.Array]) -> jax.Array:
        result, null, planted = pair[0], pair[1] == 0, jnp.abs(pair[1]) > 0
        called = listed(result, level, correction) & (null | planted)
        # The margin counts a p-value that equals a threshold, whatever its rounding.
        cuts = jnp.log(jnp.r_[jnp.inf, level, TAIL * level, THRESHOLDS]) + 1e-6
        below = jnp.sum(jnp.where(null, result.log_p, jnp.nan) <= cuts[:, None], axis=1)
        return jnp.r_[below[:3], called.sum(), (called & null).sum(), planted.sum(), below[3:]]

    return over_rows(one, (results, effects))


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


def _recovered(result: Result, effects: AnyArray, level: float) -> tuple[Any, Any, Any]:
    """Per replicate: the falls and rises that were found, those tested, and if anything was."""
    xp = library(effects)
    log_p, null = result.log_p, effects == 0
    tested = ~xp.isnan(log_p)
    ordered = xp.sort(xp.where(null, xp.nan_to_num(log_p), xp.inf), axis=1)
    decile = xp.maximum(null.sum(axis=1, keepdims=True) - 1, 0) // 10
    found = log_p <= xp.minimum(xp.log(level), xp.take_along_axis(ordered, decile, axis=1))
    if result.called is not None:
        found &= result.called | (log_p > xp.log(level / log_p.shape[1]))
    sides = xp.stack([effects < 0, effects > 0]) & tested
    return (sides & found).sum(axis=2), sides.sum(axis=2), tested.any(axis=1)


_recovered_on_device = batch_program()(_recovered)


def _missed(result: Result, effects: jax.Array, level: float) -> NDArray[np.float64]:
    """The share of the tested effects that are not significant, or do not stand out from the nulls.

    One that even Bonferroni would call is also missed if the method's own list leaves it out.
    Only the better direction counts, since a test may be one-sided.
    """
    if on_cpu():  # where NumPy sorts far faster than XLA, and has nothing to compile
        found, tested, anything = _recovered(jax.device_get(result), np.asarray(effects), level)
    else:
        found, tested, anything = jax.device_get(_recovered_on_device(result, effects, level))
    missed = 1 - (found / np.maximum(tested, 1)).max(axis=0)
    return np.where(tested.any(axis=0) | ~anything, missed, np.nan)


def as_delivered(result: Result, level: float, reports: Reports) -> Result:
    """Reduce a result to what the claim is about."""
    bare = Result(result.log_p, result.estimate)
    if reports == "list":
        own = (
            result.called
            if result.padj is None or result.called is not None
            else result.padj <= level
        )
        return bare._replace(kept=result.kept, called=own)
    if reports == "intervals" and result.error is not None and result.df is not None:
        half = half_width(result.error, result.df, level)
        return bare._replace(ci_low=result.estimate - half, ci_high=result.estimate + half)
    if reports == "intervals":
        return bare._replace(ci_low=result.ci_low, ci_high=result.ci_high)
    return bare._replace(auc=result.auc) if reports == "auc" else bare


@jax.jit
def _cover(result: Result, effects: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Intervals and misses, among null and among planted features; and the bias of the latter."""
    assert result.ci_low is not None and result.ci_high is not None
    given = ~jnp.isnan(result.ci_low) & ~jnp.isnan(result.ci_high)
    kinds = jnp.stack([effects == 0, jnp.abs(effects) > 0], axis=1) & given[:, None]
    outside = (effects < result.ci_low) | (effects > result.ci_high)
    excess = jnp.where(kinds[:, 1], (result.estimate - effects) * jnp.sign(effects), jnp.nan)
    return kinds.sum(axis=2), (kinds & outside[:, None]).sum(axis=2), jnp.nanmean(excess, axis=1)


def _score_rule(batch: Batch) -> Outcomes:
    """A met rule is the one discovery. `auc` holds the one estimate, of whatever kind."""
    seen = np.zeros(len(batch.errors), OUTCOME)
    seen["discoveries"], seen["auc"] = batch.result.called, batch.result.estimate
    seen["missed"] = 1 - seen["discoveries"]
    seen["failed"] = [error is not None for error in batch.errors]
    return seen


def score(
    batch: Batch,
    effects: jax.Array,
    level: float,
    correction: Correction,
    reports: Reports = "list",
    *,
    strong: bool = False,
) -> Outcomes:
    """`strong` says that these draws are the positive control."""
    if reports == "rule":
        return _score_rule(batch)
    result = as_delivered(batch.result, level, reports)
    counts = np.asarray(count_batch(result, effects, level, correction))
    seen = np.zeros(len(counts), OUTCOME)
    for column, name in enumerate(_COUNTS):
        seen[name] = counts[:, column]
    seen["below"] = counts[:, len(_COUNTS) :]
    seen["failed"] = [error is not None for error in batch.errors] or 0
    seen["auc"] = np.nan if result.auc is None else result.auc
    seen["bias"] = np.nan
    if result.ci_low is not None and result.ci_high is not None:
        seen["intervals"], seen["outside"], seen["bias"] = _cover(result, effects)
    features = effects.shape[1]
    if reports == "list" and batch.result.padj is not None:
        p = np.exp(np.minimum(np.asarray(result.log_p, np.float64), 0))
        pairs = zip(p, np.asarray(batch.result.padj), strict=True)
        family = np.array([implied_family(*pair, features) for pair in pairs])
        seen["nulls"] = np.maximum(seen["nulls"], family * (1 - seen["planted"] / features))
    if strong and reports == "auc":
        seen["missed"] = np.clip(2 - 2 * seen["auc"], 0, 1)
    elif strong:
        seen["missed"] = _missed(result, effects, level)
    return seen
