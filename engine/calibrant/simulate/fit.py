"""Fitting the built-in model to a study, by variational inference with Optax.

The fit is to each unit's total counts or mean values. Coefficients are integrated over, so noise is
not understated in a small study, and each feature keeps a draw from its posterior and not its mode,
so that features differ as much as the real ones do.
"""

from math import log
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import optax
from jax.scipy.special import gammaln
from numpyro.distributions import Normal
from numpyro.infer import SVI, Trace_ELBO

from calibrant.errors import InputError
from calibrant.numerics.types import Floats
from calibrant.simulate.model import OUTLIER, Hierarchical, key_of
from calibrant.simulate.plan import Plan
from calibrant.simulate.pooled import Pooled

_STEPS, _MOST_HIDDEN = 400, 3


class _Problem(NamedTuple):
    y: jax.Array
    offset: jax.Array
    columns: jax.Array
    """Orthogonal, so that a factorised posterior fits: intercept, covariates, x, hidden factors."""
    abundance: jax.Array
    start: jax.Array
    """A row per column, and then the log of the noise."""
    error: jax.Array
    """Rough standard errors of `start`: the units in which the optimiser steps."""


def _model(problem: _Problem, counts: bool) -> None:
    y, offset, columns, abundance, start, _ = problem
    trend = numpyro.param("trend", jnp.zeros(3)) @ jnp.stack([abundance**k for k in range(3)])
    centre = jnp.zeros_like(start).at[0].set(start[0]).at[-1].set(start[-1].mean() + trend)
    spread = start.std(axis=1) * jnp.exp(numpyro.param("spread", jnp.zeros(len(start))))
    values = numpyro.sample("values", Normal(centre, spread[:, None] + 1e-3))
    mean, log_noise = offset + columns @ values[:-1], values[-1]
    if counts:
        log_size = -2 * jnp.clip(log_noise, -5, 3)
        size = jnp.exp(log_size)
        common = gammaln(y + size) - gammaln(size)
        usual, outlying = (
            -size * jax.nn.softplus(odds) - y * jax.nn.softplus(-odds)
            for odds in (mean - log_size, mean - log_size + log(OUTLIER))
        )
    else:
        common, squares = -log_noise, ((y - mean) * jnp.exp(-log_noise)) ** 2
        usual, outlying = -squares / 2, -squares / (2 * OUTLIER**2) - log(OUTLIER)
    odds = numpyro.param("outliers", -6.0)
    numpyro.factor("y", common + jnp.logaddexp(usual, outlying + odds) - jax.nn.softplus(odds))


def _guide(problem: _Problem, counts: bool) -> Any:
    shift, width = (numpyro.param(name, jnp.zeros_like(problem.start)) for name in ("at", "width"))
    posterior = Normal(problem.start + problem.error * shift, problem.error * jnp.exp(width))
    return numpyro.sample("values", posterior)


@jax.jit(static_argnums=1)
def _optimise(problem: _Problem, counts: bool, key: jax.Array) -> dict[str, jax.Array]:
    adam = optax.adam(optax.cosine_decay_schedule(0.08, _STEPS), b2=0.95)
    svi = SVI(_model, _guide, adam, Trace_ELBO(), problem=problem, counts=counts)
    with jax.default_matmul_precision("highest"):
        state = jax.lax.fori_loop(0, _STEPS, lambda _, old: svi.update(old)[0], svi.init(key))
    return dict(svi.get_params(state))


def _hidden(residuals: Floats, df: int) -> Floats:
    """The leading components that stand above the Marchenko-Pastur edge, if units are to spare."""
    scaled = residuals / np.maximum(np.linalg.norm(residuals, axis=0), 1e-9)
    scores, sizes, _ = np.linalg.svd(scaled, full_matrices=False)
    features = residuals.shape[1]
    clear = np.sum(sizes**2 > 1.1 * features / df * (1 + np.sqrt(df / features)) ** 2)
    return np.asarray(scores[:, : min(clear, df // 3, _MOST_HIDDEN)])


def fit(pooled: Pooled, plan: Plan, rng: np.random.Generator) -> Hierarchical:
    counts, units = pooled.counts, len(plan.x)
    fixed = np.column_stack([np.ones(units), plan.covariates, plan.tested])
    known = fixed.shape[1]
    if (df := units - known) < 1 or np.linalg.matrix_rank(fixed) < known:
        raise InputError(
            f"These {units} units leave nothing to estimate the noise from, given the design. "
            "Give more samples, adjust for less, or leave out DATA and set the parameters."
        )
    basis, triangle = np.linalg.qr(fixed)
    basis, triangle = basis * np.sign(triangle[0, 0]), triangle * np.sign(triangle[0, 0])
    residuals = pooled.residuals(fixed)
    columns = np.column_stack([basis, _hidden(residuals, df)]) * np.sqrt(units)
    noise = np.sqrt((residuals**2).sum(axis=0) / df)
    noise = np.sqrt(noise**2 / 2 + np.median(noise[noise > 0]) ** 2 / 2)
    start = np.vstack([columns.T @ pooled.logs / units, np.log(noise)])
    precision = units / noise**2
    if counts:  # logs overstate rare features, and understate how little is known of them
        reads = pooled.y.sum(axis=0) + 1e-3
        start[0] += np.log(reads / np.exp(pooled.offset + columns @ start[:-1]).sum(axis=0))
        precision = np.maximum(1 / (1 / precision + 1 / reads), 4)
    error = np.vstack([*[precision**-0.5] * columns.shape[1], np.full_like(noise, 0.3)])
    abundance = np.clip((start[0] - start[0].mean()) / (start[0].std() + 1e-9), -2.5, 2.5)
    problem = _Problem(*jax.device_put((pooled.y, pooled.offset, columns, abundance, start, error)))
    found = jax.device_get(_optimise(problem, counts, key_of(int(rng.integers(2**32)))))

    jitter = rng.normal(size=start.shape) * np.exp(found["width"])
    jitter[0] = 0
    values = start + error * (found["at"] + jitter)
    if not np.isfinite(values).all():
        raise InputError("The model does not fit these values. If they are not logs, take logs.")
    coefficients = np.linalg.solve(triangle, values[:known] * np.sqrt(units))
    cell_noise, share = pooled.cell_noise
    variance = np.exp(2 * values[-1])
    arrays = (
        coefficients[0] + pooled.cell_offset.mean(),
        np.sqrt(np.maximum(variance - share * cell_noise**2, variance / 10)),
        cell_noise,
        coefficients[1 : -plan.tested.shape[1]],
        values[known:-1] * np.sqrt(units / df),
        pooled.depth,
        1 / (1 + np.exp(-found["outliers"])),
    )
    return Hierarchical(counts, *jax.device_put(arrays))
