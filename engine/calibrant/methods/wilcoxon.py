"""The Wilcoxon rank-sum test."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import NDArray

from calibrant.methods.batched import DeviceMethod, Model
from calibrant.methods.classical import group_moments
from calibrant.methods.condense import Groups, group_statistics
from calibrant.methods.limma import varies
from calibrant.methods.normalise import log_scale
from calibrant.methods.protocol import Result
from calibrant.numerics.linear import total
from calibrant.numerics.tails import NORMAL, log_p_of_t

_EXACT = 8
"""The largest size of the smaller group at which the test is exact, as in SciPy."""
_EXACT_WITH_GAPS = 50
"""That of the larger group, where every pair of sizes needs a table of its own."""
_PAIRWISE = 384
"""Up to this many samples, comparing all pairs is faster than sorting."""
_ABSENT = 2**30 - 1


def _exact_log_p(small: int, large: int) -> NDArray[np.float32]:
    """Two-sided log p for each value of U, from the Gaussian binomial coefficient."""
    ways = np.zeros(small * large + 1, dtype=object)
    ways[0] = 1
    for step in range(1, small + 1):
        ways[large + step :] -= ways[: -(large + step)].copy()
        for start in range(step):
            ways[start::step] = np.cumsum(ways[start::step])
    lower = (np.cumsum(ways) / ways.sum()).astype(np.float64)
    return np.asarray(np.log(np.minimum(2 * np.minimum(lower, lower[::-1]), 1)), dtype=np.float32)


def _exact_tables(most: int) -> NDArray[np.float32]:
    """`_exact_log_p` by the sizes of the smaller and the larger group."""
    tables = np.zeros((_EXACT + 1, most + 1, _EXACT * most + 1), np.float32)
    for small in range(1, _EXACT + 1):
        for large in range(small, most + 1):
            tables[small, large, : small * large + 1] = _exact_log_p(small, large)
    return tables


def _by_pairs(y: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    def meet(index: int, tally: jax.Array) -> jax.Array:
        return tally + jnp.where(y > y[index], 1 << 16, y == y[index])

    tally = lax.fori_loop(0, len(y), meet, jnp.zeros(y.shape, jnp.int32), unroll=8)
    below, equal = tally >> 16, tally & 0xFFFF
    return x @ jnp.where(equal > 0, below + (equal + 1) / 2, 0), total(jnp.maximum(equal**2 - 1, 0))


def _keys(y: jax.Array) -> jax.Array:
    """31 bits in the order of the values, NaN last. Sizes beyond 1e-19 to 1e19 count as equal."""
    size = lax.bitcast_convert_type(jnp.abs(y), jnp.int32)
    size = jnp.where(y == 0, 0, jnp.clip(size - (63 << 23), 1, 2**30 - 2))
    return jnp.where(jnp.isnan(y), _ABSENT, jnp.where(y < 0, -size, size))


def _by_sorting(y: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    # With the label in the last bit there is one array to sort, which is three times as fast.
    keys = lax.sort(2 * _keys(y.T) + x.astype(jnp.int32), is_stable=False)
    keys, x, place = keys >> 1, keys & 1, jnp.arange(len(y))
    first = lax.cummax(jnp.where(keys != jnp.roll(keys, 1, 1), place, 0), axis=1)
    last = jnp.where(keys != jnp.roll(keys, -1, 1), place, len(y) - 1)
    last = lax.cummin(last, axis=1, reverse=True)
    ties = jnp.where(keys == _ABSENT, 0, (last - first + 1.0) ** 2 - 1)
    x = jnp.where(keys == _ABSENT, 0, x)
    return (x * ((first + last) / 2 + 1)).sum(axis=1), ties.sum(axis=1)


def _groups(y: jax.Array, model: Model) -> Groups:
    logs = log_scale(y, model)
    rank = _by_pairs if len(y) <= _PAIRWISE else _by_sorting
    ranks = rank(jnp.where(model.compared[:, None], logs, jnp.nan), model.x)
    return Groups(*group_moments(logs, model)[:2], varies(y, model.gaps), ranks)


def wilcoxon(y: jax.Array | Groups, model: Model, key: jax.Array) -> Result:
    """Exact for a small group without ties; else normal, corrected for ties and continuity."""
    groups = y if isinstance(y, Groups) else _groups(y, model)
    assert model.sizes is not None and groups.ranks is not None
    rank_sum, ties = groups.ranks
    both, second = jnp.float32(sum(model.sizes)), model.x.sum()
    if model.gaps and not isinstance(y, Groups):
        seen = 1.0 * ~jnp.isnan(y)
        both, second = model.compared @ seen, model.x @ seen
    pairs = second * (both - second)
    u = rank_sum - second * (second + 1) / 2
    spread = both + 1 - ties / (both * (both - 1))
    z = jnp.maximum(jnp.abs(u - pairs / 2) - 0.5, 0) / jnp.sqrt(pairs / 12 * spread)
    log_p = log_p_of_t(jnp.where(groups.varies & (spread > 1e-2), z, jnp.nan), NORMAL)
    if model.gaps:
        most = min(max(model.sizes), _EXACT_WITH_GAPS)
        small, large = jnp.minimum(second, both - second), jnp.maximum(second, both - second)
        exact = jnp.asarray(_exact_tables(most))[tuple(jnp.int32([small, large, u]))]
        usable = (ties == 0) & (small > 0) & (small <= _EXACT) & (large <= most)
        log_p = jnp.where(usable, exact, log_p)
    elif min(model.sizes) <= _EXACT:
        exact = jnp.asarray(_exact_log_p(*sorted(model.sizes)))[u.astype(jnp.int32)]
        log_p = jnp.where((ties == 0) & (second == model.sizes[1]), exact, log_p)
    return Result(log_p, groups.difference)


METHODS = (
    DeviceMethod(
        "wilcoxon",
        "Wilcoxon rank-sum test; on CPM for counts.",
        wilcoxon,
        takes_formula=False,
        condenser=partial(group_statistics, ranked=True),
        takes_gaps=True,
    ),
)
