"""Moderated t-tests: limma (Smyth 2004), its trend, and voom (Law et al. 2014)."""

import jax
import jax.numpy as jnp

from calibrant.methods.batched import DeviceMethod, Model
from calibrant.methods.moderation import fit_prior
from calibrant.methods.normalise import library_sizes, log_scale
from calibrant.methods.protocol import Result
from calibrant.methods.wald import wald
from calibrant.numerics.gaps import first_seen, least_squares_on_seen, mean_of_seen
from calibrant.numerics.linear import Fit, least_squares, total
from calibrant.numerics.smooth import lowess


def varies(y: jax.Array, gaps: bool = False) -> jax.Array:
    """Which features are not constant. The others are not tested and inform no prior."""
    return total(jnp.abs(y - first_seen(y)) > 0 if gaps else y != y[0]) > 0


def linear_fit(logs: jax.Array, model: Model) -> tuple[Fit, jax.Array | int]:
    """With its residual degrees of freedom, which gaps make each feature's own."""
    if model.gaps:
        return least_squares_on_seen(logs, model.basis, model.x)[:2]
    return least_squares(logs, model.basis, model.x), model.residual_df


def moderated(
    fit: Fit, df: jax.Array | int, tested: jax.Array, trend: jax.Array | None = None
) -> Result:
    variance = jnp.where(tested, fit.variance, jnp.nan)
    prior = fit_prior(variance, df, trend)
    error = jnp.sqrt(prior.shrink(variance, df) * fit.unscaled)
    return wald(fit.estimate, error, jnp.minimum(df + prior.df, jnp.sum(1.0 * df * tested)))


def limma(y: jax.Array, model: Model, key: jax.Array) -> Result:
    return moderated(*linear_fit(log_scale(y, model), model), varies(y, model.gaps))


def limma_trend(y: jax.Array, model: Model, key: jax.Array) -> Result:
    logs = log_scale(y, model)
    mean = mean_of_seen(logs) if model.gaps else total(logs) / len(y)
    return moderated(*linear_fit(logs, model), varies(y, model.gaps), mean)


def precision_weights(y: jax.Array, model: Model) -> tuple[jax.Array, jax.Array]:
    """Log2 counts per million, and the weights that their mean-variance trend gives them."""
    offset = jnp.log2((library_sizes(y) + 1) / 1e6)
    log_counts = jnp.log2(y + 0.5)
    logs = log_counts - offset
    fit = least_squares(logs, model.basis, model.x)
    abundance = jnp.where(varies(y), total(log_counts) / len(y), jnp.nan)
    trend = lowess(abundance, fit.variance**0.25, span=0.5)
    return logs, jnp.maximum(trend(log_counts - fit.residuals), 1e-3) ** -4


def voom(y: jax.Array, model: Model, key: jax.Array) -> Result:
    logs, weights = precision_weights(y, model)
    fit = least_squares(logs, model.basis, model.x, weights)
    return moderated(fit, model.residual_df, varies(y))


METHODS = (
    DeviceMethod(
        "limma",
        "Moderated t-test, after limma; on log CPM for counts.",
        limma,
        also_in_r=True,
        takes_gaps=True,
    ),
    DeviceMethod(
        "limma-trend",
        "Moderated t-test whose prior follows the mean.",
        limma_trend,
        also_in_r=True,
        takes_gaps=True,
    ),
    DeviceMethod(
        "voom",
        "TMM, precision weights and a moderated t-test.",
        voom,
        needs_counts=True,
        also_in_r=True,
    ),
)
