"""Log-linear models of counts: negative binomial, with Poisson as its limit."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from calibrant.methods.batched import Model
from calibrant.methods.questions import log_p_beyond, widest_difference
from calibrant.numerics.linear import extend_by, solve
from calibrant.numerics.sums import combine, pairs, sums, unpack
from calibrant.numerics.tails import log_p_of_f

STEPS = 30
_STRIDE = 2.0
"""The most that one step may change a log mean. Newton's method diverges without a limit."""
_RIDGE = 3e-7
"""Of the trace. It keeps a system definite in float32 and does not move the solution."""
_NARROW = 4


class Layout(NamedTuple):
    """What all features' models share: the means are sizes * exp(matrix @ coefficients)."""

    matrix: jax.Array
    """Orthonormal columns. The tested ones are last."""
    sizes: jax.Array
    """A column, with values near one."""
    to_log2: jax.Array
    """Turns the tested columns' coefficients into log2 fold changes."""
    threshold: float = 0.0
    """The largest of those that is null."""

    @classmethod
    def of(cls, model: Model, sizes: jax.Array) -> "Layout":
        matrix, back = extend_by(model.basis, model.tested)
        return cls(matrix, sizes, back / jnp.log(2), model.threshold)

    @property
    def tested_df(self) -> int:
        return len(self.to_log2)

    @property
    def nulls(self) -> list["Layout"]:
        """Without the tested columns; with a threshold, the effect is held at each sign of it."""
        without = self._replace(matrix=self.matrix[:, : -self.tested_df])
        if not self.threshold:
            return [without]
        offset = self.matrix[:, -1:] * self.threshold / self.to_log2
        return [without._replace(sizes=self.sizes * jnp.exp(way * offset)) for way in (-1, 1)]

    def estimate(self, coefficients: jax.Array) -> jax.Array:
        """The log2 fold change; of several levels, the largest between any two."""
        return widest_difference(combine(self.to_log2, coefficients[-self.tested_df :]))

    @property
    def ones(self) -> jax.Array:
        return jnp.ones_like(self.sizes)

    def total(self, values: jax.Array) -> jax.Array:
        return jnp.asarray(sums((self.ones, values))[0][0])

    def project(self, values: jax.Array) -> jax.Array:
        return jnp.asarray(sums((self.matrix, values))[0])

    def information(self, weights: jax.Array) -> jax.Array:
        return unpack(sums((pairs(self.matrix), weights))[0])

    def means(self, coefficients: jax.Array) -> jax.Array:
        return self.sizes * jnp.exp(jnp.clip(combine(self.matrix, coefficients), -40, 40))

    def guess(self, y: jax.Array) -> jax.Array:
        return self.project(jnp.log((y + 0.25) / self.sizes))


def weights(mean: jax.Array, dispersion: jax.Array | float) -> jax.Array:
    """The expected information of each count about its log mean."""
    return mean / (1 + dispersion * mean)


def steadied(system: jax.Array) -> jax.Array:
    trace = sum(system[index, index] for index in range(len(system)))
    return system + jnp.eye(len(system))[..., None] * (_RIDGE * trace + 1e-20)


def pivots(system: jax.Array) -> jax.Array:
    return solve(system, system[0]).pivots


def log_determinant(system: jax.Array) -> jax.Array:
    return jnp.asarray(sum(jnp.log(pivots(steadied(system)))))


def _reach(matrix: jax.Array, change: jax.Array) -> jax.Array:
    """The largest change in a log mean; for few columns, a bound that needs no pass over them."""
    if len(change) > _NARROW:
        return jnp.abs(combine(matrix, change)).max(axis=0)
    return jnp.sqrt((matrix**2).sum(axis=1).max() * sum(change**2))


def fit_counts(
    y: jax.Array,
    layout: Layout,
    dispersion: jax.Array | float,
    start: jax.Array,
    *,
    floor: float | None = None,
    steps: jax.Array | int = STEPS,
    tolerance: float = 1e-5,
) -> jax.Array:
    """Maximum likelihood coefficients, by reweighted least squares with the observed information.

    It stops after a step that gained less than `tolerance` in deviance. With a `floor`, a smaller
    mean is raised to it in the working response and weight, which keeps every coefficient finite.
    """
    matrix, products = layout.matrix, pairs(layout.matrix)

    def step(state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        coefficients, taken, _ = state
        mean = layout.means(coefficients)
        pull = y
        if floor is not None:
            short = jnp.log(floor / layout.sizes) - combine(matrix, coefficients)
            mean = jnp.maximum(mean, floor)
            pull = jnp.where(short > 0, floor, y)
        damping = 1 / (1 + dispersion * mean)
        curvature = mean * (1 + dispersion * pull) * damping**2
        slope = y - mean if floor is None else y - mean + floor * jnp.maximum(short, 0)
        system, score = sums((products, curvature), (matrix, slope * damping))
        change = solve(steadied(unpack(system)), score).value
        change = jnp.where(jnp.isfinite(change), change, 0)
        reach = _reach(matrix, change)
        moving = (sum(change * score) > tolerance) & (reach > 1e-4)
        return coefficients + change / jnp.maximum(reach / _STRIDE, 1), taken + 1, moving.any()

    first: tuple[jax.Array, ...] = (start, jnp.array(0), jnp.array(True))
    return jnp.asarray(lax.while_loop(lambda s: (s[1] < steps) & s[2], step, first)[0])


class Nested(NamedTuple):
    """The fit with the tested variable, and that of each of the layout's `nulls`."""

    estimate: jax.Array
    mean: jax.Array
    null_means: list[jax.Array]


def fit_nested(
    y: jax.Array, layout: Layout, dispersion: jax.Array | float, start: jax.Array
) -> Nested:
    full = fit_counts(y, layout, dispersion, start)
    nulls = [null.means(fit_counts(y, null, dispersion, null.guess(y))) for null in layout.nulls]
    return Nested(layout.estimate(full), layout.means(full), nulls)


def log_p_of_deviance(
    gains: jax.Array, estimate: jax.Array, layout: Layout, df: jax.Array | float
) -> jax.Array:
    """`gains` has a row for each of the layout's `nulls`: its excess of scaled deviance."""
    if not layout.threshold:
        return log_p_of_f(gains[0] / layout.tested_df, layout.tested_df, df)
    roots = jnp.sqrt(jnp.maximum(gains, 0))
    near = jnp.minimum(*roots) * jnp.sign(jnp.abs(estimate) - layout.threshold)
    return log_p_beyond(near, jnp.maximum(*roots), df)
