"""Permutation tests where values are missing. A gap stays with its sample, and the labels move.

Each feature is refitted on the units in which it was seen, so the labels are adjusted for the
covariates anew for every feature. Features then differ in their degrees of freedom, and max-T
compares them on the scale of a normal deviate. Where a relabelling leaves nothing to estimate, the
statistic is zero.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import lax
from numpy.typing import NDArray

from calibrant.numerics.linear import total
from calibrant.numerics.types import Floats
from calibrant.permutation import kernel, ranks
from calibrant.permutation.kernel import Tally, full_product
from calibrant.permutation.observed import values_of
from calibrant.permutation.scheme import Scheme
from calibrant.study import Study

_ALIASED = 1e-2
"""A column of which no more than this share of the length is left is determined by the others."""
_TIED = 2.0**-15
"""Correlations that are this close may differ only by rounding."""


class _Tile(NamedTuple):
    """Features are along the last axis."""

    scores: jax.Array
    """Per unit. Their product with labels that are adjusted and of length one is a correlation."""
    weights: jax.Array
    """Per unit: zero in a gap, and else one or, for ranks, the root of its number of values."""
    df: jax.Array
    threshold: jax.Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Problem:
    tiles: _Tile
    basis: jax.Array
    columns: jax.Array | None
    """If the test is not exact: the labels, and what the covariates leave of them."""
    complete: kernel.Problem
    """One feature with no gaps, by which to count the relabellings that are like the real one."""
    ranked: bool = field(metadata={"static": True})


def _without(columns: jax.Array, values: jax.Array) -> jax.Array:
    """What each feature's orthonormal `columns` leave of its values. Twice, against rounding."""
    for _ in range(2):
        values -= jnp.einsum("cuf,cf->uf", columns, jnp.einsum("cuf,uf->cf", columns, values))
    return values


def _length(values: jax.Array) -> jax.Array:
    return jnp.sqrt(total(values**2))


def _own_bases(basis: jax.Array, weights: jax.Array) -> jax.Array:
    """Columns by units by features: Gram-Schmidt, in which an aliased column becomes zero."""
    least = _ALIASED * _length(weights) / len(weights) ** 0.5

    def add(index: jax.Array, done: jax.Array) -> jax.Array:
        rest = _without(done, basis[:, index, None] * weights)
        return done.at[index].set(jnp.where(_length(rest) > least, rest / _length(rest), 0))

    empty = jnp.zeros((basis.shape[1], *weights.shape))
    return jnp.asarray(lax.fori_loop(0, basis.shape[1], add, empty))


def _deviate(correlation: jax.Array, df: jax.Array, ranked: bool) -> jax.Array:
    """Wilcoxon's z, or the normal deviate with about the tail of t (Wallace 1959)."""
    if ranked:
        return jnp.abs(correlation) * jnp.sqrt(df)
    return jnp.sqrt((0.5 - df) * jnp.log1p(-jnp.minimum(correlation**2, 1 - 1e-7)))


@partial(jax.jit, static_argnames="ranked")
def _fit(
    tiles: tuple[jax.Array, ...], basis: jax.Array, x: jax.Array, ranked: bool
) -> tuple[jax.Array, jax.Array, _Tile]:
    def fit(tile: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array, _Tile]:
        values, scores, weights = tile
        bases = _own_bases(basis, weights)
        direction = _without(bases, x[:, None] * weights)
        length, whole = _length(direction), _length(scores)
        tested = length > _ALIASED * _length(x[:, None] * weights)
        direction, scores = direction / length, _without(bases, scores)
        df, magnified = total(weights**2) - 1, jnp.ones(())
        if not ranked:
            df -= total(bases.any(axis=1))
            scores, magnified = scores / _length(scores), whole / _length(scores)
        tested &= (df > 0) & (whole > 0) & (magnified < 1e5)
        correlation = total(direction * scores)
        error = 1.0 if ranked else _length(scores - direction * correlation)
        least = jnp.abs(correlation) - _TIED - 2.0**-21 * magnified
        threshold = jnp.where(least > 0, _deviate(least, df, ranked), -1)
        return (
            jnp.where(tested, total(direction * _without(bases, values)) / length, jnp.nan),
            jnp.where(tested, correlation * jnp.sqrt(df) / error, jnp.nan),
            _Tile(
                jnp.where(tested, scores, 0),
                weights,
                jnp.maximum(df, 1),
                jnp.where(tested, threshold, jnp.inf),
            ),
        )

    fitted: tuple[jax.Array, jax.Array, _Tile] = lax.map(fit, tiles)
    return fitted


