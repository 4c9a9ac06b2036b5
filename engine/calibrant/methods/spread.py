"""Variances that may differ between two classes of samples, moderated across features."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from calibrant.methods.moderation import fit_prior, log_chi2_moments


def classes_of(x: jax.Array, compared: jax.Array, grouped: bool) -> jax.Array:
    """Membership of the two groups or, for a continuous variable, of its inner and outer half."""
    if not grouped:
        distance = jnp.abs(x - x.mean())
        x = distance > distance.mean()
    return jnp.stack([1.0 - x, 1.0 * x]) * compared


class Spread(NamedTuple):
    """The posterior of each feature's two variances."""

    squares: jax.Array
    """Each class's sum of squared residuals."""
    share: jax.Array
    """Each class's share of the residual degrees of freedom."""
    log_ratio: jax.Array
    """Of the second class's variance to the first's."""
    log_ratio_variance: jax.Array
    prior_variance: jax.Array
    prior_df: jax.Array
    df: jax.Array

    def variances(self, log_ratio: jax.Array) -> jax.Array:
        """Both classes' moderated variances, given their ratio."""
        relative = _relative(log_ratio, self.share)
        pooled = self.squares / relative
        return relative * (self.prior_df * self.prior_variance + pooled[0] + pooled[1]) / self.df


def _relative(log_ratio: jax.Array, share: jax.Array) -> jax.Array:
    return jnp.exp(log_ratio * jnp.stack([-share[1], share[0]]))


def fit_spread(squares: jax.Array, df: jax.Array, used: jax.Array, trend: jax.Array) -> Spread:
    """From each class's sum of squares and degrees of freedom; only `used` features inform priors.

    Raw per-class variances are too noisy in a small study, so their log ratio is shrunk towards
    its mean over features, by as much as its spread exceeds what sampling explains.
    """
    df = jnp.broadcast_to(jnp.maximum(df, 1e-2), squares.shape)
    both = df[0] + df[1]
    bias, noise = log_chi2_moments(df)
    logs = jnp.log(jnp.maximum(squares, 1e-4 * (squares[0] + squares[1])) / df) - bias
    informative = used & (squares[0] > 0) & (squares[1] > 0) & (df[0] > 0.5) & (df[1] > 0.5)
    raw = jnp.where(informative, logs[1] - logs[0], jnp.nan)
    noise = noise[0] + noise[1]
    centre = jnp.nan_to_num(jnp.nanmean(raw))
    # With few features their mean is itself uncertain, and that uncertainty stays in the ratio.
    count = jnp.maximum(informative.sum(), 1)
    excess = jnp.maximum(jnp.nan_to_num(jnp.nanmean((raw - centre) ** 2 - noise)), 0)
    trust = jnp.where(informative, excess / (excess + noise), 0)
    log_ratio = centre + trust * (jnp.nan_to_num(raw) - centre)
    unsure = (1 - trust) * excess + jnp.where(informative, noise / count, 0)

    pooled = squares / _relative(log_ratio, df / both)
    prior = fit_prior(jnp.where(used, (pooled[0] + pooled[1]) / both, jnp.nan), both, trend)
    prior_df = jnp.minimum(prior.df, both * (count - 1))
    return Spread(
        squares,
        df / both,
        log_ratio,
        unsure,
        jnp.nan_to_num(prior.variance),
        prior_df,
        both + prior_df,
    )
