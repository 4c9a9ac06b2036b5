"""Relabelling as the design allows: whole units move, and only within their block."""

from math import comb, prod
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import lax
from numpy.typing import NDArray
from scipy.special import gammaln

from calibrant.study.units import Units


class Blocks(NamedTuple):
    block: jax.Array
    place: jax.Array
    """Where each unit stands once the units are sorted by block."""


class Tie(NamedTuple):
    """How one stratum's draws follow the units of the whole study."""

    number: int
    units: Units
    together: NDArray[np.intp]
    """For each of `units`, as in `Layout`."""
    of_sample: NDArray[np.intp]
    """Which of `units` each of the stratum's samples is in."""


def own_key(key: jax.Array, stratum: jax.Array | None) -> jax.Array:
    """The key as it is, or one that no other stratum has."""
    return key if stratum is None else jax.random.fold_in(key, stratum)


def blocks_of(units: Units) -> Blocks:
    place = np.argsort(np.argsort(units.block, kind="stable"))
    return Blocks(jax.device_put(units.block), jax.device_put(place))


def shuffle(key: jax.Array, blocks: Blocks) -> jax.Array:
    """A uniform permutation of the units within blocks: unit i takes the label of unit order[i]."""
    noise = jax.random.bits(key, (2, len(blocks.block)))
    order = lax.sort((blocks.block, *noise, jnp.arange(len(blocks.block))), num_keys=3)[-1]
    return jnp.asarray(order[blocks.place])


def log_labellings(units: Units) -> float:
    """The natural log of the number of distinct labellings."""
    table = pd.DataFrame({"block": units.block, "x": units.x})
    orders = gammaln(table["block"].value_counts() + 1).sum()
    return float(orders - gammaln(table.value_counts() + 1).sum())


def rearrangements(keys: jax.Array, x: jax.Array, blocks: Blocks, binary: bool) -> jax.Array:
    """`x[shuffle(key)]` in distribution, for each of many keys, without sorting.

    One pass over the units serves all keys: each unit draws from the labels left in its block. If
    `x` is all 0 and 1 (`binary`), a count of the ones left is the whole state.
    """
    index = jnp.arange(len(x))
    block, x = (jnp.zeros_like(each).at[blocks.place].set(each) for each in (blocks.block, x))
    left = jnp.zeros_like(index).at[block].max(index)[block] + 1 - index
    bits = jax.vmap(lambda key: jax.random.bits(key, x.shape, jnp.uint32), out_axes=1)(keys)
    picks = (bits % left[:, None].astype(jnp.uint32)).astype(index.dtype)

    def count_down(ones: jax.Array, unit: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        pick, added = unit
        taken = pick < ones + added
        return ones + added - taken, taken

    def swap(unit: jax.Array, labels: jax.Array) -> jax.Array:
        places = (jnp.stack([jnp.full(len(keys), unit), unit + picks[unit]]), jnp.arange(len(keys)))
        return labels.at[places].set(labels[places][::-1], mode="promise_in_bounds")

    if binary:
        ones = jnp.zeros_like(index).at[block].add(x > 0)[block]
        added = jnp.where(block != jnp.r_[-1, block[:-1]], ones, 0)
        start = jnp.zeros(len(keys), index.dtype)
        labels = lax.scan(count_down, start, (picks, added), unroll=4)[1]
    else:
        labels = lax.fori_loop(0, len(x), swap, jnp.broadcast_to(x[:, None], picks.shape))
    return jnp.asarray(labels[blocks.place].T, x.dtype)


def labellings(units: Units, numbers: NDArray[np.int64]) -> NDArray[np.float32]:
    """The distinct labellings that have these numbers, counted from zero and wrapping around."""
    labels, each = np.tile(units.x, (len(numbers), 1)), np.arange(len(numbers))
    for block in np.flatnonzero(np.bincount(units.block) > 1):
        members = np.flatnonzero(units.block == block)
        values, counts = np.unique(units.x[members], return_counts=True)
        if len(values) == 1:
            continue
        total = prod(map(comb, np.cumsum(counts), counts))
        numbers, rank = np.divmod(numbers, total)
        ways, left = np.full(len(rank), total), np.tile(counts, (len(rank), 1))
        for done, member in enumerate(members):
            starting_with = ways[:, None] * left // (len(members) - done)
            ends = starting_with.cumsum(axis=1)
            pick = (ends <= rank[:, None]).sum(axis=1)
            labels[:, member], ways = values[pick], starting_with[each, pick]
            rank -= ends[each, pick] - ways
            left[each, pick] -= 1
    return labels
