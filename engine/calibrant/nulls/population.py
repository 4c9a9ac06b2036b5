"""One population with no clusters: the null for a method that finds its own groups.

Each feature keeps its real mean and dispersion, and each sample its depth, but features are drawn
independently. Nothing is left for a clustering to find, so every discovery is false.

If the real features are correlated within a population, a second null adds that, as normal factors.
It has no clusters either. But correlated noise cannot be told from a gradient in the means, along
which groups really differ, so that null can withhold a certificate and never convicts.
"""

from collections.abc import Sequence
from copy import copy
from functools import cached_property, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from calibrant.device import batch_program, over_rows
from calibrant.methods import built_in
from calibrant.methods.cluster import FEATURE_SPLIT, moments, relative_depth
from calibrant.methods.protocol import Draws
from calibrant.nulls import signal
from calibrant.nulls.correlation import Correlation, correlation_of
from calibrant.nulls.family import Family
from calibrant.nulls.posterior.detection import Detection
from calibrant.nulls.scales import Output, Scale, gaps_of, output_of, scale_of, symmetric
from calibrant.numerics.samplers import negative_binomial
from calibrant.study import Study

ONE_POPULATION, CORRELATED = "one-population", "correlated-population"


class _Fit(NamedTuple):
    depth: jax.Array
    mean: jax.Array
    spread: jax.Array
    """The dispersion of counts, and else the standard deviation."""
    loadings: jax.Array | None = None
    """Factors by features. What they explain is part of `spread`."""


@partial(jax.jit, static_argnums=1)
def _fit(y: jax.Array, counts: bool) -> _Fit:
    if not counts:
        return _Fit(
            jnp.ones((len(y), 1)),
            jnp.nan_to_num(jnp.nanmean(y, axis=0)),
            jnp.nan_to_num(jnp.nanstd(y, axis=0, ddof=1)),
        )
    depth = relative_depth(y)
    return _Fit(depth, *moments(y, depth))


def _with_factors(fit: _Fit, key: jax.Array, counts: bool) -> tuple[jax.Array, jax.Array]:
    """Each value's mean given its sample's factors, and the spread that is left around it."""
    if fit.loadings is None:
        return fit.mean, fit.spread
    variance = jnp.sum(fit.loadings**2, axis=0)
    explained = jnp.minimum(variance, jnp.log1p(fit.spread) if counts else 1)
    factors = jax.random.normal(key, (len(fit.depth), len(fit.loadings)))
    shared = factors @ (fit.loadings * jnp.sqrt(explained / (variance + 1e-20)))
    if not counts:
        return fit.mean + fit.spread * shared, fit.spread * jnp.sqrt(1 - explained)
    left = jnp.maximum(jnp.expm1(jnp.log1p(fit.spread) - explained), 1e-4)
    return fit.mean * jnp.exp(shared - explained / 2), left


@batch_program(5)
def draw_population(
    fit: _Fit, output: Output, odds: jax.Array, key: jax.Array, indices: jax.Array, scale: Scale
) -> tuple[Draws, jax.Array]:
    depth, shape = fit.depth, (len(fit.depth), len(fit.mean))

    def one(index: jax.Array) -> tuple[Draws, jax.Array]:
        keys = jax.random.split(jax.random.fold_in(key, index), 5)
        side = jax.random.permutation(keys[0], len(depth))[:, None] % 2 - 0.5
        mean, spread = _with_factors(fit, jax.random.fold_in(keys[0], 9), scale == "counts")
        u = jax.random.uniform(keys[1], fit.mean.shape)
        sign = jnp.where(u < odds[0], -1, u > 1 - odds[1])
        if scale == "counts":
            planted = 4.0 * sign
            y = negative_binomial(keys[2], depth * mean * 2 ** (side * planted), spread)
        else:
            planted = 8 * fit.spread * sign
            y = mean + side * planted + spread * jax.random.normal(keys[2], shape)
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
        self._values = study.y if self._counts else symmetric(study, gaps)
        self._fit = _fit(self._values, self._counts)
        reads = study.y.sum(axis=0) if self._counts else np.ones(study.y.shape[1])
        self._strong = signal.strong(reads >= min(200, np.quantile(reads, 0.9)), 0).odds

    @cached_property
    def _correlation(self) -> Correlation | None:
        return correlation_of(self._values, self._counts)

    def correlated(self) -> "Population | None":
        """As many samples as the study has, from its population with the strongest correlation."""
        if (found := self._correlation) is None:
            return None
        other, fit = copy(self), _fit(self._values[found.samples], self._counts)
        other.names = (CORRELATED,)
        other._fit = fit._replace(
            depth=jnp.resize(fit.depth, self._fit.depth.shape), loadings=jnp.asarray(found.loadings)
        )
        return other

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
            "with its real mean and variance, and the method found its own groups each time.",
            "If the real features are correlated within a population, a certificate also needs a "
            "pass on draws with that correlation, unless the user has dismissed this.",
        ]
