"""The quasi-likelihood F-test of edgeR 3 (Lund et al. 2012; Lun, Chen and Smyth 2016)."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from calibrant.methods.batched import DeviceMethod, Model
from calibrant.methods.edger.dispersion import dispersion_trend, with_prior_count
from calibrant.methods.edger.zeros import narrowed, support
from calibrant.methods.glm import Layout, fit_counts, fit_nested, log_p_of_deviance
from calibrant.methods.limma import varies
from calibrant.methods.moderation import fit_prior
from calibrant.methods.normalise import library_sizes
from calibrant.methods.poisson import poisson_test
from calibrant.methods.protocol import Result
from calibrant.numerics.blocks import in_blocks
from calibrant.numerics.negative_binomial import deviance

_PRIOR_COUNT = 0.125
"""Keeps the reported fold change finite. The test does not use it."""


class _Fit(NamedTuple):
    estimate: jax.Array
    unshrunk: jax.Array
    gains: jax.Array
    """The deviance that is gained over each of the layout's `nulls`."""
    variance: jax.Array
    """The residual deviance per degree of freedom, and zero if there is none."""
    df: jax.Array
    inflation: jax.Array
    """The least ratio, over samples, of the negative binomial's variance to Poisson's."""


def _fit(y: jax.Array, dispersion: jax.Array, samples: jax.Array, layout: Layout) -> _Fit:
    padded = with_prior_count(y, layout, _PRIOR_COUNT)
    shrunk = fit_counts(padded, layout, dispersion, layout.guess(y))
    unshrunk, mean, null_means = fit_nested(y, layout, dispersion, shrunk)
    misfit = deviance(y, mean, dispersion)
    gains = jnp.stack([layout.total(deviance(y, null, dispersion) - misfit) for null in null_means])
    samples, _, df = narrowed(samples, y, layout, mean)
    residual = layout.total(jnp.where(samples, misfit, 0))
    variance = jnp.where(df > 0, jnp.maximum(residual, 0) / df, 0)
    inflation = 1 + dispersion * mean.min(axis=0)
    return _Fit(layout.estimate(shrunk), unshrunk, gains, variance, df, inflation)


def edger(y: jax.Array, model: Model, key: jax.Array) -> Result:
    tested, sizes = varies(y), library_sizes(y)
    layout = Layout.of(model, sizes / sizes.mean())
    left = support(y, layout, tested)
    trend = dispersion_trend(y, layout, left, tested)
    fit = in_blocks(partial(_fit, layout=layout), y, trend.dispersion, left.samples, wanted=tested)

    prior = fit_prior(jnp.where(fit.df > 0, fit.variance, jnp.nan), fit.df, trend.abundance)
    variance = jnp.where(tested, prior.shrink(fit.variance, fit.df), jnp.nan)
    df = jnp.minimum(fit.df + prior.df, model.residual_df * tested.sum())
    log_p = log_p_of_deviance(fit.gains / variance, fit.unshrunk, layout, df)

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
        answers=("joint", "threshold"),
        needs_counts=True,
        also_in_r=True,
    ),
)
