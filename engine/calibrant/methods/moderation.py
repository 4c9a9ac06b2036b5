"""Empirical Bayes moderation of variances (Smyth 2004)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import digamma

from calibrant.numerics import order
from calibrant.numerics.smooth import natural_spline

_MOST_DF = 1e6


class Prior(NamedTuple):
    """A scaled inverse chi-square distribution of the features' true variances."""

    variance: jax.Array
    df: jax.Array

    def shrink(self, variance: jax.Array, df: jax.Array | float) -> jax.Array:
        return (self.df * self.variance + df * variance) / (self.df + df)


def trigamma(x: jax.Array) -> jax.Array:
    """By recurrence and the asymptotic series, which compile far faster than `polygamma`."""
    far = 1 / (x + 4)
    series = far * (1 + far * (1 / 2 + far * (1 / 6 - far**2 * (1 / 30 - far**2 / 42))))
    return series + sum(1 / (x + step) ** 2 for step in range(4))


def log_chi2_moments(df: jax.Array | float) -> tuple[jax.Array, jax.Array]:
    """The mean and variance of the log of a chi-square variable over its degrees of freedom."""
    half = jnp.asarray(df / 2, jnp.float32)
    return jnp.where(half > 1e3, -0.5 / half, digamma(half) - jnp.log(half)), trigamma(half)


def _df_with_log_variance(target: jax.Array) -> jax.Array:
    def newton(_: int, half: jax.Array) -> jax.Array:
        value, slope = jax.jvp(trigamma, (half,), (jnp.ones_like(half),))
        return jnp.asarray(half + value * (1 - value / target) / slope)

    target = jnp.maximum(target, 2 / _MOST_DF)
    return jnp.asarray(2 * lax.fori_loop(0, 12, newton, 0.5 + 1 / target))


def fit_prior(variance: jax.Array, df: jax.Array | float, trend: jax.Array | None = None) -> Prior:
    """Match the log variances' moments, around a spline in `trend` if given. NaN is absent."""
    used = ~jnp.isnan(variance)
    count = used.sum()
    typical = order.median(variance)
    variance = jnp.maximum(variance, 1e-5 * jnp.where(typical > 0, typical, 1))
    bias, noise = log_chi2_moments(df)
    logs = jnp.log(variance) - bias
    columns = 1 if trend is None else 1 + sum(len(variance) >= least for least in (3, 6, 30))
    if trend is None or columns == 1:
        centre = jnp.nanmean(logs)
    else:
        centre = natural_spline(trend, logs, columns)
    excess = jnp.nansum((logs - centre) ** 2) / (count - columns)
    excess -= jnp.nanmean(jnp.where(used, noise, jnp.nan))
    prior_df = _df_with_log_variance(excess)
    scale = jnp.exp(centre + log_chi2_moments(prior_df)[0])
    if trend is None:
        scale = jnp.where(excess > 0, scale, jnp.nanmean(variance))
    return Prior(scale, jnp.where(count > columns, prior_df, 0))
