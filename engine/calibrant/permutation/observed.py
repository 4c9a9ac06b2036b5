"""The work that no relabelling changes: the real fit, and the residuals that labels multiply."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import NDArray

from calibrant.methods.batched import model_of
from calibrant.methods.condense import Sums, group_sums
from calibrant.methods.normalise import log_scale
from calibrant.numerics.linear import least_squares, total
from calibrant.numerics.sums import combine
from calibrant.permutation import kernel
from calibrant.permutation.scheme import Scheme
from calibrant.study import Study
from calibrant.study.sparse import require_room

_EXPLAINED = 1e-5
"""A residual shorter than this share of the feature is rounding error."""

_log_scale = jax.jit(log_scale)


class Observed(NamedTuple):
    """Tiles by features. The last tile is filled up with features that are not tested."""

    coefficients: jax.Array
    """Of the scheme's `directions`: tiles by those by features."""
    statistic: jax.Array
    """t, or the root of F."""
    correlation: jax.Array
    """Partial, with the tested columns: it orders relabellings as t or F does. NaN if untested."""
    magnified: jax.Array
    """How much longer the feature is than its residual, and so its rounding errors too."""
    residuals: jax.Array
    """From the covariates, of length one or zero: tiles by units by features."""


class Posed(NamedTuple):
    """What a statistic needs for its test. Features past the study's only fill a tile."""

    estimate: NDArray[Any]
    statistic: NDArray[Any]
    thresholds: NDArray[Any]
    """The size at which a relabelling ties with the real labels. Infinite if not tested."""
    problem: Any
    """The arrays that `tally` is given."""
    tally: Callable[[Any, int, Any, bool], kernel.Tally]


def one_size(coefficients: jax.Array) -> jax.Array:
    """The one coefficient with its sign, or the length of several."""
    return coefficients[0] if len(coefficients) == 1 else jnp.sqrt(total(coefficients**2))


def one_effect(effects: NDArray[Any]) -> NDArray[Any]:
    """From each level's effect against the reference: the one, or the widest difference."""
    return np.ravel(effects if len(effects) == 1 else np.ptp(np.insert(effects, 0, 0, 0), axis=0))


def problem_of(
    scheme: Scheme, residuals: jax.Array | None = None, thresholds: NDArray[Any] | None = None
) -> kernel.Problem:
    """Without features, it serves to count the relabellings that are like the real one."""
    if residuals is None:
        residuals, thresholds = jnp.zeros((1, len(scheme.units), 1)), np.zeros((1, 1), np.float32)
    fixed = scheme.basis, scheme.directions, scheme.columns, scheme.visits, scheme.weights
    leverages = (scheme.basis**2).sum(axis=1) if scheme.studentised else None
    return kernel.Problem(residuals, *jax.device_put((thresholds, *fixed, leverages)))


def posed(observed: Observed, scheme: Scheme) -> Posed:
    coefficients, *rest = jax.device_get(observed[:4])
    size, correlation, magnified = map(np.ravel, rest)
    estimate = one_effect(np.linalg.inv(scheme.triangle) @ np.hstack(coefficients))
    # A product within rounding error of the real one ties.
    error = scheme.size * (kernel.rounding(len(scheme.units)) + 2.0**-21 * magnified)
    if scheme.studentised:
        leverages, real = jax.device_put(((scheme.basis**2).sum(axis=1), scheme.directions.T[None]))
        of_real = partial(kernel.studentised, leverages, real)
        found = np.ravel(lax.map(of_real, observed.residuals)).astype(np.float64)
        correlation, error = np.where(np.isnan(correlation), np.nan, found), 16 * error
        size = correlation * np.sqrt(scheme.units.residual_df / np.maximum(1 - found**2, 1e-12))
    thresholds = np.where(np.isnan(correlation), np.inf, scheme.scale * np.abs(correlation) - error)
    problem = problem_of(scheme, observed.residuals, thresholds.reshape(observed.statistic.shape))
    return Posed(estimate, size, thresholds, problem, kernel.tally)


def values_of(study: Study, first: int | None) -> jax.Array:
    """Samples by varying features, on the scale that is tested. A gap is NaN.

    Unless `first` is None, a constant may be taken from each feature: its value in that sample.
    """
    if study.kind == "counts":
        return jnp.asarray(_log_scale(study.y, model_of(study, level=0.05)))
    # Centred before it is rounded to float32, so that a large mean breaks no ties.
    given = study.data.to_numpy().T
    if study.zeros_missing:
        given = np.where(given == 0, np.nan, given)
    if study.kind == "intensities":
        given = np.log2(np.maximum(given + study.log_offset, np.finfo(np.float32).tiny))
    centre = 0 if first is None else np.fmin.reduce(given) if study.has_gaps else given[first]
    values = np.subtract(given, centre, out=np.empty_like(given, np.float32))
    return jnp.asarray(jax.device_put(values if study.varying.all() else values[:, study.varying]))


def unit_sums(study: Study, scheme: Scheme, used: NDArray[np.bool_], ranked: bool) -> Sums:
    """Of a sparse study, from its stored entries alone."""
    table = study.sparse
    assert table is not None
    shape = len(scheme.units), len(table)
    require_room(shape, "Sums per unit are dense", "Declare a coarser --unit")
    return group_sums(table, table.counts, scheme.of_sample, used, ranked)


def _fit_tile(y: jax.Array, unit: jax.Array, basis: jax.Array, directions: jax.Array) -> Observed:
    y = y - y[0]
    scale = jnp.abs(y).max(axis=0)
    if len(basis) < len(y):
        members = unit == jnp.arange(len(basis))[:, None]
        y = (members / members.sum(axis=1, keepdims=True)) @ y
    y = y / scale
    others, count = directions[:, :-1], directions.shape[1]
    fit = least_squares(y, jnp.hstack([basis, others]), directions[:, -1])
    coefficients = jnp.vstack([others.T @ y, fit.estimate])
    df = basis.shape[0] - basis.shape[1] - count
    size = one_size(coefficients)
    length = jnp.sqrt(size**2 + df * fit.variance)
    magnified = jnp.sqrt(jnp.maximum(total(y**2), 1)) / length
    tested = magnified < 1 / _EXPLAINED
    size = jnp.where(tested, size, jnp.nan)
    residuals = fit.residuals + combine(directions, coefficients)
    return Observed(
        coefficients=jnp.where(tested, coefficients * scale, jnp.nan),
        statistic=size / jnp.sqrt(count * fit.variance),
        correlation=size / length,
        magnified=magnified,
        residuals=jnp.where(tested, residuals / length, 0),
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
    """Fit the features `width` at a time."""
    if study.sparse and scheme.units.pooled:
        sums = unit_sums(study, scheme, np.ones(len(scheme.samples), bool), ranked=False)
        y = jnp.asarray(sums.logs / np.bincount(scheme.of_sample)[:, None])
        rows = unit = np.arange(len(y))
    else:
        y, rows, unit = values_of(study, scheme.samples[0]), scheme.samples, scheme.units.of_sample
    with jax.default_matmul_precision("highest"):
        observed: Observed = _fit(y, rows, (unit, scheme.basis, scheme.directions), width)
    return observed
