"""The scale on which a study's errors are symmetric and its effects add, and the way back."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from calibrant.device import over_rows
from calibrant.methods.protocol import Draws
from calibrant.nulls.effects import moved
from calibrant.nulls.posterior.detection import Detection
from calibrant.numerics.linear import total
from calibrant.numerics.samplers import normal_of, open_uniform, poisson
from calibrant.study import Study

Scale = Literal["counts", "ratios", "odds", "shifts"]
_LOGGED = ("counts", "ratios")
"""The scales whose effects are reported as log2 fold changes."""

_SCALES: dict[str, Scale] = {"counts": "counts", "intensities": "ratios", "proportions": "odds"}
_LEAST_PILE = 0.002
_LARGEST_LOG = 80
"""Float32 ends near e to the 88."""


def scale_of(study: Study) -> Scale:
    return _SCALES.get(study.kind, "shifts")


class Gaps(NamedTuple):
    """The values that are no measurements: missing ones, zeros on a log scale, or a floor."""

    where: NDArray[np.bool_]
    fill: NDArray[np.floating]
    """What stands in for one. It broadcasts to samples by features."""
    by_feature: bool = False
    """Whether each feature has a floor of its own."""


def _pile(y: NDArray[np.floating], axis: int | None) -> NDArray[np.bool_]:
    """Which values tie at the minimum along an axis, far more often than other values tie."""
    lowest = np.asarray(y == y.min(axis=axis, keepdims=True))
    tied = lowest.sum(axis=axis, keepdims=True)
    above = np.where(lowest, np.inf, y)
    next_tied = (above == above.min(axis=axis, keepdims=True)).sum(axis=axis, keepdims=True)
    is_pile = (tied - 1).sum() > max(_LEAST_PILE * y.size, 2, 1.5 * (next_tied - 1).sum())
    return np.asarray(lowest & (tied > 1) & is_pile)


def gaps_of(study: Study, floors: bool = True) -> Gaps | None:
    """A floor is one value for the matrix, for each sample (log CPM) or for each feature."""
    y, missing = study.y, np.isnan(study.y)
    zeros = (y == 0) & (study.zeros_missing or study.kind == "intensities")
    if missing.any() or zeros.any():
        return Gaps(missing | zeros, np.array(np.nan if missing.sum() > zeros.sum() else 0.0))
    if not floors or study.kind == "proportions":
        return None
    piles = {axis: _pile(y, axis) for axis in (None, 1, 0)}
    most = max(pile.sum() for pile in piles.values())
    for axis, pile in piles.items():
        if pile.sum() > 0.8 * most:
            return Gaps(pile, y.min(axis=axis, keepdims=True), by_feature=axis == 0)
    return None


def by_sample(sampler: Callable[..., jax.Array], key: jax.Array, *arrays: jax.Array) -> jax.Array:
    """Draw one sample at a time, so that on a CPU the sampler's many steps stay in cache."""
    return over_rows(lambda row: sampler(*row), (jax.random.split(key, len(arrays[0])), *arrays))


class Drawn(NamedTuple):
    draws: Draws
    truth: jax.Array
    possible: jax.Array
    """Whether a real study of this kind could have given the draw."""


