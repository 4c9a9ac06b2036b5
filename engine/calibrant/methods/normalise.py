"""Library sizes and log counts per million."""

import jax
import jax.numpy as jnp
from jax import lax

from calibrant.device import over_rows
from calibrant.methods.batched import Model
from calibrant.numerics import order
from calibrant.numerics.linear import total

PRIOR_COUNT = 2


def _central(values: jax.Array, trim: float) -> jax.Array:
    """Which values are left when a share is trimmed from each end. Ties go by their mean rank."""
    count = jnp.sum(~jnp.isnan(values))
    cut = (count * round(100 * trim)) // 100
    ranks = jnp.stack([cut, jnp.maximum(count - 1 - cut, 0)])
    edge = order.select(values, ranks)
    rank = edge.below + (edge.equal - 1) / 2
    stays = (rank >= ranks[0]) & (rank <= ranks[1])
    low, high = edge.value
    above = (values > low) | ((values == low) & stays[0])
    return jnp.logical_and(above, (values < high) | ((values == high) & stays[1]))


def tmm_factors(y: jax.Array) -> jax.Array:
    """Trimmed mean of M values (Robinson and Oshlack 2010), scaled to a geometric mean of one.

    It assumes that most features do not change. Zeros take no part in a comparison.
    """
    depth, seen = y.sum(axis=1), total(y) > 0
    quartile = over_rows(lambda row: order.quantile(jnp.where(seen, row, jnp.nan), 0.75), y) / depth
    typical = jnp.where(
        2 * jnp.sum(quartile > 0) >= len(y),
        jnp.argmin(jnp.abs(quartile - quartile.mean())),
        jnp.argmax(jnp.sqrt(y).sum(axis=1)),
    )
    base, base_depth = y[typical], depth[typical]

    def log_factor(sample: tuple[jax.Array, jax.Array]) -> jax.Array:
        row, depth = sample
        both = jnp.where((row > 0) & (base > 0), row, jnp.nan)
        ratio = both / base
        kept = _central(ratio, 0.3) & _central(both * base, 0.05)
        weights = jnp.where(kept, 1 / (1 / row - 1 / depth + 1 / base - 1 / base_depth), 0)
        change = jnp.where(kept, jnp.log(ratio * (base_depth / depth)), 0)
        return jnp.nan_to_num(weights @ change / weights.sum())

    log_factors = over_rows(log_factor, (y, depth))
    return jnp.exp(log_factors - log_factors.mean())


def library_sizes(y: jax.Array) -> jax.Array:
    """Each sample's depth times its TMM factor, as a column."""
    return jnp.maximum(y.sum(axis=1) * tmm_factors(y), 1)[:, None]


def size_factors(y: jax.Array) -> jax.Array:
    """The median ratio to the geometric mean sample (Anders and Huber 2010), as a column.

    If every feature has a zero, zeros count as ones in the geometric means and are left out of the
    medians, and the factors are scaled to a geometric mean of one.
    """
    logs = jnp.log(jnp.where(y > 0, y, 1))
    complete = total(y > 0) == len(y)
    used = jnp.where(complete.any(), complete, y > 0)
    middle = jnp.nan_to_num(order.median(jnp.where(used, logs - total(logs) / len(y), jnp.nan)))
    return jnp.exp(middle - jnp.where(complete.any(), 0, middle.mean()))[:, None]


def agreement(estimate: jax.Array, error: jax.Array, centre: jax.Array) -> jax.Array:
    """How well each estimate agrees with `centre`, from 0 to 1. An infinite error gives 0."""
    return jnp.exp(-(((estimate - centre) / error) ** 2) / 2) * jnp.isfinite(error)


def nearest_mode(estimate: jax.Array, error: jax.Array, start: jax.Array) -> jax.Array:
    """The value near `start` that most estimates agree with, within their errors."""

    def climb(_: int, centre: jax.Array) -> jax.Array:
        pull = agreement(estimate, error, centre) / error**2
        return jnp.nan_to_num(pull @ estimate / pull.sum())

    return jnp.asarray(lax.fori_loop(0, 20, climb, start))


def totals(y: jax.Array) -> jax.Array:
    return jnp.maximum(y.sum(axis=1), 1)[:, None]


def log_scale(y: jax.Array, model: Model) -> jax.Array:
    """Counts as log2 CPM after TMM; other values as they are.

    Cells are scaled by their totals, since two of them share too few features for TMM. So are
    counts of cell types, whose shares are the question. The prior count is scaled by library size,
    so a zero has one value in every sample.
    """
    if not model.counts:
        return y
    sizes = totals(y) if model.single_cell or model.abundance else library_sizes(y)
    mean = sizes.mean()
    return jnp.log2((y / sizes * mean + PRIOR_COUNT) * (1e6 / (mean + 2 * PRIOR_COUNT)))


def well_measured(y: jax.Array) -> jax.Array:
    """Features with 5 reads per sample, or the best quarter. Depth biases logs of a few reads."""
    reads = total(y) / len(y)
    return reads >= jnp.minimum(5, order.quantile(reads, 0.75))
