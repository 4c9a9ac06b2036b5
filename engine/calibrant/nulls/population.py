"""One population with no clusters: the null for a method that finds its own groups.

Each feature keeps its real mean and dispersion, and each sample its depth, but features are drawn
independently. Nothing is left for a clustering to find, so every discovery is false.
"""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from calibrant.device import batch_program, over_rows
from calibrant.methods import built_in
from calibrant.methods.cluster import FEATURE_SPLIT, moments, relative_depth
from calibrant.methods.protocol import Draws
from calibrant.nulls import signal
from calibrant.nulls.family import Family
from calibrant.nulls.posterior.detection import Detection
from calibrant.nulls.scales import Output, Scale, gaps_of, output_of, scale_of, symmetric
from calibrant.numerics.samplers import negative_binomial
from calibrant.study import Study

ONE_POPULATION = "one-population"

_Fit = tuple[jax.Array, jax.Array, jax.Array]


@partial(jax.jit, static_argnums=1)
def _fit(y: jax.Array, counts: bool) -> _Fit:
    if not counts:
        return (
            jnp.ones((len(y), 1)),
            jnp.nanmean(y, axis=0),
            jnp.nan_to_num(jnp.nanstd(y, axis=0, ddof=1)),
        )
    depth = relative_depth(y)
    return depth, *moments(y, depth)


@batch_program(5)
def draw_population(
    fit: _Fit, output: Output, odds: jax.Array, key: jax.Array, indices: jax.Array, scale: Scale
) -> tuple[Draws, jax.Array]:
    depth, mean, spread = fit

    def one(index: jax.Array) -> tuple[Draws, jax.Array]:
        keys = jax.random.split(jax.random.fold_in(key, index), 5)
        side = jax.random.permutation(keys[0], len(depth))[:, None] % 2 - 0.5
        u = jax.random.uniform(keys[1], mean.shape)
        sign = jnp.where(u < odds[0], -1, u > 1 - odds[1])
        if scale == "counts":
            planted = 4.0 * sign
            y = negative_binomial(keys[2], depth * mean * 2 ** (side * planted), spread)
        else:
            planted = 8 * spread * sign
            y = mean + side * planted + spread * jax.random.normal(keys[2], (len(depth), len(mean)))
            y = output.draw(keys[4], y, scale)
        return Draws(jnp.zeros(len(depth)), y, keys[3]), planted

    return over_rows(one, indices)


class Population(Family):
    names = (ONE_POPULATION,)

    def __init__(self, study: Study) -> None:
        self.study, self._counts = study, study.kind == "counts"
        self.reference = built_in()["count-split"] if self._counts else FEATURE_SPLIT
        gaps, detection = None if self._counts else gaps_of(study, floors=False), None
        if gaps:  # each feature loses its real share of values, at random
            detection = Detection(np.array(-np.inf), np.array(0.0), gaps.where.mean(axis=0))
        self._output = output_of(study, gaps, detection)
        self._fit = _fit(study.y if self._counts else symmetric(study, gaps), self._counts)
        reads = study.y.sum(axis=0) if self._counts else np.ones(study.y.shape[1])
        self._strong = signal.strong(reads >= min(200, np.quantile(reads, 0.9)), 0).odds

    def operating(self, found: bool) -> signal.Name:
        return "none"

    def draw(
        self, null: str, planting: signal.Name, key: jax.Array, indices: NDArray[np.int32]
    ) -> tuple[Draws, jax.Array]:
        """The positive control plants two clusters."""
        odds = self._strong * (planting == "strong")
        drawn: tuple[Draws, jax.Array] = draw_population(
            self._fit, self._output, odds, key, indices, scale_of(self.study)
        )
        return drawn

    def describe(self, names: Sequence[str], planting: signal.Name) -> list[str]:
        model = "negative binomial" if self._counts else "normal"
        return [
            f"One population: every feature was drawn independently from a {model} distribution "
            "with its real mean and variance, and the method found its own groups each time."
        ]