def _by_unit(study: Study, scheme: Scheme, ranked: bool) -> tuple[Floats, Floats, Floats]:
    """Units by features: weighted values for the estimate and for the statistic; the weights."""
    if not ranked:
        values = pd.DataFrame(np.asarray(values_of(study, scheme.samples[0]), np.float64))
        means = values.groupby(scheme.of_sample).mean().to_numpy()
        return np.nan_to_num(means), np.nan_to_num(means), 1.0 * ~np.isnan(means)
    seen = pd.DataFrame(study.seen & study.compared[:, None])
    sizes = seen.groupby(scheme.of_sample).sum().to_numpy(np.float64)
    count, root = sizes.sum(axis=0), np.sqrt(np.maximum(sizes, 1))
    sums, rank_sums, squares = ranks.by_unit(study, scheme, count)
    spread = np.sqrt(np.where(squares > 0, squares, np.inf))
    return sums / root, (rank_sums - sizes * (count + 1) / 2) / root / spread, np.sqrt(sizes)


def pose(
    study: Study, scheme: Scheme, width: int
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], Problem]:
    """Each feature's estimate, statistic and threshold, and what `tally` needs."""
    ranked, covariates = scheme.weights is not None, scheme.units.covariates
    basis = np.linalg.qr(covariates / np.linalg.norm(covariates, axis=0))[0]
    x = np.asarray(pd.Series(study.x).groupby(scheme.of_sample).first(), np.float64)
    parts = np.stack(_by_unit(study, scheme, ranked), dtype=np.float32)
    parts = np.pad(parts, ((0, 0), (0, 0), (0, -parts.shape[2] % width)))
    tiles = tuple(parts.reshape(3, len(x), -1, width).swapaxes(1, 2))
    with jax.default_matmul_precision("highest"):
        estimate, statistic, tiles = _fit(tiles, basis, x - basis @ (x @ basis), ranked)
    nothing = np.zeros((1, len(x), 1), np.float32), np.zeros((1, 1), np.float32)
    fixed = *nothing, scheme.basis, scheme.direction, scheme.columns, scheme.weights
    columns = None if scheme.columns is None else scheme.columns[:2]
    complete = kernel.Problem(*jax.device_put(fixed))
    problem = Problem(tiles, jnp.asarray(basis), jax.device_put(columns), complete, ranked)
    return np.ravel(estimate), np.ravel(statistic), np.ravel(tiles.threshold), problem


def _deviates(labels: jax.Array, tile: _Tile, bases: jax.Array, ranked: bool) -> jax.Array:
    """Relabellings by features."""

    def take_out(left: jax.Array, column: jax.Array) -> tuple[jax.Array, None]:
        return left - full_product(labels, column * tile.weights) ** 2, None

    whole = full_product(labels**2, tile.weights**2)
    left = lax.scan(take_out, whole, bases)[0]
    correlation = full_product(labels, tile.scores * tile.weights) * lax.rsqrt(left)
    estimable = left > _ALIASED**2 * whole + 1e-8
    return jnp.where(estimable, _deviate(correlation, tile.df, ranked), 0)


@partial(jax.jit, static_argnames="binary")
def tally(moved: jax.Array, used: int, problem: Problem, binary: bool) -> Tally:
    """As `kernel.tally`."""
    rows = moved[None] if problem.columns is None else problem.columns[:, moved.astype(int)]
    rows = jnp.where(jnp.arange(len(moved))[:, None] < used, rows, 0)
    rows -= full_product(full_product(rows, problem.basis), problem.basis.T)

    def one(maxima: jax.Array, tile: _Tile) -> tuple[jax.Array, jax.Array]:
        bases = _own_bases(problem.basis, tile.weights)
        size = jnp.stack([_deviates(labels, tile, bases, problem.ranked) for labels in rows])
        exceeded = (size >= tile.threshold).astype(jnp.float32).sum(axis=1)
        return jnp.maximum(maxima, size.max(axis=2)), exceeded

    with jax.default_matmul_precision("highest"):
        maxima, exceeded = lax.scan(one, jnp.zeros(rows.shape[:2]), problem.tiles)
    likeness = kernel.tally(moved, used, problem.complete, binary).likeness
    return Tally(exceeded.swapaxes(0, 1).reshape(len(rows), -1), maxima, likeness)
