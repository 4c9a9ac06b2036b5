"""Permutation tests where values are missing. A gap stays with its sample, and the labels move.

Each feature is refitted on the units in which it was seen, so the labels are adjusted for the
covariates anew for every feature. Features then differ in their degrees of freedom, and max-T
compares them on the scale of a normal deviate. Where a relabelling leaves nothing to estimate, the
statistic is zero. F is of those levels that can be told apart.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import lax

from calibrant.numerics.linear import total
from calibrant.numerics.types import Floats
from calibrant.permutation import kernel, ranks
from calibrant.permutation.kernel import Tally, full_product
from calibrant.permutation.observed import Posed, one_effect, one_size, problem_of, values_of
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
    """What the covariates leave; for ranks, the number of values less one."""
    threshold: jax.Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Problem:
    tiles: _Tile
    basis: jax.Array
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


def _extended(done: jax.Array, columns: jax.Array, least: jax.Array) -> jax.Array:
    """Columns by units by features: Gram-Schmidt, in which an aliased column becomes zero.

    `least` is the length that each must exceed. The result holds the new columns alone.
    """

    def add(index: jax.Array, found: jax.Array) -> jax.Array:
        rest = _without(found, columns[index])
        unit = jnp.where(_length(rest) > least[index], rest / _length(rest), 0)
        return found.at[len(done) + index].set(unit)

    start = jnp.concatenate([done, jnp.zeros_like(columns)])
    return jnp.asarray(lax.fori_loop(0, len(columns), add, start)[len(done) :])


def _own_bases(basis: jax.Array, weights: jax.Array) -> jax.Array:
    columns = basis.T[..., None] * weights
    least = _ALIASED * _length(weights) / len(weights) ** 0.5
    return _extended(columns[:0], columns, jnp.tile(least, (len(columns), 1)))


def _deviate(
    explained: jax.Array, df: jax.Array, rank: jax.Array, tested: int, ranked: bool
) -> jax.Array:
    """The root of the chi-square on `tested` degrees of freedom with about the statistic's tail.

    That is Wilcoxon's z, or Wallace's (1959) deviate for t, which Bartlett's factor extends to F.
    If only `rank` of the columns can be estimated, Wilson and Hilferty's cube root converts it.
    """
    if ranked:
        square = explained * df
    else:
        square = (1 + rank / 2 - df) * jnp.log1p(-jnp.minimum(explained, 1 - 1e-7))
    if tested > 1:
        normal = (jnp.cbrt(square / rank) - 1 + 2 / (9 * rank)) * jnp.sqrt(rank / tested)
        square = tested * jnp.maximum(normal + 1 - 2 / (9 * tested), 0) ** 3
    return jnp.where((rank > 0) & (ranked | (df > rank)), jnp.sqrt(square), 0)


def _effects(directions: jax.Array, columns: jax.Array, values: jax.Array) -> jax.Array:
    """The columns' coefficients, by back substitution. An aliased column's is zero."""

    def step(left: jax.Array, pair: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        direction, column = pair
        length = total(direction * column)
        effect = jnp.where(length > 0, total(direction * left) / length, 0)
        return left - effect * column, effect

    return lax.scan(step, values, (directions, columns), reverse=True)[1]


@partial(jax.jit, static_argnames="ranked")
def _fit(
    tiles: tuple[jax.Array, ...], basis: jax.Array, x: jax.Array, ranked: bool
) -> tuple[jax.Array, jax.Array, _Tile]:
    def fit(tile: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array, _Tile]:
        values, scores, weights = tile
        bases, columns = _own_bases(basis, weights), x.T[..., None] * weights
        directions = _extended(bases, columns, _ALIASED * jax.vmap(_length)(columns))
        rank, whole = total(directions.any(axis=1)), _length(scores)
        scores, df, magnified = _without(bases, scores), total(weights**2) - 1, jnp.ones(())
        if not ranked:
            df -= total(bases.any(axis=1)) - 1
            scores, magnified = scores / _length(scores), whole / _length(scores)
        tested = (rank > 0) & (ranked | (df > rank)) & (whole > 0) & (magnified < 1e5)
        correlation = one_size(jax.vmap(total)(directions * scores))
        if ranked:
            statistic = correlation * jnp.sqrt(df)
        else:
            error = _length(_without(directions, scores))
            statistic = correlation * jnp.sqrt((df - rank) / rank) / error
        least = jnp.abs(correlation) - _TIED - 2.0**-21 * magnified
        threshold = _deviate(jnp.maximum(least, 0) ** 2, df, rank, len(columns), ranked)
        threshold = jnp.where(least > 0, threshold * (1 - 2.0**-19), -1)
        return (
            jnp.where(tested, _effects(directions, columns, _without(bases, values)), jnp.nan),
            jnp.where(tested, statistic, jnp.nan),
            _Tile(
                jnp.where(tested, scores, 0),
                weights,
                jnp.where(tested, df, 0),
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


def pose(study: Study, scheme: Scheme, width: int) -> Posed:
    ranked, covariates = scheme.weights is not None, scheme.units.covariates
    basis = np.linalg.qr(covariates / np.linalg.norm(covariates, axis=0))[0]
    x = scheme.units.tested
    parts = np.stack(_by_unit(study, scheme, ranked), dtype=np.float32)
    parts = np.pad(parts, ((0, 0), (0, 0), (0, -parts.shape[2] % width)))
    tiles = tuple(parts.reshape(3, len(x), -1, width).swapaxes(1, 2))
    with jax.default_matmul_precision("highest"):
        effects, statistic, tiles = _fit(tiles, basis, x - basis @ (basis.T @ x), ranked)
    problem = Problem(tiles, jnp.asarray(basis), problem_of(scheme), ranked)
    estimate = one_effect(np.hstack(jax.device_get(effects)))
    return Posed(estimate, np.ravel(statistic), np.ravel(tiles.threshold), problem, tally)


def _deviates(labels: jax.Array, tile: _Tile, bases: jax.Array, ranked: bool) -> jax.Array:
    """Relabellings by features. Each pair has its own normal equations, of the tested columns."""

    def take_out(system: jax.Array, column: jax.Array) -> tuple[jax.Array, None]:
        along = full_product(labels, column * tile.weights)
        return system - along[:, None] * along, None

    whole = full_product(labels[:, None] * labels, tile.weights**2)
    system = lax.scan(take_out, whole, bases)[0]
    right = full_product(labels, tile.scores * tile.weights)
    explained = rank = jnp.zeros(())
    for index in range(len(labels)):
        estimable = system[0, 0] > _ALIASED**2 * whole[index, index] + 1e-8
        inverse = jnp.where(estimable, 1 / system[0, 0], 0)
        explained, rank = explained + right[0] ** 2 * inverse, rank + estimable
        right = right[1:] - system[1:, 0] * right[0] * inverse
        system = system[1:, 1:] - system[1:, :1] * system[0, 1:] * inverse
    return _deviate(explained, tile.df, rank, len(labels), ranked)


@partial(jax.jit, static_argnames="binary")
def tally(moved: jax.Array, used: int, problem: Problem, binary: bool) -> Tally:
    """As `kernel.tally`. If not exact, the second row is of what the covariates leave of labels."""
    tested = problem.complete.directions.shape[1]
    columns = kernel.relabelled(moved, used, problem.complete)[: 2 * tested]
    rows = kernel.without(problem.basis, columns).reshape(-1, tested, *columns.shape[1:])

    def one(maxima: jax.Array, tile: _Tile) -> tuple[jax.Array, jax.Array]:
        bases = _own_bases(problem.basis, tile.weights)
        size = jnp.stack([_deviates(labels, tile, bases, problem.ranked) for labels in rows])
        exceeded, largest = jax.vmap(kernel.reached, (0, None))(size, tile.threshold)
        return jnp.maximum(maxima, largest), exceeded

    with jax.default_matmul_precision("highest"):
        maxima, exceeded = lax.scan(one, jnp.zeros((len(rows), len(moved))), problem.tiles)
    likeness = kernel.tally(moved, used, problem.complete, binary).likeness
    return Tally(exceeded.swapaxes(0, 1).reshape(len(rows), -1), maxima, likeness)
