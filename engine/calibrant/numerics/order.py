"""Order statistics without sorting, which is very slow in XLA on a CPU."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from calibrant.numerics.sums import RUN, add_up

_DIGIT = 2
"""Bits that one pass of counting settles."""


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
    """Per histogram, the bin that holds a rank, and the number of values before that bin."""
    running = (counts[:, None] * np.tri(counts.shape[1], dtype=np.int32)).sum(axis=-1)
    before = running[:, :-1] <= rank[:, None]
    return before.sum(axis=1), (before * counts[:, :-1]).sum(axis=1)


def _by_histograms(keys: jax.Array, ranks: jax.Array) -> Selected:
    width, each = 11 if len(keys) > 8192 else 8, np.arange(len(ranks))

    def next_digit(step: jax.Array, found: Selected) -> Selected:
        # One histogram serves all ranks: each has a slot, shared where their digits so far agree,
        # and values that agree with none are dropped.
        shift = jnp.maximum(32 - width * (step + 1), 0).astype(jnp.uint32)
        known = ~(jnp.uint32(0xFFFFFFFF) >> (width * step).astype(jnp.uint32))

        def slot_of(keys: jax.Array) -> jax.Array:
            slot = jnp.full(keys.shape, len(ranks))
            for index in reversed(range(len(ranks))):
                slot = jnp.where(keys & known == found.value[index], index, slot)
            return slot

        bins = (slot_of(keys) << width) + ((keys >> shift) & (2**width - 1)).astype(jnp.int32)
        counts = jnp.zeros(len(ranks) << width, jnp.int32)
        counts = counts.at[bins].add(1, mode="drop", wrap_negative_indices=False)
        counts, slot = counts.reshape(len(ranks), -1, 32), slot_of(found.value)
        coarse, far = _bin_of(counts.sum(axis=-1)[slot], ranks - found.below)
        counts = counts[slot, coarse]
        fine, near = _bin_of(counts, ranks - found.below - far)
        digit = (32 * coarse + fine).astype(jnp.uint32)
        return Selected(found.value | digit << shift, found.below + far + near, counts[each, fine])

    nothing = jnp.zeros(len(ranks), jnp.int32)
    start = Selected(nothing.astype(jnp.uint32), nothing, nothing)
    found: Selected = lax.fori_loop(0, -(-32 // width), next_digit, start)
    return found


def _count_under(runs: jax.Array, cuts: jax.Array) -> jax.Array:
    """How many keys are under each cut. A run's count has five bits, so six share one word."""
    words: list[Any] = [
        sum((runs < cut).astype(jnp.int32) << 5 * at for at, cut in enumerate(cuts[first:][:6]))
        for first in range(0, len(cuts), 6)
    ]
    words = lax.optimization_barrier(add_up(words, 0))
    counts = [words[at // 6] >> 5 * (at % 6) & 31 for at in range(len(cuts))]
    return jnp.stack(add_up(counts, 0))


def _by_counting(keys: jax.Array, ranks: jax.Array) -> Selected:
    """Counts the keys under each value of the next digit. A GPU's threads would queue for a bin."""
    filled = jnp.pad(keys, (0, -len(keys) % (8 * RUN)), constant_values=np.uint32(0xFFFFFFFF))
    runs = filled.reshape(RUN, -1)

    def next_digit(step: jax.Array, found: Selected) -> Selected:
        shift = jnp.maximum(32 - _DIGIT * (step + 1), 0).astype(jnp.uint32)
        cuts = found.value[:, None] | jnp.arange(1, 2**_DIGIT, dtype=jnp.uint32) << shift
        counts = _count_under(runs, cuts.ravel()).reshape(cuts.shape)
        low = counts <= ranks[:, None]
        below = jnp.where(low, counts, found.below[:, None]).max(axis=1)
        end = jnp.where(low, len(keys), counts).min(axis=1)
        value = jnp.where(low, cuts, found.value[:, None]).max(axis=1)
        return Selected(value, below, jnp.minimum(end, found.below + found.equal) - below)

    nothing = jnp.zeros(len(ranks), jnp.int32)
    start = Selected(nothing.astype(jnp.uint32), nothing, nothing + len(keys))
    found: Selected = lax.fori_loop(0, -(-32 // _DIGIT), next_digit, start)
    return found


def _select(values: jax.Array, ranks: jax.Array) -> Selected:
    top = jnp.uint32(1 << 31)
    keys = sortable(values).astype(jnp.uint32) ^ top
    found: Selected = lax.platform_dependent(keys, ranks, cpu=_by_histograms, default=_by_counting)
    return found._replace(value=unsortable((found.value ^ top).astype(jnp.int32)))


@jax.jit
def select(values: jax.Array, ranks: jax.Array) -> Selected:
    """The values of a few zero-based `ranks` along the last axis, exactly, by radix selection."""
    each = jnp.vectorize(
        lambda row, wanted: tuple(_select(row, wanted)), signature="(n),(k)->(k),(k),(k)"
    )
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
