"""Counts fitted as exactly zero, which say nothing about variability (Lun and Smyth 2017)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from calibrant.methods.glm import Layout, fit_counts, pivots
from calibrant.numerics.blocks import in_blocks
from calibrant.numerics.negative_binomial import POISSON

_VANISHED = 1e-4


class Support(NamedTuple):
    """The part of each feature's model that is left without those counts."""

    samples: jax.Array
    columns: jax.Array
    df: jax.Array


def _independent(layout: Layout, samples: jax.Array) -> jax.Array:
    """Which columns the earlier ones do not determine on these samples."""
    system = layout.information(samples.astype(jnp.float32))
    return pivots(system + 3e-7 * jnp.eye(len(system))[..., None]) > 1e-4


def _support_on(layout: Layout, samples: jax.Array) -> Support:
    columns = _independent(layout, samples)
    return Support(samples, columns, layout.total(samples.astype(jnp.float32)) - sum(columns))


def support(y: jax.Array, layout: Layout, wanted: jax.Array) -> Support:
    """Whether a mean runs to zero depends only on where the zeros are.

    So it is found by fitting the pattern of zeros, which is well conditioned whatever the counts.
    """
    plain = layout._replace(sizes=layout.ones)

    def vanishing(seen: jax.Array) -> jax.Array:
        pattern = seen.astype(jnp.float32)
        fit = fit_counts(pattern, plain, POISSON, plain.guess(pattern), steps=40)
        return ~seen & (plain.means(fit) < _VANISHED)

    doubtful = wanted & ~_independent(layout, y > 0).all(axis=0)
    return _support_on(layout, ~in_blocks(vanishing, y > 0, wanted=doubtful, rare=True))


def narrowed(samples: jax.Array, y: jax.Array, layout: Layout, mean: jax.Array) -> Support:
    """Also without the zeros whose mean a steep slope has brought all but to nothing."""
    return _support_on(layout, samples & ((y > 0) | (mean >= _VANISHED)))
