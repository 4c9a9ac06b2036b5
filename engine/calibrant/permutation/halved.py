"""0/1 labels against a tile of features, in numbers of 16 bits. This is an accelerator's form.

Its matrix units are fastest on bfloat16. After that, writing the products to memory and reading
them back takes most of the time, so they are written as 16-bit integers and read once.
"""

from math import gcd

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from calibrant.numerics.sums import RUN, add_up

_STEPS = 65_000
"""Up to the largest possible product. The rest of the 16 bits is left for rounding errors."""
_TOP, _MIDDLE = 2**16 - 1, 2**15


def doubled(labels: jax.Array) -> jax.Array:
    """The labels, which are exact in bfloat16, once for each part of a tile."""
    # Without the barrier, XLA would make this copy again for every tile.
    twice: jax.Array = lax.optimization_barrier(jnp.hstack([labels.astype(jnp.bfloat16)] * 2))
    return twice


def product(twice: jax.Array, tile: jax.Array) -> jax.Array:
    """With the tile as two bfloat16 parts, which hold 16 of its bits."""
    # XLA may drop a round trip through bfloat16 as excess precision, but not `reduce_precision`.
    high = lax.reduce_precision(tile, exponent_bits=8, mantissa_bits=7)
    parts = lax.optimization_barrier(jnp.vstack([high, tile - high]).astype(jnp.bfloat16))
    return jnp.matmul(twice, parts, precision="default", preferred_element_type=jnp.float32)


def _count_bits(words: jax.Array) -> jax.Array:
    """32 by columns: how many rows have each bit set. One addition counts a bit of each byte."""
    words = words.reshape(-1, gcd(len(words), 16), words.shape[1])
    bytes_ = add_up([(words >> bit) & np.uint32(0x01010101) for bit in range(8)], 1)
    stacked = jnp.stack(lax.optimization_barrier(bytes_), axis=1)
    return jnp.concatenate([((stacked >> shift) & 255).sum(axis=0) for shift in (0, 8, 16, 24)])


def reduced(
    twice: jax.Array, tile: jax.Array, thresholds: jax.Array, most: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Each feature's count at its threshold, and each row's maximum. No product exceeds `most`.

    Each feature's products are stored in steps of its own, a whole number of which make its
    threshold, so storing changes no count. A maximum is rounded up to the next step, and a
    threshold below the first step down to zero: neither can lose a tie.
    """
    least_step = most / _STEPS
    needed = jnp.floor(jnp.clip(thresholds / least_step, 0, _TOP))
    step = jnp.where((needed > 0) & (needed < _TOP), thresholds / needed, least_step)
    steps = jnp.minimum(jnp.abs(product(twice, tile / step)), _TOP).astype(jnp.int32)
    stored = lax.optimization_barrier((steps - _MIDDLE).astype(jnp.int16))

    # Each group of features leaves its maximum, and a bit for each that reached its threshold.
    group = max(size for size in range(1, RUN + 1) if len(step) % size == 0)
    above = stored.reshape(len(stored), group, -1) + np.float32(_MIDDLE + 1)
    place = jnp.arange(group, dtype=jnp.uint32)[:, None]
    reached = (above > needed.reshape(group, -1)).astype(jnp.uint32) << place
    maxima, words = lax.reduce(
        (above * step.reshape(group, -1), reached),
        (np.float32(0), np.uint32(0)),
        lambda a, b: (lax.max(a[0], b[0]), a[1] | b[1]),
        (1,),
    )
    return _count_bits(words)[:group].ravel().astype(jnp.float32), maxima.max(axis=1)
