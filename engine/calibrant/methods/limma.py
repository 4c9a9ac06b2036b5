"""Moderated t-tests and F-tests: limma (Smyth 2004), its trend, and voom (Law et al. 2014)."""

import jax
import jax.numpy as jnp

from calibrant.methods.batched import DeviceMethod, Model
from calibrant.methods.moderation import fit_prior
from calibrant.methods.normalise import library_sizes, log_scale
from calibrant.methods.protocol import Result
from calibrant.methods.questions import beyond, f_test
from calibrant.methods.wald import wald
from calibrant.numerics.gaps import first_seen, least_squares_on_seen, mean_of_seen
from calibrant.numerics.linear import Fit, extend_by, least_squares, total
from calibrant.numerics.smooth import lowess


def varies(y: jax.Array, gaps: bool = False) -> jax.Array:
    """Which features are not constant. The others are not tested and inform no prior."""
    return total(jnp.abs(y - first_seen(y)) > 0 if gaps else y != y[0]) > 0


def linear_fit(logs: jax.Array, model: Model) -> tuple[Fit, jax.Array | int]:
    """With its residual degrees of freedom, which gaps make each feature's own."""
    if model.gaps:
        return least_squares_on_seen(logs, model.basis, model.tested)[:2]
    return least_squares(logs, model.basis, model.tested), model.residual_df


def linear_test(fit: Fit, df: jax.Array | float) -> Result:
    """The t-test of one tested column, or the F-test of several. A NaN variance is not tested."""
    if len(fit.coefficients) > 1:
        return f_test(fit, df)
    return wald(fit.estimate, jnp.sqrt(fit.variance * fit.unscaled), df)


def moderated(
    fit: Fit, df: jax.Array | int, tested: jax.Array, trend: jax.Array | None = None
) -> Result:
    variance = jnp.where(tested, fit.variance, jnp.nan)
    prior = fit_prior(variance, df, trend)
    shrunk = fit._replace(variance=prior.shrink(variance, df))
    return linear_test(shrunk, jnp.minimum(df + prior.df, jnp.sum(1.0 * df * tested)))


def limma(y: jax.Array, model: Model, key: jax.Array) -> Result:
    result = moderated(*linear_fit(log_scale(y, model), model), varies(y, model.gaps))
    return beyond(result, model.threshold)


def limma_trend(y: jax.Array, model: Model, key: jax.Array) -> Result:
    logs = log_scale(y, model)
    mean = mean_of_seen(logs) if model.gaps else total(logs) / len(y)
    return beyond(moderated(*linear_fit(logs, model), varies(y, model.gaps), mean), model.threshold)


def precision_weights(y: jax.Array, model: Model) -> tuple[jax.Array, jax.Array]:
    """Log2 counts per million, and the weights that their mean-variance trend gives them."""
    offset = jnp.log2((library_sizes(y) + 1) / 1e6)
    log_counts = jnp.log2(y + 0.5)
    logs = log_counts - offset
    fit = least_squares(logs, model.basis, model.tested)
    abundance = jnp.where(varies(y), total(log_counts) / len(y), jnp.nan)
    trend = lowess(abundance, fit.variance**0.25, span=0.5)
    return logs, jnp.maximum(trend(log_counts - fit.residuals), 1e-3) ** -4


def weighted_fit(logs: jax.Array, model: Model, weights: jax.Array) -> Fit:
    """As in limma, several coefficients are taken to correlate as they would without weights."""
    fit = least_squares(logs, model.basis, model.tested, weights)
    if model.tested_df == 1:
        return fit
    back = extend_by(model.basis, model.tested)[1]
    scale = jnp.sqrt(jnp.diagonal(fit.covariance) / (back**2).sum(axis=1)).T
    return fit._replace(covariance=scale[:, None] * (back @ back.T)[..., None] * scale)


def voom(y: jax.Array, model: Model, key: jax.Array) -> Result:
    logs, weights = precision_weights(y, model)
    result = moderated(weighted_fit(logs, model, weights), model.residual_df, varies(y))
    return beyond(result, model.threshold)


METHODS = (
    DeviceMethod(
        "limma",
        "Moderated t-test, after limma; on log CPM for counts.",
        limma,
        answers=("joint", "threshold"),
        also_in_r=True,
        takes_gaps=True,
    ),
    DeviceMethod(
        "limma-trend",
        "Moderated t-test whose prior follows the mean.",
        limma_trend,
        answers=("joint", "threshold"),
        also_in_r=True,
        takes_gaps=True,
    ),
    DeviceMethod(
        "voom",
        "TMM, precision weights and a moderated t-test.",
        voom,
        answers=("joint", "threshold"),
        needs_counts=True,
        also_in_r=True,
    ),
)
