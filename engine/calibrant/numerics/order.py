"""Order statistics without sorting, which is very slow in XLA on a CPU."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax


class Selected(NamedTuple):
    value: jax.Array
    below: jax.Array
    """How many values are smaller."""
    equal: jax.Array


def _flip(bits: jax.Array) -> jax.Array:
    return jnp.where(bits < 0, bits ^ 0x7FFFFFFF, bits)


def sortable(values: jax.Array) -> jax.Array:
    """Integers in the order of the floats, NaN last. XLA sorts them four times as fast."""
    bits = lax.bitcast_convert_type(
        jnp.where(values == 0, 0, values).astype(jnp.float32), jnp.int32
    )
    return jnp.where(jnp.isnan(values), 0x7FFFFFFF, _flip(bits))


def unsortable(keys: jax.Array) -> jax.Array:
    return lax.bitcast_convert_type(_flip(keys), jnp.float32)


def sort(values: jax.Array, axis: int = -1) -> jax.Array:
    return unsortable(lax.sort(sortable(values), dimension=axis % values.ndim, is_stable=False))


def _bin_of(counts: jax.Array, rank: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The bin of a histogram that holds a rank, and the number of values before that bin."""
    before = jnp.cumsum(counts) <= rank
    return jnp.minimum(before.sum(), len(counts) - 1), jnp.where(before, counts, 0).sum()


def _select(values: jax.Array, ranks: jax.Array) -> Selected:
    keys = sortable(values).astype(jnp.uint32) ^ jnp.uint32(1 << 31)
    widths = (11, 11, 10) if len(values) > 8192 else (8, 8, 8, 8)
    prefix, below = jnp.zeros(len(ranks), jnp.uint32), jnp.zeros(len(ranks), jnp.int32)
    shift = 32
    for width in widths:
        # One histogram of the next digit serves all ranks: each has a slot, shared where their
        # digits so far agree, and values that agree with none are dropped.
        slot = jnp.zeros(len(keys), jnp.int32)
        if shift < 32:
            slot += len(ranks)
            for index in reversed(range(len(ranks))):
                slot = jnp.where(keys >> shift == prefix[index], index, slot)
        shift -= width
        bins = (slot << width) + ((keys >> shift) & (2**width - 1)).astype(jnp.int32)
        counts = jnp.zeros(len(ranks) << width, jnp.int32)
        counts = counts.at[bins].add(1, mode="drop", wrap_negative_indices=False)
        counts = counts.reshape(len(ranks), -1, 32)[jnp.argmax(prefix[:, None] == prefix, axis=1)]
        coarse, skipped = jax.vmap(_bin_of)(counts.sum(axis=-1), ranks - below)
        counts, below = counts[jnp.arange(len(ranks)), coarse], below + skipped
        fine, skipped = jax.vmap(_bin_of)(counts, ranks - below)
        prefix, below = (prefix << width) + (32 * coarse + fine).astype(jnp.uint32), below + skipped
    value = unsortable((prefix ^ jnp.uint32(1 << 31)).astype(jnp.int32))
    return Selected(value, below, counts[jnp.arange(len(ranks)), fine])


@jax.jit
def select(values: jax.Array, ranks: jax.Array) -> Selected:
    """The values of a few zero-based `ranks` along the last axis, exactly, by radix selection."""
    each = jnp.vectorize(lambda *row: tuple(_select(*row)), signature="(n),(k)->(k),(k),(k)")
    return Selected(*each(values, ranks))


def quantile(values: jax.Array, probability: float | jax.Array) -> jax.Array:
    """One interpolated quantile (R's type 7) along the last axis, ignoring NaN."""
    place = probability * (jnp.sum(~jnp.isnan(values), axis=-1) - 1)
    ranks = jnp.stack([jnp.floor(place), jnp.ceil(place)], axis=-1).astype(jnp.int32)
    pair = select(values, jnp.maximum(ranks, 0)).value
    low, high = pair[..., 0], pair[..., 1]
    return jnp.where(low == high, low, low + (place - ranks[..., 0]) * (high - low))


def median(values: jax.Array) -> jax.Array:
    return quantile(values, 0.5)
