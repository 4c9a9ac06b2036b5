"""The quasi-likelihood F-test of edgeR 3 (Lund et al. 2012; Lun, Chen and Smyth 2016)."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from calibrant.methods.batched import DeviceMethod, Model
from calibrant.methods.edger.dispersion import dispersion_trend, with_prior_count
from calibrant.methods.edger.zeros import narrowed, support
from calibrant.methods.glm import Layout, fit_counts, fit_nested
from calibrant.methods.limma import varies
from calibrant.methods.moderation import fit_prior
from calibrant.methods.normalise import library_sizes
from calibrant.methods.poisson import poisson_test
from calibrant.methods.protocol import Result
from calibrant.numerics.blocks import in_blocks
from calibrant.numerics.negative_binomial import deviance
from calibrant.numerics.tails import log_p_of_t

_PRIOR_COUNT = 0.125
"""Keeps the reported fold change finite. The test does not use it."""


class _Fit(NamedTuple):
    estimate: jax.Array
    statistic: jax.Array
    variance: jax.Array
    """The residual deviance per degree of freedom, and zero if there is none."""
    df: jax.Array
    inflation: jax.Array
    """The least ratio, over samples, of the negative binomial's variance to Poisson's."""


def _fit(y: jax.Array, dispersion: jax.Array, samples: jax.Array, layout: Layout) -> _Fit:
    padded = with_prior_count(y, layout, _PRIOR_COUNT)
    shrunk = fit_counts(padded, layout, dispersion, layout.guess(y))
    _, mean, null_mean = fit_nested(y, layout, dispersion, shrunk)
    misfit = deviance(y, mean, dispersion)
    statistic = jnp.maximum(layout.total(deviance(y, null_mean, dispersion) - misfit), 0)
    samples, _, df = narrowed(samples, y, layout, mean)
    residual = layout.total(jnp.where(samples, misfit, 0))
    variance = jnp.where(df > 0, jnp.maximum(residual, 0) / df, 0)
    inflation = 1 + dispersion * mean.min(axis=0)
    return _Fit(shrunk[-1] * layout.to_log2, statistic, variance, df, inflation)


def edger(y: jax.Array, model: Model, key: jax.Array) -> Result:
    tested, sizes = varies(y), library_sizes(y)
    layout = Layout.of(model, sizes / sizes.mean())
    left = support(y, layout, tested)
    trend = dispersion_trend(y, layout, left, tested)
    fit = in_blocks(partial(_fit, layout=layout), y, trend.dispersion, left.samples, wanted=tested)

    prior = fit_prior(jnp.where(fit.df > 0, fit.variance, jnp.nan), fit.df, trend.abundance)
    variance = jnp.where(tested, prior.shrink(fit.variance, fit.df), jnp.nan)
    df = jnp.minimum(fit.df + prior.df, model.residual_df * tested.sum())
    log_p = log_p_of_t(jnp.sqrt(fit.statistic / variance), df)

    # Where a count's variance comes out below Poisson's, the Poisson test bounds p.
    bounded = variance * fit.inflation < 1
    bound = poisson_test(y, layout, bounded, rare=True).log_p
    log_p = jnp.where(bounded, jnp.maximum(log_p, bound), log_p)
    return Result(log_p, jnp.where(tested, fit.estimate, jnp.nan))


METHODS = (
    DeviceMethod(
        "edger",
        """TMM, trended dispersions and a quasi-likelihood F-test, with the defaults of edgeR 3.40.
        This is Calibrant's implementation, not the R package.""",
        edger,
        needs_counts=True,
        also_in_r=True,
    ),
)
