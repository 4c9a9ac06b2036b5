"""One batch of relabellings against every feature: a matrix product, reduced tile by tile."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from calibrant.nulls.relabel import Blocks, rearrangements
from calibrant.permutation import halved
from calibrant.permutation.subjects import Visits

Pair = tuple[jax.Array, jax.Array]

_MANY = 64
"""From this many units the product outweighs the reductions, and bfloat16 is worth using."""


def rounding(units: int) -> float:
    """A bound on the error of a product of two vectors of length one, on any device."""
    return 2.0**-16 if units >= _MANY else 2.0**-20


class Problem(NamedTuple):
    residuals: jax.Array
    thresholds: jax.Array
    """Tiles by features: the product at which a relabelling ties with the real labels."""
    basis: jax.Array
    directions: jax.Array
    """The adjusted tested columns, orthonormal: features with a perfect effect."""
    columns: jax.Array | None
    visits: Visits | None
    weights: jax.Array | None = None
    """What each unit's label is multiplied by, if units count by their size."""
    leverages: jax.Array | None = None
    """Those of the covariates, if the statistic is studentised."""


class Tally(NamedTuple):
    """`exceeded` and `maxima` have a row for the labels, and one for the residuals if they move."""

    exceeded: jax.Array
    """For each feature, how many relabellings reached its threshold."""
    maxima: jax.Array
    """For each relabelling, its largest product over the features."""
    likeness: jax.Array
    """For each relabelling, the root mean square of its products with `directions`."""


def full_product(labels: jax.Array, tile: jax.Array) -> jax.Array:
    return jnp.matmul(labels, tile, precision="highest")


def _squares(columns: jax.Array, tile: jax.Array) -> jax.Array:
    """The sum of the columns' squared products. One product is held at a time."""

    def add(total: jax.Array, column: jax.Array) -> tuple[jax.Array, None]:
        return total + full_product(column, tile) ** 2, None

    return lax.scan(add, full_product(columns[0], tile) ** 2, columns[1:])[0]


def joint_product(columns: jax.Array, tile: jax.Array) -> jax.Array:
    """With orthonormal columns, the multiple correlation, which orders relabellings as F does."""
    return jnp.sqrt(_squares(columns, tile)) if len(columns) > 1 else full_product(columns[0], tile)


def refitted_product(tested: int, design: jax.Array, tile: jax.Array) -> jax.Array:
    """Partial correlations of permuted residuals, found by permuting the design instead."""
    left = 1 - _squares(design[tested:], tile)
    return joint_product(design[:tested], tile) * lax.rsqrt(jnp.maximum(left, 1e-6))


def studentised(leverages: jax.Array, columns: jax.Array, tile: jax.Array) -> jax.Array:
    """t with the HC2 error, which for two groups is Welch's, on the scale of a correlation."""
    (labels,), df = columns, len(leverages) - leverages.sum() - 1
    weights = labels**2 / jnp.maximum(1 - leverages - labels**2, 1e-3)
    effect = full_product(labels, tile)
    variance = full_product(weights, tile**2) - 2 * effect * full_product(weights * labels, tile)
    variance += effect**2 * (weights * labels**2).sum(axis=1, keepdims=True)
    return effect * lax.rsqrt(jnp.maximum(effect**2 + df * jnp.maximum(variance, 0), 1e-12))


def reached(size: jax.Array, thresholds: jax.Array) -> Pair:
    """Each feature's count at its threshold, and each relabelling's maximum."""
    return (size >= thresholds).astype(jnp.float32).sum(axis=0), size.max(axis=1)


def _reduced(
    product: Callable[[jax.Array, jax.Array], jax.Array],
    labels: jax.Array,
    tile: jax.Array,
    thresholds: jax.Array,
) -> Pair:
    return reached(jnp.abs(product(labels, tile)), thresholds)


def sweep(reduce: Callable[..., Pair], labels: jax.Array, problem: Problem) -> Pair:
    def one(maxima: jax.Array, tile: Pair) -> Pair:
        exceeded, largest = reduce(labels, *tile)
        return jnp.maximum(maxima, largest), exceeded

    start = jnp.zeros(labels.shape[-2], jnp.float32)
    maxima, exceeded = lax.scan(one, start, (problem.residuals, problem.thresholds))
    return exceeded.ravel(), maxima


def _sweep_halved(labels: jax.Array, problem: Problem) -> Pair:
    # No product with residuals, which are centred and of length one, can be larger than this.
    most = jnp.linalg.norm(labels[0] - labels[0].mean())
    return sweep(partial(halved.reduced, most=most), halved.doubled(labels), problem)


def sources(moved: jax.Array, visits: Visits | None) -> jax.Array:
    """For each relabelling and each row of the model, the row whose labels it takes."""
    movers = moved.astype(int)
    return movers if visits is None else visits.row[movers[:, visits.subject], visits.time]


def relabelled(moved: jax.Array, used: int, problem: Problem) -> jax.Array:
    """Columns by relabellings by units. Those past the first `used` only keep the shape."""
    fixed = problem.columns
    columns = moved[None] if fixed is None else fixed[:, sources(moved, problem.visits)]
    return jnp.where(jnp.arange(len(moved))[:, None] < used, columns, 0)


def without(basis: jax.Array, columns: jax.Array) -> jax.Array:
    return columns - full_product(full_product(columns, basis), basis.T)


def _orthonormal(columns: jax.Array) -> jax.Array:
    """Gram-Schmidt for each relabelling. A column that those before it determine stays short."""

    def step(rest: jax.Array, index: jax.Array) -> Pair:
        unit = rest[index] / jnp.maximum(jnp.linalg.norm(rest[index], axis=1, keepdims=True), 1e-3)
        return rest - unit * (rest * unit).sum(axis=2, keepdims=True), unit

    return lax.scan(step, columns, jnp.arange(len(columns)))[1]


@partial(jax.jit, static_argnames="binary")
def tally(moved: jax.Array, used: int, problem: Problem, binary: bool) -> Tally:
    """Rows of `moved` past the first `used` have products of zero."""
    columns, tested = relabelled(moved, used, problem), problem.directions.shape[1]
    labels = columns[:tested]
    if problem.weights is not None:
        labels, binary = labels * problem.weights, False
    if not binary:
        labels = _orthonormal(without(problem.basis, labels))
    full, joint, refitted = (
        partial(sweep, partial(_reduced, product))
        for product in (full_product, joint_product, partial(refitted_product, tested))
    )
    if binary and labels.shape[2] >= _MANY:
        sweeps = [lax.platform_dependent(labels[0], problem, cpu=full, default=_sweep_halved)]
    elif problem.leverages is not None:
        product = partial(studentised, problem.leverages)
        sweeps = [sweep(partial(_reduced, product), labels, problem)]
    else:
        sweeps = [joint(labels, problem)]
    if len(columns) > tested:
        sweeps.append(refitted(columns[tested:], problem))
    exceeded, maxima = map(jnp.stack, zip(*sweeps, strict=True))
    likeness = jnp.sqrt(_squares(labels, problem.directions).mean(axis=1))
    return Tally(exceeded, maxima, likeness)


@partial(jax.jit, static_argnames=("size", "binary"))
def draw(
    seed: jax.Array, start: jax.Array, x: jax.Array, blocks: Blocks, size: int, binary: bool
) -> jax.Array:
    """Random relabellings from number `start` on. Each depends on the seed and its number only."""
    key = jax.random.key(seed, impl="philox4x32")
    numbers = start + jnp.arange(size, dtype=jnp.uint32)
    return rearrangements(jax.vmap(jax.random.fold_in, (None, 0))(key, numbers), x, blocks, binary)