class Output(NamedTuple):
    """How latent values become a data set like the real one."""

    low: jax.Array
    high: jax.Array
    margin: jax.Array
    """For proportions, what was added at both ends to keep 0 and 1 finite."""
    fill: jax.Array
    detection: Detection | None
    totals: jax.Array | None
    """Each sample's total, if the values are shares of it."""

    def values(self, latent: jax.Array, scale: Scale) -> jax.Array:
        if scale == "odds":
            shares = jax.nn.sigmoid(latent) * (1 + 2 * self.margin) - self.margin
            return jnp.clip(shares, 0, 1) * self.high
        if scale in _LOGGED:
            latent = jnp.exp(jnp.minimum(latent, _LARGEST_LOG))
        return jnp.maximum(latent, self.low)

    def draw(self, key: jax.Array, latent: jax.Array, scale: Scale) -> jax.Array:
        """The gaps are made anew: the real ones would carry the real effects into the draw."""
        keys, y = jax.random.split(key), self.values(latent, scale)
        if scale == "counts":
            y = by_sample(poisson, keys[0], y)
        if self.detection:
            limit, width, chance = self.detection
            u = (open_uniform(keys[1], y.shape) - chance) / (1 - chance)
            below = latent < limit + width * normal_of(jnp.maximum(u, 2.0**-24))
            y = jnp.where((u <= 0) | below, self.fill, y)
        if self.totals is not None:
            y *= self.totals / jnp.nansum(y, axis=1, keepdims=True)
        return y

    def truth(
        self, latent: jax.Array, x: jax.Array, planted: jax.Array, span: jax.Array, scale: Scale
    ) -> jax.Array:
        """The planted effects as methods report them: log2 fold changes, or else differences.

        `x` holds the tested columns.
        """
        if scale != "odds":
            return planted / np.log(2) if scale in _LOGGED else planted
        low = latent - moved(x + jnp.where(x.min() < 0, span / 2, 0), planted)
        start = self.values(low, scale)
        rises = [total(self.values(low + span * e, scale) - start) for e in jnp.atleast_2d(planted)]
        sizes = jnp.abs(jnp.stack(rises)).reshape(planted.shape) / (len(x) * span)
        return jnp.sign(planted) * jnp.maximum(sizes, 1e-12)

    def possible(self, y: jax.Array, scale: Scale) -> jax.Array:
        """Whether a data set of this kind could hold these values."""
        if scale == "counts":  # the samplers give no negative count
            return jnp.isfinite(total(y)).all()
        lowest = jnp.where(self.low >= 0, 0, -jnp.inf)
        inside = jnp.isfinite(y) & (y >= lowest) & (y <= self.high)
        return jnp.all(inside | (jnp.isnan(y) & jnp.isnan(self.fill)))


def _margin(study: Study) -> float:
    shares = study.y[study.seen] / study.ceiling
    from_an_end = np.minimum(shares, 1 - shares)
    inner = from_an_end[from_an_end > 0]
    return 0.0 if from_an_end.all() else float(np.quantile(inner, 0.01) if len(inner) else 0.1) / 2


def symmetric(study: Study, gaps: Gaps | None) -> NDArray[np.float32]:
    """The values on the scale on which effects add, with NaN in the gaps. Not for counts."""
    y, scale = np.where(gaps.where, np.nan, study.y) if gaps else study.y, scale_of(study)
    if scale == "odds":
        margin = _margin(study)
        y = logit((y.astype(np.float64) / study.ceiling + margin) / (1 + 2 * margin))
    return np.asarray(np.log(y) if scale == "ratios" else y, np.float32)


def is_closed(study: Study) -> bool:
    """Whether the values are shares of their sample, as TPM are."""
    totals = np.nansum(study.y, axis=1, dtype=np.float64) if study.kind == "intensities" else None
    return totals is not None and bool(np.ptp(totals) < 1e-3 * totals.mean())


def output_of(study: Study, gaps: Gaps | None, detection: Detection | None) -> Output:
    scale, fill = scale_of(study), gaps.fill if gaps else np.array(0.0)
    low = np.array(-np.inf if scale == "shifts" else 0.0)
    if gaps and not study.has_gaps:  # a floor, which no value can be under
        floored = gaps.where.any(axis=0) if gaps.by_feature else True
        low = np.where(floored, fill, low)
    odds, totals = scale == "odds", study.depth[:, None] if is_closed(study) else None
    fields = low, study.ceiling if odds else np.inf, _margin(study) if odds else 0, fill
    output: Output = jax.device_put(
        jax.tree.map(np.float32, Output(*fields, detection, totals))  # type: ignore[arg-type]
    )
    return output
