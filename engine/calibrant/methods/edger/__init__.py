"""The quasi-likelihood F-test of edgeR 3 (Lund et al. 2012; Lun, Chen and Smyth 2016)."""

import jax
import jax.numpy as jnp

from calibrant.methods.batched import DeviceMethod, Model
from calibrant.methods.edger.dispersion import dispersion_trend, with_prior_count
from calibrant.methods.edger.zeros import support
from calibrant.methods.glm import Layout, fit_counts, likelihood_ratio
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


def edger(y: jax.Array, model: Model, key: jax.Array) -> Result:
    tested, sizes = varies(y), library_sizes(y)
    layout = Layout.of(model, sizes / sizes.mean())
    left = support(y, layout, tested)
    trend = dispersion_trend(y, layout, left, tested)

    def fit(y: jax.Array, dispersion: jax.Array, samples: jax.Array) -> tuple[jax.Array, ...]:
        padded = with_prior_count(y, layout, _PRIOR_COUNT)
        shrunk = fit_counts(padded, layout, dispersion, layout.guess(y))
        full, statistic = likelihood_ratio(y, layout, dispersion, shrunk)
        mean = layout.means(full)
        residual = layout.total(jnp.where(samples, deviance(y, mean, dispersion), 0))
        least = 1 + dispersion * mean.min(axis=0)
        return shrunk[-1] * layout.to_log2, statistic, jnp.maximum(residual, 0), least

    estimate, statistic, residual, least_inflation = in_blocks(
        fit, y, trend.dispersion, left.samples, wanted=tested
    )
    informs = tested & (left.df > 0)
    variance = jnp.where(informs, residual / left.df, 0)
    prior = fit_prior(jnp.where(informs, variance, jnp.nan), left.df, trend.abundance)
    variance = prior.shrink(variance, left.df)
    df = jnp.minimum(left.df + prior.df, model.residual_df * tested.sum())
    log_p = log_p_of_t(jnp.where(tested, jnp.sqrt(statistic / variance), jnp.nan), df)

    # Where a count's variance comes out below Poisson's, the Poisson test bounds p.
    bounded = tested & (variance * least_inflation < 1)
    log_p = jnp.where(bounded, jnp.maximum(log_p, poisson_test(y, layout, bounded).log_p), log_p)
    return Result(log_p, jnp.where(tested, estimate, jnp.nan))


METHODS = (
    DeviceMethod(
        "edger",
        """TMM, trended dispersions and a quasi-likelihood F-test, with the defaults of edgeR 3.40.
        This is Calibrant's implementation, not the R package.""",
        edger,
        needs_counts=True,
    ),
)
