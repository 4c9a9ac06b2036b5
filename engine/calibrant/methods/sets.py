"""Tests of sets of features.

A self-contained test asks whether a set's features change at all, and a competitive one whether
they change more than the others (Goeman and Buehlmann 2007). All here work on independent units,
adjust for the design, and leave out the features with few reads.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import ndtri
from jax.scipy.stats import rankdata

from calibrant.methods.batched import DeviceMethod, Model
from calibrant.methods.condense import unit_sums
from calibrant.methods.limma import varies
from calibrant.methods.membership import Membership
from calibrant.methods.moderation import fit_prior
from calibrant.methods.normalise import log_scale, nearest_mode, well_measured
from calibrant.methods.protocol import Result
from calibrant.numerics import order
from calibrant.numerics.gaps import mean_of_seen
from calibrant.numerics.linear import extend, least_squares, total
from calibrant.numerics.tails import NORMAL, log_p_of_t

_FILLINGS = 12
_LARGEST_SCORE = 3
"""In standard deviations. Beyond it, one feature would decide a small set's competitive test."""


class _Fitted(NamedTuple):
    """Each feature's linear model. One that is not `used` has no effect and no residuals."""

    sets: Membership
    used: jax.Array
    size: jax.Array
    """Each set's number of used features, or NaN if that is under two."""
    matrix: jax.Array
    """Orthonormal columns, with the tested one last."""
    length: jax.Array
    """An effect is an estimate times this, and so has the variance of one unit's error."""
    effect: jax.Array
    residuals: jax.Array
    trend: jax.Array | None

    @property
    def df(self) -> int:
        return self.matrix.shape[0] - self.matrix.shape[1]

    @property
    def rest(self) -> jax.Array:
        """How many used features lie outside each set, or NaN if none."""
        count = self.used.sum() - self.size
        return jnp.where(count > 0, count, jnp.nan)

    def mean(self, values: jax.Array) -> jax.Array:
        """Over each set. The features lie along the last axis, and then the sets do."""
        return self.sets.sum(jnp.where(self.used, values, 0).T).T / self.size

    def overall(self, values: jax.Array) -> jax.Array:
        return jnp.mean(values, axis=-1, where=self.used, keepdims=True)

    def excess(self, values: jax.Array) -> jax.Array:
        """Each set's mean, less that of the other features."""
        return (self.mean(values) - self.overall(values)) * self.used.sum() / self.rest

    def moderated(self, squares: jax.Array, df: int) -> tuple[jax.Array, jax.Array]:
        """Standard deviations, and their degrees of freedom."""
        variance = jnp.where(self.used, squares / df, jnp.nan)
        prior = fit_prior(variance, df, self.trend)
        return jnp.where(self.used, jnp.sqrt(prior.shrink(variance, df)), jnp.inf), df + prior.df

    def moderated_t(self) -> tuple[jax.Array, jax.Array]:
        """With its log p-value."""
        deviation, df = self.moderated(total(self.residuals**2), self.df)
        return self.effect / deviation, log_p_of_t(self.effect / deviation, df)

    def scale(self) -> jax.Array:
        """Standard deviations that count the effect as error, so that no rotation changes them."""
        return self.moderated(total(self.residuals**2) + self.effect**2, self.df + 1)[0]

    def centred(self) -> "_Fitted":
        """With the commonest change as no change. A set's mean shows the least bias of TMM."""
        error = self.moderated(total(self.residuals**2), self.df)[0]
        start = order.median(jnp.where(self.used, self.effect, jnp.nan))
        return self._replace(effect=self.effect - nearest_mode(self.effect, error, start))


def _filled(logs: jax.Array, basis: jax.Array) -> jax.Array:
    """A gap gets its fitted value under the null, and so says nothing of the labels."""

    def fill(_: int, values: jax.Array) -> jax.Array:
        return jnp.where(jnp.isnan(logs), basis @ (basis.T @ values), logs)

    start = jnp.where(jnp.isnan(logs), jnp.nan_to_num(mean_of_seen(logs)), logs)
    return jnp.asarray(lax.fori_loop(0, _FILLINGS, fill, start))


