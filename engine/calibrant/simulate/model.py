"""The contract for a generative model, and the built-in model.

A model is a NumPyro program `model(layout, effects)` that returns features by samples. `effects`
holds each feature's true difference between the groups: in log2 for counts, and else on the
data's scale. Where it is zero, the feature's distribution must not depend on `layout.x`. Only the
built-in model takes several levels, with a row of `effects` for each but the reference.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import log
from threading import Lock
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from calibrant.core.program import Revision
from calibrant.device import for_one_use
from calibrant.errors import InputError
from calibrant.numerics.sums import combine
from calibrant.simulate.plan import Layout

Generative: TypeAlias = Callable[[Layout, jax.Array], Any]

OUTLIER = 8.0
"""An outlier has this many times the expected count, or this many times the usual noise."""

_TRACING = Lock()  # NumPyro keeps one stack of handlers for all threads


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Hierarchical:
    """Bulk counts, cells within donors, or log-scale values. Logs of counts are natural here.

    Noise is a coefficient of variation for counts, which makes bulk counts negative binomial, and
    else a standard deviation.
    """

    counts: bool = field(metadata={"static": True})
    base: jax.Array
    """Per feature, the log of the expected count in one sample, or the expected value."""
    noise: jax.Array
    """Per feature, between units."""
    cell_noise: jax.Array
    """Per feature, between the samples of one unit."""
    coefficients: jax.Array
    """The layout's covariates by features."""
    loadings: jax.Array
    """Hidden factors by features. Each unit draws its own standard normal scores."""
    depth: jax.Array
    """The standard deviations of the log library size, or the offset, of units and of cells."""
    outliers: jax.Array
    """The chance that one unit is an outlier in one feature."""
    donor_noise: jax.Array | None = None
    """Between donors, and shared by a pair. None if there are no pairs, or they are covariates."""

    def __call__(self, layout: Layout, effects: jax.Array) -> jax.Array:
        from numpyro import sample
        from numpyro.distributions import Bernoulli, Normal

        from calibrant.simulate.distributions import Gamma, Poisson

        def draw(name: str, distribution: Any, *shape: int) -> jax.Array:
            return jnp.asarray(sample(name, distribution.expand(shape)))

        def noise(name: str, size: jax.Array, count: int) -> jax.Array:
            around = Gamma(size**-2, size**-2) if self.counts else Normal(0, size)
            return draw(name, around, count, len(size))

        units, samples, features = layout.units, len(layout.x), len(self.base)
        shared = draw("hidden", Normal(), units, len(self.loadings)) @ self.loadings
        shared += self.depth[0] * draw("depth", Normal(), units, 1)
        outlier = draw("outlier", Bernoulli(self.outliers), units, features)
        own = (noise("unit", self.noise, units) * jnp.where(outlier, OUTLIER, 1))[layout.unit]
        mean = self.base + layout.covariates @ self.coefficients + shared[layout.unit]
        mean += combine(layout.tested, jnp.atleast_2d(effects)) * (log(2) if self.counts else 1)
        if self.donor_noise is not None:
            mean += draw("donor", Normal(0, self.donor_noise), units, features)[layout.donor]
        if samples > units:
            mean += self.depth[1] * draw("cell depth", Normal(), samples, 1)
            cell = noise("cell", self.cell_noise, samples)
            own = own * cell if self.counts else own + cell
        if not self.counts:
            return (mean + own).T
        return draw("counts", Poisson(jnp.clip(jnp.exp(mean) * own, 1e-12, 1e9)), *own.shape).T


def key_of(seed: int) -> jax.Array:
    """Of the kind that the stream of replicates uses, which compiles faster than JAX's default."""
    return jax.random.key(np.uint32(seed), impl="philox4x32")


def as_argument(model: Generative) -> Generative:
    """A form that a compiled function can take. The built-in's numbers then force no compiling."""
    return model if isinstance(model, Hierarchical) else Partial(Revision(model))


def generate(model: Generative, layout: Layout, effects: jax.Array, key: jax.Array) -> jax.Array:
    """One matrix of samples by features."""
    from numpyro.handlers import seed

    with _TRACING, seed(rng_seed=key), jax.default_matmul_precision("highest"):
        y = model(layout, effects)
    wanted = effects.shape[-1], len(layout.x)
    if (shape := getattr(y, "shape", None)) != wanted:
        raise ValueError(f"it must return features by samples, {wanted}, and returned {shape}")
    return jnp.asarray(y, jnp.float32).T


def pilot(model: Generative, layout: Layout, features: int, seed: int) -> jax.Array:
    """One matrix with no effects, which also shows that the model keeps the contract."""
    run = for_one_use(generate, (), jnp.empty((len(layout.x), features), bool))
    effects = jnp.zeros((layout.levels - 1, features) if layout.levels > 2 else features)
    try:
        y = run(as_argument(model), layout, effects, key_of(seed))
    except Exception as error:
        raise InputError(f"Cannot run the model as model(layout, effects): {error}") from error
    if not jnp.isfinite(y).all():
        raise InputError("The model returned values that are not finite.")
    return y
