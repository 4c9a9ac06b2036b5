"""The referee's negative control: a test that is sound for every fault that the nulls keep.

It works on independent units, adjusts for the design, allows unequal variances, and on counts
takes the commonest change, not the average one, to be no change.
"""

from dataclasses import dataclass, field, fields, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from calibrant.methods.batched import DeviceMethod, DeviceRunner, Model
from calibrant.methods.condense import unit_sums
from calibrant.methods.limma import varies
from calibrant.methods.normalise import (
    agreement,
    library_sizes,
    nearest_mode,
    totals,
    well_measured,
)
from calibrant.methods.protocol import Method, Result, Runner
from calibrant.methods.questions import any_pair, beyond
from calibrant.methods.sets import competitive_reference, self_contained_reference
from calibrant.methods.spread import classes_of, fit_spread
from calibrant.methods.wald import wald
from calibrant.numerics.gaps import least_squares_on_seen, mean_of_seen
from calibrant.numerics.linear import extend, least_squares, total
from calibrant.study import Study


def commonest(estimate: jax.Array, error: jax.Array) -> jax.Array:
    """The value that most estimates agree with, within their errors; zero unless clearly better.

    When many features change in one direction, TMM is pulled after them, and the unchanged
    features pile up to one side of zero. NaN errors take no part.
    """
    estimate, error = jnp.nan_to_num(estimate), jnp.where(error > 0, error, jnp.inf)
    agree, starts = partial(agreement, estimate, error), jnp.linspace(-0.5, 0.5, 21)
    centre = nearest_mode(estimate, error, starts[jnp.argmax(jax.vmap(agree)(starts).sum(axis=1))])
    gain = agree(centre) - agree(jnp.zeros(()))
    return jnp.where(gain.sum() > 4 * jnp.linalg.norm(gain), centre, 0)


def _relative_variances(
    residuals: jax.Array, free: jax.Array, member: jax.Array, tested: jax.Array
) -> jax.Array:
    """Each unit's variance over its class's, across the features. It matters where leverage varies.

    `free` is each value's share of a degree of freedom.
    """
    weights = jnp.where(tested, total(free) / (total(residuals**2) + 1e-30), 0)
    seen = residuals**2 @ weights
    expected = jnp.broadcast_to(free, residuals.shape) @ (1.0 * tested)
    usual = (member @ seen / (member @ expected + 1e-6)) @ member + 1e-6
    # As if ten more features had shown it to be the usual.
    return ((seen / usual + 10) / (expected + 10))[:, None]


def _one_contrast(y: jax.Array, model: Model) -> Result:
    units = model.pooling
    y, x = units.pool(y, model.counts, model.gaps), model.x[units.first]
    tested = varies(y, model.gaps)
    if model.counts:
        tested &= well_measured(y)
        sizes = totals(y) if model.abundance else library_sizes(y)
        y = jnp.log(y / sizes * sizes.mean() + 2)
    if model.gaps:
        fit, _, leverage, pull = least_squares_on_seen(y, units.basis, x)
        tested &= ~jnp.isnan(fit.estimate * fit.variance)
        free, mean = ~jnp.isnan(y) - leverage, mean_of_seen(y)
    else:
        fit, (matrix, _) = least_squares(y, units.basis, x), extend(units.basis, x)
        free, pull = 1 - (matrix**2).sum(axis=1, keepdims=True), matrix[:, -1:]
        mean = total(y) / len(y)
    member = classes_of(x, units.compared, model.sizes is not None)
    spread = fit_spread(member @ fit.residuals**2, member @ free, tested, mean)
    shares = member @ (pull**2 * _relative_variances(fit.residuals, free, member, tested))
    shares /= total(member @ pull**2)
    parts = spread.variances(spread.log_ratio) * shares * fit.unscaled
    error = jnp.where(tested, jnp.sqrt(parts[0] + parts[1]), jnp.nan)
    lean = parts[1] / error**2 - spread.share[1]
    df = 1 / (1 / spread.df + lean**2 * spread.log_ratio_variance / 2)
    if not model.counts:
        return wald(fit.estimate, error, df)
    none = 0 if model.abundance else commonest(fit.estimate, error)
    return wald((fit.estimate - none) / jnp.log(2), error / jnp.log(2), df)


def reference(y: jax.Array, model: Model, key: jax.Array) -> Result:
    if model.sets:
        return self_contained_reference(y, model)
    if model.joint:
        return any_pair(partial(_one_contrast, y), model)
    return beyond(_one_contrast(y, model), model.threshold)


METHODS = (
    DeviceMethod(
        "reference",
        """The referee's negative control: a moderated test of the units that allows unequal
        variances and, on counts, effects that are mostly in one direction.""",
        reference,
        condenser=unit_sums,
        takes_gaps=True,
        answers=("joint", "threshold", "event", "sets"),
    ),
)


def competitive(usual: Method) -> DeviceMethod:
    """A reference, with its covariates, as a competitive test of sets."""
    assert isinstance(usual, DeviceMethod)
    return replace(usual, test=competitive_reference)


@dataclass(frozen=True)
class Adjusted(DeviceMethod):
    columns: NDArray[np.floating] | None = field(default=None, compare=False)
    """Covariates, a row per unit, to use in place of the design's."""

    def runner(self, study: Study, model: Model) -> Runner:
        plain = super().runner(study, model)
        if self.columns is None:
            return plain
        assert isinstance(plain, DeviceRunner)
        pooling = plain.model.pooling._replace(basis=jax.device_put(np.linalg.qr(self.columns)[0]))
        return replace(plain, model=replace(plain.model, pooling=pooling))


def adjusting_for(columns: NDArray[np.floating]) -> DeviceMethod:
    """The reference with these covariates, a row per unit, in place of the design's."""
    usual = {each.name: getattr(METHODS[0], each.name) for each in fields(DeviceMethod)}
    return Adjusted(**usual, columns=columns)
