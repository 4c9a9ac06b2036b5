"""The Wald and likelihood ratio tests of DESeq2 (Love, Huber and Anders 2014)."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from calibrant.methods.batched import DeviceMethod, Model
from calibrant.methods.deseq2 import dispersion, outliers
from calibrant.methods.deseq2.dispersion import LEAST_MEAN, Normal, Own
from calibrant.methods.deseq2.filtering import independent_filter
from calibrant.methods.deseq2.outliers import Cells
from calibrant.methods.deseq2.prior import Prior, fit_prior
from calibrant.methods.glm import Layout, fit_counts, pivots, weights
from calibrant.methods.limma import varies
from calibrant.methods.normalise import size_factors
from calibrant.methods.protocol import Result
from calibrant.numerics.blocks import in_blocks
from calibrant.numerics.linear import total
from calibrant.numerics.negative_binomial import deviance
from calibrant.numerics.tails import NORMAL, log_p_of_f, log_p_of_t


class Tested(NamedTuple):
    coefficients: jax.Array
    dispersion: jax.Array
    log_p: jax.Array


def _base_mean(y: jax.Array, layout: Layout) -> jax.Array:
    return layout.total(y / layout.sizes) / len(y)


def _wald(y: jax.Array, layout: Layout, fit: jax.Array, dispersion: jax.Array) -> jax.Array:
    """Beyond a threshold, the p-value is twice the one-sided one, as for `greaterAbs`."""
    weight = weights(jnp.maximum(layout.means(fit), LEAST_MEAN), dispersion)
    excess = jnp.maximum(jnp.abs(fit[-1]) - layout.threshold / layout.to_log2[0, 0], 0)
    return log_p_of_t(excess * jnp.sqrt(pivots(layout.information(weight))[-1]), NORMAL)


def _likelihood_ratio(
    y: jax.Array, layout: Layout, fit: jax.Array, dispersion: jax.Array
) -> jax.Array:
    """DESeq2 takes the mean of the normalised counts for the fit of an intercept alone."""
    (null,) = layout.nulls
    if null.matrix.shape[1] == 1:
        mean = layout.sizes * _base_mean(y, layout)
    else:
        mean = null.means(fit_counts(y, null, dispersion, null.guess(y), floor=LEAST_MEAN))
    gain = layout.total(deviance(y, mean, dispersion) - deviance(y, layout.means(fit), dispersion))
    return log_p_of_f(gain / layout.tested_df, layout.tested_df, NORMAL)


def _test(
    y: jax.Array, own: Own, layout: Layout, grouped: jax.Array, prior: Prior, joint: bool
) -> Tested:
    """Shrink the dispersion to the trend, unless it lies far above it; then fit and test."""
    expected = jnp.clip(prior.trend(_base_mean(y, layout)), dispersion.LEAST, None)
    start = jnp.where(own.dispersion > 0.1 * expected, own.dispersion, expected)
    mean = dispersion.means(layout, own.coefficients, grouped)
    shrunk = dispersion.maximise(y, layout, mean, start, Normal(jnp.log(expected), prior.variance))
    far = jnp.log(own.dispersion / expected) > 2 * prior.spread
    final = jnp.where(far, own.dispersion, shrunk)
    guess = layout.project(jnp.log(mean / layout.sizes))
    fit = fit_counts(y, layout, final, guess, floor=LEAST_MEAN)
    return Tested(fit, final, (_likelihood_ratio if joint else _wald)(y, layout, fit, final))


def deseq2(y: jax.Array, model: Model, key: jax.Array) -> Result:
    y = jnp.round(y)
    tested, cells = varies(y), Cells.of(model.matrix)
    layout = Layout.of(model, size_factors(y))
    grouped = cells.leads.sum() == layout.matrix.shape[1]
    base_mean = _base_mean(y, layout)
    own = in_blocks(lambda y: dispersion.own_estimate(y, layout, grouped), y, wanted=tested)
    prior = fit_prior(base_mean, own.dispersion, tested, model.residual_df)
    test = partial(_test, layout=layout, grouped=grouped, prior=prior, joint=model.joint)
    fit = in_blocks(test, y, own, wanted=tested)

    two_groups = model.sizes is not None and layout.matrix.shape[1] == 2
    found = outliers.find(y, layout, cells, fit.coefficients, fit.dispersion, tested, two_groups)
    estimate, log_p = layout.estimate(fit.coefficients), fit.log_p

    def refit(y: jax.Array, outlying: jax.Array) -> jax.Array:
        y = jnp.where(outlying, outliers.replacements(y, layout), y)
        again = test(y, dispersion.own_estimate(y, layout, grouped))
        mean = _base_mean(y, layout)
        rows = jnp.stack([layout.estimate(again.coefficients), again.log_p, mean])
        return jnp.where(mean > 0, rows, 0)

    if model.residual_df >= outliers.REPLACED - 1:  # or no cell can be large enough
        replaced = total(found.replace) > 0
        new = in_blocks(refit, y, found.replace, wanted=replaced, rare=True)
        old = jnp.stack([estimate, log_p, base_mean])
        estimate, log_p, base_mean = jnp.where(replaced, new, old)

    log_p = jnp.where(tested & ~found.untested, log_p, jnp.nan)
    estimate = jnp.where(tested, estimate, jnp.nan)
    return Result(log_p, estimate, independent_filter(log_p, base_mean, model.level))


METHODS = (
    DeviceMethod(
        "deseq2",
        """Shrunken dispersions, a Wald test, outlier handling and independent filtering, with the
        defaults of DESeq2 1.38. This is Calibrant's implementation, not the R package.""",
        deseq2,
        answers=("joint", "threshold"),
        needs_counts=True,
        also_in_r=True,
    ),
)
