"""The work that no relabelling changes: the real fit, and the residuals that labels multiply."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import NDArray

from calibrant.methods.batched import model_of
from calibrant.methods.condense import Sums, group_sums
from calibrant.methods.normalise import log_scale
from calibrant.numerics.linear import least_squares, total
from calibrant.permutation.scheme import Scheme
from calibrant.study import Study
from calibrant.study.sparse import require_room

_EXPLAINED = 1e-5
"""A residual shorter than this share of the feature is rounding error."""

_log_scale = jax.jit(log_scale)


class Observed(NamedTuple):
    """Tiles by features. The last tile is filled up with features that are not tested."""

    estimate: jax.Array
    statistic: jax.Array
    correlation: jax.Array
    """Partial, with the tested variable: it orders relabellings as t does. NaN if not tested."""
    magnified: jax.Array
    """How much longer the feature is than its residual, and so its rounding errors too."""
    residuals: jax.Array
    """From the covariates, of length one or zero: tiles by units by features."""


def values_of(study: Study, first: int) -> jax.Array:
    """Samples by varying features, on the scale that is tested. A gap is NaN."""
    if study.kind == "counts":
        return jnp.asarray(_log_scale(study.y, model_of(study, level=0.05)))
    # Centred before it is rounded to float32, so that a large mean breaks no ties.
    given = study.data.to_numpy().T
    if study.zeros_missing:
        given = np.where(given == 0, np.nan, given)
    if study.kind == "intensities":
        given = np.log2(np.maximum(given + study.log_offset, np.finfo(np.float32).tiny))
    centre = np.fmin.reduce(given) if study.has_gaps else given[first]
    values = np.subtract(given, centre, out=np.empty_like(given, np.float32))
    return jnp.asarray(jax.device_put(values if study.varying.all() else values[:, study.varying]))


def unit_sums(study: Study, scheme: Scheme, used: NDArray[np.bool_], ranked: bool) -> Sums:
    """Of a sparse study, from its stored entries alone."""
    table = study.sparse
    assert table is not None
    shape = len(scheme.units), len(table)
    require_room(shape, "Sums per unit are dense", "Declare a coarser --unit")
    return group_sums(table, table.counts, scheme.of_sample, used, ranked)


def _fit_tile(y: jax.Array, unit: jax.Array, basis: jax.Array, direction: jax.Array) -> Observed:
    y = y - y[0]
    scale = jnp.abs(y).max(axis=0)
    if len(direction) < len(y):
        members = unit == jnp.arange(len(direction))[:, None]
        y = (members / members.sum(axis=1, keepdims=True)) @ y
    y = y / scale
    fit = least_squares(y, basis, direction)
    df = basis.shape[0] - basis.shape[1] - 1
    length = jnp.sqrt(fit.estimate**2 + df * fit.variance)
    magnified = jnp.sqrt(jnp.maximum(total(y**2), 1)) / length
    tested = magnified < 1 / _EXPLAINED
    estimate = jnp.where(tested, fit.estimate, jnp.nan)
    return Observed(
        estimate=estimate * scale,
        statistic=estimate / jnp.sqrt(fit.variance),
        correlation=estimate / length,
        magnified=magnified,
        residuals=jnp.where(tested, (fit.residuals + direction[:, None] * estimate) / length, 0),
    )


@partial(jax.jit, static_argnames="width")
def _fit(y: jax.Array, samples: jax.Array, design: tuple[jax.Array, ...], width: int) -> Observed:
    y = jnp.pad(y[samples], ((0, 0), (0, -y.shape[1] % width)))
    observed: Observed = lax.map(
        lambda start: _fit_tile(lax.dynamic_slice_in_dim(y, start, width, axis=1), *design),
        jnp.arange(0, y.shape[1], width),
    )
    return observed


def observe(study: Study, scheme: Scheme, width: int) -> Observed:
    """Fit the features `width` at a time. The estimate is for `scheme.direction`."""
    if study.sparse and scheme.units.pooled:
        sums = unit_sums(study, scheme, np.ones(len(scheme.samples), bool), ranked=False)
        y = jnp.asarray(sums.logs / np.bincount(scheme.of_sample)[:, None])
        rows = unit = np.arange(len(y))
    else:
        y, rows, unit = values_of(study, scheme.samples[0]), scheme.samples, scheme.units.of_sample
    with jax.default_matmul_precision("highest"):
        observed: Observed = _fit(y, rows, (unit, scheme.basis, scheme.direction), width)
    return observed
