"""What all features say about dispersions: the trend in the mean, and the spread around it."""

from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import NDArray
from scipy.interpolate import CubicHermiteSpline
from scipy.special import chdtr, ndtr

from calibrant.methods.deseq2.dispersion import LEAST
from calibrant.methods.moderation import log_chi2_moments
from calibrant.numerics import order
from calibrant.numerics.smooth import Curve, lowess

_LEAST_VARIANCE = 0.25
_FEW = 10
"""With fewer features above the Poisson bound, the trend is flat."""
_POINTS = 25
_EDGES = np.linspace(-10, 10, 41, dtype=np.float32)
_VARIANCES = np.linspace(0, 8, 1000)


class Trend(NamedTuple):
    """asymptote + extra / mean if that fit holds, and else a local regression."""

    coefficients: jax.Array
    holds: jax.Array
    local: Curve

    def __call__(self, mean: jax.Array) -> jax.Array:
        parametric = self.coefficients[0] + self.coefficients[1] / mean
        return jnp.where(self.holds, parametric, jnp.exp(self.local(jnp.log(mean))))


class Prior(NamedTuple):
    trend: Trend
    spread: jax.Array
    """The robust standard deviation of the features' own log estimates around the trend."""
    variance: jax.Array
    """What is left of its square without the estimates' sampling noise."""


def _parametric(mean: jax.Array, own: jax.Array, used: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Gamma regression on 1 / mean, repeated without the features that lie far from it."""
    inverse, own = jnp.where(used, 1 / mean, 0), jnp.where(used, own, 0)
    terms = jnp.stack([jnp.ones_like(own), inverse, inverse**2, own, own * inverse])

    def refit(
        state: tuple[jax.Array, jax.Array, jax.Array],
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        old, _, rounds = state
        ratio = own / (old[0] + old[1] * inverse)
        near = (ratio > 1e-4) & (ratio < 15)

        def reweight(_: int, fit: jax.Array) -> jax.Array:
            one, x, xx, y, xy = terms @ jnp.where(near, (fit[0] + fit[1] * inverse) ** -2, 0)
            return jnp.divide(jnp.stack([xx * y - x * xy, one * xy - x * y]), one * xx - x**2)

        new = lax.fori_loop(0, 12, reweight, old)
        return new, (jnp.log(new / old) ** 2).sum(), rounds + 1

    fit, change, _ = lax.while_loop(
        lambda state: (state[1] >= 1e-6) & (state[2] <= 10),
        refit,
        (jnp.array([0.1, 1.0]), jnp.float32(1), jnp.array(0)),
    )
    return fit, (change < 1e-6) & (fit > 0).all()


def _local(mean: jax.Array, own: jax.Array, used: jax.Array) -> Curve:
    """A smooth of the logs, raised so that the estimates average to it, as in the gamma fit."""
    x = jnp.where(used, jnp.log(mean), jnp.nan)
    curve = lowess(x, jnp.log(own), span=0.7, iterations=0, points=_POINTS)
    return curve._replace(heights=curve.heights + jnp.log(jnp.nanmean(own / jnp.exp(curve(x)))))


def _loess(x: NDArray[np.float64], y: NDArray[np.float64], span: float) -> Any:
    """Local quadratics at repeated medians of x, joined by cubics (Cleveland and Grosse 1991)."""

    def medians(low: int, high: int) -> list[int]:
        middle = (low + high) // 2
        if high - low < span * len(x) / 5:
            return []
        return [*medians(low, middle), middle, *medians(middle + 1, high)]

    def quadratic(gaps: NDArray[np.float64]) -> Any:
        near = np.minimum(np.abs(gaps) / np.quantile(np.abs(gaps), span, method="lower"), 1)
        return np.polyfit(gaps, y, 2, w=(1 - near**3) ** 1.5)

    vertices = x[[0, *medians(0, len(x) - 1), -1]]
    fits = np.array([quadratic(x - vertex) for vertex in vertices])
    return CubicHermiteSpline(vertices, fits[:, 2], fits[:, 1])


@cache
def _log_shares(df: int) -> NDArray[np.float32]:
    """For each prior variance, the log histogram of a normal plus the log of a scaled chi-square.

    DESeq2 simulates these and smooths them over the variances, which lifts an estimate of 0.4 to
    0.5. They are exact here, and smoothed alike so as to have the same lift.
    """
    cuts, variances = np.linspace(-30, 4, 341), np.linspace(0, _VARIANCES[-1], 200)
    noise, mass = (cuts[1:] + cuts[:-1]) / 2, np.diff(chdtr(df, df * np.exp(cuts)))
    below = [ndtr((_EDGES[:, None] - noise) / np.sqrt(each + 1e-4)) @ mass for each in variances]
    shares = np.diff(below)
    logs = np.log(shares / shares.sum(axis=1, keepdims=True) + 1e-4)
    return np.asarray(_loess(variances, logs, span=0.2)(_VARIANCES), dtype=np.float32)


def _closest_variance(residuals: jax.Array, df: int) -> jax.Array:
    """The prior variance whose residuals diverge least from these (Kullback-Leibler)."""
    counts = jnp.diff(jnp.sum(residuals <= _EDGES[:, None], axis=1))
    fit = _log_shares(df) @ (counts / jnp.maximum(counts.sum(), 1))
    return jnp.asarray(_VARIANCES, jnp.float32)[jnp.argmax(fit)]


def fit_prior(mean: jax.Array, own: jax.Array, tested: jax.Array, df: int) -> Prior:
    used = tested & (own > 100 * LEAST)
    enough = used.sum() >= _FEW
    coefficients, holds = _parametric(mean, own, used)
    average = jnp.log(jnp.mean(own, where=jnp.where(used.any(), used, tested)))
    flat = Curve(jnp.float32(0), jnp.float32(1), jnp.full(_POINTS, average))
    local = lax.cond(enough & ~holds, lambda: _local(mean, own, used), lambda: flat)
    trend = Trend(coefficients, holds & enough, local)

    residuals = jnp.where(used, jnp.log(own / trend(mean)), jnp.nan)
    spread = jnp.nan_to_num(1.4826 * order.median(jnp.abs(residuals - order.median(residuals))))
    # With few degrees of freedom the noise is too skewed for its variance to be subtracted.
    variance = _closest_variance(residuals, df) if df <= 3 else spread**2 - log_chi2_moments(df)[1]
    return Prior(trend, spread, jnp.maximum(variance, _LEAST_VARIANCE))
