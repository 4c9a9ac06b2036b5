"""The referee's negative control: a test that is sound for every fault that the nulls keep.

It works on independent units, adjusts for the design, allows unequal variances, and on counts
takes the commonest change, not the average one, to be no change.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from calibrant.device import over_replicates
from calibrant.methods.limma import varies
from calibrant.methods.normalise import library_sizes
from calibrant.methods.protocol import Batch, Draws, Identity, Result, Runner
from calibrant.methods.spread import classes_of, fit_spread
from calibrant.numerics import order
from calibrant.numerics.linear import extend, least_squares, total
from calibrant.numerics.tails import log_p_of_t
from calibrant.study import Study
from calibrant.study.units import Units, units_of


class Layout(NamedTuple):
    """`Units` on the device."""

    of_sample: jax.Array
    first: jax.Array
    size: jax.Array
    compared: jax.Array
    basis: jax.Array

    def pool(self, y: jax.Array, counts: bool) -> jax.Array:
        """Each unit's total counts, or its mean of other values."""
        if len(self.first) == len(y):
            return y
        member = self.of_sample == jnp.arange(len(self.first))[:, None]
        return (member if counts else member / self.size[:, None]) @ y


def layout_of(units: Units) -> Layout:
    _, first, size = np.unique(units.of_sample, return_index=True, return_counts=True)
    basis = np.linalg.qr(units.covariates)[0]
    return Layout(*jax.device_put((units.of_sample, first, size, units.compared, basis)))


def commonest(estimate: jax.Array, error: jax.Array) -> jax.Array:
    """The value that most estimates agree with, within their errors; zero unless clearly better.

    When many features change in one direction, TMM is pulled after them, and the unchanged
    features pile up to one side of zero. NaN errors take no part.
    """
    estimate, error = jnp.nan_to_num(estimate), jnp.where(error > 0, error, jnp.inf)
    weight = jnp.isfinite(error)

    def agreement(centre: jax.Array) -> jax.Array:
        return jnp.exp(-(((estimate - centre) / error) ** 2) / 2) * weight

    def climb(_: int, centre: jax.Array) -> jax.Array:
        pull = agreement(centre) / error**2
        return jnp.nan_to_num(pull @ estimate / pull.sum())

    starts = jnp.linspace(-0.5, 0.5, 21)
    start = starts[jnp.argmax(jax.vmap(agreement)(starts).sum(axis=1))]
    centre = lax.fori_loop(0, 20, climb, start)
    gain = agreement(centre) - agreement(jnp.zeros(()))
    return jnp.where(gain.sum() > 4 * jnp.linalg.norm(gain), centre, 0)


def _test(y: jax.Array, x: jax.Array, layout: Layout, counts: bool, grouped: bool) -> Result:
    y, x = layout.pool(y, counts), x[layout.first]
    tested = varies(y)
    if counts:
        # Logs of a few reads are biased by depth, so such features are left out.
        sizes = library_sizes(y)
        reads = total(y) / len(y)
        tested &= reads >= jnp.minimum(5, order.quantile(reads, 0.75))
        y = jnp.log(y / sizes * sizes.mean() + 2)
    fit = least_squares(y, layout.basis, x)
    matrix, _ = extend(layout.basis, x)
    member = classes_of(x, layout.compared, grouped)
    df = member @ (1 - (matrix**2).sum(axis=1, keepdims=True))
    spread = fit_spread(member @ fit.residuals**2, df, tested, total(y) / len(y))
    influence = member @ matrix[:, -1:] ** 2
    parts = spread.variances(spread.log_ratio) * influence / influence.sum() * fit.unscaled
    error = jnp.where(tested, jnp.sqrt(parts[0] + parts[1]), jnp.nan)
    lean = parts[1] / error**2 - spread.share[1]
    df = 1 / (1 / spread.df + lean**2 * spread.log_ratio_variance / 2)
    estimate = fit.estimate - commonest(fit.estimate, error) if counts else fit.estimate
    return Result(log_p_of_t(estimate / error, df), estimate)


@partial(jax.jit, static_argnums=(2, 3))
def run_reference(draws: Draws, layout: Layout, counts: bool, grouped: bool) -> Result:
    with jax.default_matmul_precision("highest"):
        return over_replicates(lambda draw: _test(draw.y, draw.x, layout, counts, grouped), draws)


class _Runner:
    workers = None

    def __init__(self, study: Study) -> None:
        self.terms = layout_of(units_of(study)), study.kind == "counts", bool(study.design.levels)

    def __call__(self, draws: Draws, /) -> Batch:
        return Batch(run_reference(draws, *self.terms))


class Reference:
    identity = Identity("reference", "The referee's known-sound test.", "")

    @contextmanager
    def prepare(self, study: Study, level: float) -> Iterator[Runner]:
        yield _Runner(study)