def _fit(y: jax.Array, model: Model) -> _Fitted:
    assert model.sets
    units = model.pooling
    y, x = units.pool(y, model.counts, model.gaps), model.x[units.first]
    used = varies(y, model.gaps) & (well_measured(y) if model.counts else True)
    logs = log_scale(y, replace(model, single_cell=False))
    if model.gaps:
        logs = _filled(logs, units.basis)
    fit, (matrix, length) = least_squares(logs, units.basis, x), extend(units.basis, x)
    size, trend = model.sets.sum(used), total(logs) / len(y) if model.counts else None
    effect, residuals = fit.estimate * length * used, fit.residuals * used
    size = jnp.where(size > 1, size, jnp.nan)
    return _Fitted(model.sets, used, size, matrix, length, effect, residuals, trend)


def rotation(y: jax.Array, model: Model, key: jax.Array) -> Result:
    """The rotation test (Wu et al. 2010) of a set's mean standardised effect.

    That mean is linear in the data, so over all rotations it has a t distribution, and none need
    be drawn.
    """
    fit = _fit(y, model).centred() if model.counts else _fit(y, model)
    scale = fit.scale()
    variance = total(fit.mean(fit.residuals / scale) ** 2) / fit.df
    t = fit.mean(fit.effect / scale) / jnp.sqrt(variance)
    return Result(log_p_of_t(t, fit.df), fit.mean(fit.effect) / fit.length)


def camera(y: jax.Array, model: Model, key: jax.Array) -> Result:
    """Wu and Smyth (2012), with each set's correlation estimated, and never taken as negative."""
    fit = _fit(y, model)
    t, log_p = fit.moderated_t()
    z = -jnp.sign(t) * ndtri(jnp.exp(jnp.maximum(log_p, -80)) / 2)
    lengths = jnp.sqrt(total(fit.residuals**2)) + 1e-30
    inflation = jnp.maximum(fit.size * total(fit.mean(fit.residuals / lengths) ** 2), 1)
    excess, count = fit.excess(z), fit.used.sum()
    squares = count * fit.overall((z - fit.overall(z)) ** 2)
    pooled = (squares - excess**2 * fit.size * fit.rest / count) / (count - 2)
    t = excess / jnp.sqrt(pooled * (inflation / fit.size + 1 / fit.rest))
    df = jnp.minimum(fit.df, count - 2)
    return Result(log_p_of_t(t, df), fit.excess(fit.effect) / fit.length)


def _sandwich(fit: _Fitted, residuals: jax.Array) -> tuple[jax.Array, jax.Array]:
    """From standardised residuals: the weights of their squares in a variance, and its df.

    Units may differ in variance (MacKinnon and White's HC2). The degrees of freedom are
    Satterthwaite's, with each unit's variance as all the features show it.
    """
    free = jnp.maximum(1 - jnp.sum(fit.matrix**2, axis=1), 1e-3)
    weights = fit.matrix[:, -1] ** 2 / free
    covariance = jnp.diag(fit.overall(residuals**2)[:, 0] / free)
    for _ in range(2):
        covariance = (covariance - fit.matrix @ (fit.matrix.T @ covariance)).T
    return weights, (weights @ jnp.diag(covariance)) ** 2 / (weights @ covariance**2 @ weights)


def self_contained_reference(y: jax.Array, model: Model) -> Result:
    """As `rotation`, but the units may differ in variance."""
    fit = _fit(y, model).centred() if model.counts else _fit(y, model)
    scale = fit.scale()
    weights, df = _sandwich(fit, residuals := fit.residuals / scale)
    t = fit.mean(fit.effect / scale) / jnp.sqrt(weights @ fit.mean(residuals) ** 2)
    return Result(log_p_of_t(t, df), fit.mean(fit.effect) / fit.length)


