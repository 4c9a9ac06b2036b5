"""One batch of relabellings against every feature: a matrix product, reduced tile by tile."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from calibrant.nulls.relabel import Blocks, rearrangements
from calibrant.permutation import halved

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
    direction: jax.Array
    """The adjusted tested variable, of length one: a feature with a perfect effect."""
    columns: jax.Array | None
    weights: jax.Array | None = None
    """What each unit's label is multiplied by, if units count by their size."""


class Tally(NamedTuple):
    """`exceeded` and `maxima` have a row for the labels, and one for the residuals if they move."""

    exceeded: jax.Array
    """For each feature, how many relabellings reached its threshold."""
    maxima: jax.Array
    """For each relabelling, its largest product over the features."""
    likeness: jax.Array
    """For each relabelling, its product with `direction`."""


def full_product(labels: jax.Array, tile: jax.Array) -> jax.Array:
    return jnp.matmul(labels, tile, precision="highest")


def refitted_product(design: jax.Array, tile: jax.Array) -> jax.Array:
    """Partial correlations of permuted residuals, found by permuting the design instead."""

    def take_out(left: jax.Array, covariate: jax.Array) -> tuple[jax.Array, None]:
        return left - full_product(covariate, tile) ** 2, None

    left = lax.scan(take_out, 1 - full_product(design[1], tile) ** 2, design[2:])[0]
    return full_product(design[0], tile) * lax.rsqrt(jnp.maximum(left, 1e-6))


def _reduced(
    product: Callable[[jax.Array, jax.Array], jax.Array],
    labels: jax.Array,
    tile: jax.Array,
    thresholds: jax.Array,
) -> Pair:
    size = jnp.abs(product(labels, tile))
    return (size >= thresholds).astype(jnp.float32).sum(axis=0), size.max(axis=1)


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


@partial(jax.jit, static_argnames="binary")
def tally(moved: jax.Array, used: int, problem: Problem, binary: bool) -> Tally:
    """Rows of `moved` past the first `used` only keep the shape, and have products of zero."""
    columns = moved[None] if problem.columns is None else problem.columns[:, moved.astype(int)]
    columns = jnp.where(jnp.arange(len(moved))[:, None] < used, columns, 0)
    labels = columns[0]
    if problem.weights is not None:
        labels, binary = labels * problem.weights, False
    if not binary:
        labels -= full_product(full_product(labels, problem.basis), problem.basis.T)
        labels /= jnp.maximum(jnp.linalg.norm(labels, axis=1, keepdims=True), 1e-3)
    full, refitted = (
        partial(sweep, partial(_reduced, product)) for product in (full_product, refitted_product)
    )
    if binary and labels.shape[1] >= _MANY:
        sweeps = [lax.platform_dependent(labels, problem, cpu=full, default=_sweep_halved)]
    else:
        sweeps = [full(labels, problem)]
    if problem.columns is not None:
        sweeps.append(refitted(columns[1:], problem))
    exceeded, maxima = map(jnp.stack, zip(*sweeps, strict=True))
    return Tally(exceeded, maxima, jnp.abs(full_product(labels, problem.direction)))


@partial(jax.jit, static_argnames=("size", "binary"))
def draw(
    seed: jax.Array, start: jax.Array, x: jax.Array, blocks: Blocks, size: int, binary: bool
) -> jax.Array:
    """Random relabellings from number `start` on. Each depends on the seed and its number only."""
    key = jax.random.key(seed, impl="philox4x32")
    numbers = start + jnp.arange(size, dtype=jnp.uint32)
    return rearrangements(jax.vmap(jax.random.fold_in, (None, 0))(key, numbers), x, blocks, binary)
