"""The null that keeps the labels: each unit's errors are mirrored at random.

This is a wild bootstrap (Wu 1986) of posterior errors. Every sample keeps its label, variance,
leverage, depth and correlation with the others' features. Whatever the fit left of a real effect is
mirrored too, so the truth holds by symmetry, for methods that the fit knows nothing of as well.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import logsumexp

from calibrant.device import batch_program, over_rows
from calibrant.methods.protocol import Draws
from calibrant.nulls import signal
from calibrant.nulls.effects import moved
from calibrant.nulls.posterior.features import SideErrors
from calibrant.nulls.posterior.study import Posterior
from calibrant.nulls.relabel import own_key
from calibrant.nulls.scales import Drawn, Output, Scale, is_closed
from calibrant.numerics.samplers import normal_of, open_uniform
from calibrant.numerics.sums import combine
from calibrant.numerics.types import Floats
from calibrant.study import Study
from calibrant.study.units import Units

_STRATUM = 1000
"""Values that show the shape of their errors' distribution together."""
_HEADROOM = 1.5
"""How far, in natural logs, a rate may rise above its feature's highest."""


class Mirror(NamedTuple):
    """A draw's latent values are `base`, the planted effects, and one of each unit's `errors`."""

    base: jax.Array
    """Samples by features. For sparse counts it is per unit."""
    errors: jax.Array
    """Two by units by features: as they are, and mirrored."""
    highest: jax.Array
    """Per feature, the largest error that a draw may have."""
    side_errors: SideErrors | None
    """If given, each replicate draws the sides' mean errors, which `errors` lack."""
    score_errors: jax.Array
    """The standard error of each side's mean score on a factor."""
    sides: jax.Array
    x: jax.Array
    tested: jax.Array
    together: jax.Array
    """Units with the same number here are mirrored as one."""
    of_sample: jax.Array
    signs: jax.Array
    """As long as there may be numbers in `together`."""
    stratum: jax.Array | None = None
    """Its number, if `together` numbers the units of a larger study."""


def _by_rank(errors: Floats, abundance: Floats) -> Floats:
    """Each error's opposite in the errors of like features: as rare, and in the other tail.

    Log rates are skewed. Changing the sign of a low one would give a count that no study has.
    """
    rows, features = errors.shape
    scale = np.sqrt(np.mean(errors**2, axis=0)) + 1e-12
    band = np.argsort(np.argsort(abundance)) * 4 // features
    size = min(-(-_STRATUM // rows), features)
    order = np.lexsort((scale, band))
    strata = np.r_[order[: features - features % size], order[-size:]].reshape(-1, size)
    values = (errors / scale).T[strata].reshape(len(strata), -1)
    ranks, opposite = np.argsort(values, axis=1), np.empty_like(values)
    np.put_along_axis(opposite, ranks, np.take_along_axis(values, ranks[:, ::-1], 1), 1)
    mirrored = np.empty((features, rows), errors.dtype)
    mirrored[strata] = opposite.reshape(*strata.shape, rows)
    return np.asarray(mirrored.T * scale)


def mirror_of(study: Study, units: Units, posterior: Posterior) -> Mirror:
    layout, shared, features = posterior[:3]
    errors, tested = features.errors, layout.tested.astype(np.float32)
    shift = posterior.shift[:, None].astype(np.float32) * (not is_closed(study))
    base = features.systematic + tested @ (features.trend + shift)
    # With the effect that is planted on average, a feature has its real level.
    usual = base + tested @ np.atleast_2d(features.matched.expected).astype(np.float32) + errors
    mirrored, highest = -errors, np.full_like(errors[0], np.inf)
    if study.kind == "counts":
        highest = errors.max(axis=0) + _HEADROOM
        mirrored = _by_rank(errors, np.asarray(features.effects.abundance))
        base += features.log_total - logsumexp(usual, axis=0)
    else:
        base += features.latent.mean(axis=0) - usual.mean(axis=0)
    if posterior.within is not None:
        base = base[units.of_sample] + posterior.within
    score_errors = np.sum(layout.sides**2 / shared.variances, axis=0) ** -0.5
    numbers = base, np.stack([errors, mirrored]), highest, features.sides, score_errors
    rows = np.arange(len(units)) if study.sparse else units.of_sample
    design = layout.sides, layout.x, tested, layout.together, rows, layout.together
    return Mirror(*jax.device_put((*numbers, *design)))


def _side_means(posterior: SideErrors, score_errors: jax.Array, key: jax.Array) -> jax.Array:
    deviations, unscaled, loadings = map(jnp.asarray, posterior)
    keys = jax.random.split(key)
    u = open_uniform(keys[0], (1 + len(unscaled), unscaled.shape[1]))
    pick = (u[:1] * len(deviations)).astype(jnp.int32)
    means = jnp.take_along_axis(deviations, pick, axis=0, mode="clip") * unscaled * normal_of(u[1:])
    if len(loadings):
        scores = score_errors[:, None] * jax.random.normal(keys[1], (len(means), len(loadings)))
        means += combine(scores, loadings)
    return means


def _errors(mirror: Mirror, key: jax.Array, shared: jax.Array) -> jax.Array:
    """Units by features: a posterior draw of the errors, with a random half mirrored."""
    signs = jax.random.bernoulli(jax.random.split(shared)[0], shape=mirror.signs.shape)
    flipped = signs[mirror.together][:, None]
    errors = jnp.where(flipped, mirror.errors[1], mirror.errors[0])
    if mirror.side_errors:
        means = _side_means(mirror.side_errors, mirror.score_errors, jax.random.split(key)[1])
        errors += combine(jnp.where(flipped, -mirror.sides, mirror.sides), means)
    return jnp.minimum(errors, mirror.highest)


@batch_program(6, 7)
def draw_mirrored(
    mirror: Mirror,
    output: Output,
    planting: signal.Planting,
    span: jax.Array,
    key: jax.Array,
    indices: jax.Array,
    scale: Scale,
    deferred: bool = False,
) -> Drawn:
    """If counting is `deferred`, a draw holds the rates, and not the counts."""

    def one(index: jax.Array) -> Drawn:
        shared = jax.random.fold_in(key, index)
        keys = jax.random.split(own_key(shared, mirror.stratum), 4)
        planted = planting.plant(open_uniform(keys[0], (3, mirror.base.shape[1]))[0], index)
        errors = _errors(mirror, keys[1], jax.random.split(shared, 4)[1])
        change = errors + moved(mirror.tested, planted)
        if len(change) < len(mirror.base):
            change = change[mirror.of_sample]
        latent, labels = mirror.base + change, mirror.x[mirror.of_sample]
        y = output.values(latent, scale) if deferred else output.draw(keys[2], latent, scale)
        truth = output.truth(latent, mirror.tested[mirror.of_sample], planted, span, scale)
        return Drawn(Draws(labels, y, keys[3]), truth, output.possible(y, scale))

    return over_rows(one, indices)