def competitive_reference(y: jax.Array, model: Model, key: jax.Array) -> Result:
    """A set's excess varies with the units, and with which effects fall into it by chance."""
    fit = _fit(y, model).centred()
    scale = fit.scale()
    weights, df = _sandwich(fit, residuals := fit.residuals / scale)
    noise = fit.overall(weights @ residuals**2)
    z = jnp.clip(fit.effect / scale, *(_LARGEST_SCORE * jnp.sqrt(noise) * jnp.array([-1, 1])))
    of_effects = jnp.maximum(fit.overall((z - fit.overall(z)) ** 2) - noise, 0)
    variance = weights @ fit.excess(residuals) ** 2 + of_effects * (1 / fit.size + 1 / fit.rest)
    t = fit.excess(z) / jnp.sqrt(variance)
    return Result(log_p_of_t(t, df), fit.excess(fit.effect) / fit.length)


def preranked(y: jax.Array, model: Model, key: jax.Array) -> Result:
    fit = _fit(y, model)
    count = fit.used.sum()
    ranks = rankdata(order.sortable(jnp.where(fit.used, fit.moderated_t()[0], jnp.inf))) / count
    z = fit.excess(ranks) / jnp.sqrt((1 + 1 / count) / 12 * (1 / fit.size + 1 / fit.rest))
    return Result(log_p_of_t(z, NORMAL), fit.excess(fit.effect) / fit.length)


def _log_tails(sizes: jax.Array, listed: jax.Array, count: jax.Array, most: int) -> jax.Array:
    """For each size of a set, the hypergeometric chance that 0, 1, ... or more of it are listed."""
    k, sizes = jnp.arange(most), sizes[:, None]
    more = jnp.maximum(listed - k, 0) * jnp.maximum(sizes - k, 0)
    fewer = (k + 1) * jnp.maximum(count - listed - sizes + k + 1, 1e-10)
    terms = jnp.pad(jnp.cumsum(jnp.log(more / fewer), axis=1), ((0, 0), (1, 0)))
    tails = lax.cumlogsumexp(terms, axis=1, reverse=True)
    return tails - tails[:, :1]


def fisher(y: jax.Array, model: Model, key: jax.Array, cut: float = 0.05) -> Result:
    """The estimate is the log2 of the listed features in a set over those expected there."""
    fit = _fit(y, model)
    listed = fit.used & (fit.moderated_t()[1] <= np.log(cut))
    inside, most = fit.sets.sum(listed), fit.sets.largest
    sizes, row = jnp.unique(
        jnp.nan_to_num(fit.size), return_inverse=True, size=min(len(inside), most + 1)
    )
    tails = _log_tails(sizes, 1.0 * listed.sum(), 1.0 * fit.used.sum(), most)
    log_p = jnp.where(jnp.isnan(fit.size), jnp.nan, tails[row, inside.astype(int)])
    return Result(log_p, jnp.log2((inside + 0.5) / (fit.size * fit.overall(1.0 * listed) + 0.5)))


_of_sets = partial(DeviceMethod, needs="sets", condenser=unit_sums, takes_gaps=True)

METHODS = (
    _of_sets(
        "rotation",
        "Whether a set's features change: the rotation test of their mean, in closed form.",
        rotation,
    ),
    _of_sets(
        "camera",
        """Whether a set's features change more than the others, allowing for the correlation that
        is estimated in each set.""",
        camera,
        also_in_r=True,
    ),
    _of_sets(
        "reference-competitive",
        """The negative control for competitive tests of sets. It allows for correlation and for
        unequal variances.""",
        competitive_reference,
    ),
    _of_sets(
        "fisher",
        """Fisher's exact test of a set's share of the features with p under `cut`. Flawed: it takes
        the features to be independent.""",
        fisher,
    ),
    _of_sets(
        "preranked",
        """A rank-sum test of a set's moderated t against the others'. Flawed: it takes the features
        to be independent.""",
        preranked,
    ),
)
