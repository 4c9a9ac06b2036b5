"""Counts with too much influence, by Cook's distance, and what replaces them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from scipy.special import fdtri

from calibrant.methods.deseq2.dispersion import LEAST_MEAN
from calibrant.methods.glm import Layout, steadied, weights
from calibrant.numerics.blocks import in_blocks
from calibrant.numerics.linear import solve
from calibrant.numerics.sums import combine

JUDGED = 3
"""The smallest cell in which a count can be called an outlier."""
REPLACED = 7
"""The smallest cell in which it is replaced; in a smaller one, its feature goes untested."""
LEAST_DISPERSION = 0.04


class Cells(NamedTuple):
    """The sets of samples that share a row of the model matrix."""

    first: jax.Array
    """For each sample, the first sample of its cell."""
    size: jax.Array

    @classmethod
    def of(cls, matrix: jax.Array) -> "Cells":
        same = (matrix[:, None] == matrix).all(axis=-1)
        return cls(jnp.argmax(same, axis=1), same.sum(axis=1))

    @property
    def leads(self) -> jax.Array:
        return self.first == jnp.arange(len(self.first))


def cutoff(layout: Layout) -> float:
    samples, columns = layout.matrix.shape
    return float(fdtri(columns, samples - columns, 0.99))


def influence(
    y: jax.Array, layout: Layout, coefficients: jax.Array, dispersion: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Cook's distances times the counts' variances, and the fitted means."""
    samples, columns = layout.matrix.shape
    mean = layout.means(coefficients)
    weight = weights(jnp.maximum(mean, LEAST_MEAN), dispersion)
    system = steadied(layout.information(weight))
    units = jnp.broadcast_to(jnp.eye(columns)[..., None], system.shape)
    inverse = jax.vmap(lambda unit: solve(system, unit).value)(units)
    products = (layout.matrix[:, :, None] * layout.matrix[:, None]).reshape(samples, -1)
    leverage = weight * combine(products, inverse.reshape(columns**2, -1))
    return (y - mean) ** 2 * leverage / (columns * (1 - leverage) ** 2), mean


def distances(scaled: jax.Array, mean: jax.Array, dispersion: jax.Array | float) -> jax.Array:
    return scaled / (mean * (1 + dispersion * mean))


def _trimmed_means(values: jax.Array, member: jax.Array, cut: jax.Array) -> jax.Array:
    """Per group, the mean of values that are not negative, without `cut` from each end.

    `member` is groups by samples. The group's number displaces the last bits of each value, so
    that one sort of integers orders every group.
    """
    groups, samples = member.shape
    bits = groups.bit_length()
    group = jnp.where(member.any(axis=0), jnp.argmax(member, axis=0), groups).astype(jnp.uint32)
    keys = lax.bitcast_convert_type(jnp.abs(values), jnp.uint32) >> (bits - 1)
    keys = lax.sort((group << (32 - bits)) | keys.T, is_stable=False).T
    ordered = lax.bitcast_convert_type((keys << bits) >> 1, jnp.float32)
    size = member.sum(axis=1)
    end, place = jnp.cumsum(size), jnp.arange(samples)
    kept = (place >= (end - size + cut)[:, None]) & (place < (end - cut)[:, None])
    return kept / jnp.maximum(kept.sum(axis=1, keepdims=True), 1) @ ordered


def robust_dispersion(y: jax.Array, layout: Layout, cells: Cells) -> jax.Array:
    """By moments, from the largest trimmed variance of any cell, so no outlier masks itself."""
    leaders = jnp.nonzero(
        cells.leads & (cells.size >= JUDGED), size=max(len(y) // JUDGED, 1), fill_value=-1
    )[0]
    member = cells.first == leaders[:, None]
    size = member.sum(axis=1)
    kind = (size > 3).astype(jnp.int32) + (size > 23)
    cut, consistency = size // jnp.array([3, 4, 8])[kind], jnp.array([2.04, 1.86, 1.51])[kind]
    scaled = y / layout.sizes
    errors = scaled - _trimmed_means(scaled, member, cut)[jnp.argmax(member, axis=0)]
    variance = (consistency[:, None] * _trimmed_means(errors**2, member, cut)).max(axis=0)
    mean = layout.total(scaled) / len(y)
    return jnp.maximum((variance - mean) / mean**2, LEAST_DISPERSION)


def replacements(y: jax.Array, layout: Layout) -> jax.Array:
    """The counts that each feature's trimmed mean over all samples predicts."""
    everyone, cut = jnp.ones((1, len(y)), bool), jnp.array([len(y) // 5])
    return jnp.floor(_trimmed_means(y / layout.sizes, everyone, cut) * layout.sizes)


class Outliers(NamedTuple):
    replace: jax.Array
    """Samples by features."""
    untested: jax.Array


def find(
    y: jax.Array,
    layout: Layout,
    cells: Cells,
    coefficients: jax.Array,
    dispersion: jax.Array,
    tested: jax.Array,
    two_groups: bool,
) -> Outliers:
    """In a plain comparison of two groups, an outlier below three other counts is forgiven."""
    size, limit = cells.size[:, None], cutoff(layout)

    def any_of(flags: jax.Array) -> jax.Array:
        return layout.total(flags.astype(jnp.float32)) > 0

    def suspect(y: jax.Array, fit: jax.Array, dispersion: jax.Array) -> jax.Array:
        largest = distances(*influence(y, layout, fit, dispersion), LEAST_DISPERSION)
        return any_of((largest > limit) & (size >= JUDGED))

    def judge(y: jax.Array, fit: jax.Array, dispersion: jax.Array) -> Outliers:
        cooks = distances(
            *influence(y, layout, fit, dispersion), robust_dispersion(y, layout, cells)
        )
        untested = any_of((cooks > limit) & (size >= JUDGED) & (size < REPLACED))
        if two_groups:
            worst = jnp.take_along_axis(y, jnp.argmax(cooks, axis=0)[None], axis=0)
            untested &= layout.total((y > worst).astype(jnp.float32)) < 3
        return Outliers((cooks > limit) & (size >= REPLACED), untested)

    # Trimming needs sorting, so it is kept for the features that the least dispersion cannot clear.
    wanted = tested & (size >= JUDGED).any()
    suspects = in_blocks(suspect, y, coefficients, dispersion, wanted=wanted)
    return in_blocks(judge, y, coefficients, dispersion, wanted=suspects, rare=True)
