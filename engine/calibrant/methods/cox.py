"""Cox's score test of each feature (Cox 1972), with Efron's (1977) allowance for tied events."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from calibrant.methods.batched import DeviceMethod, Model
from calibrant.methods.condense import unit_sums
from calibrant.methods.normalise import log_scale
from calibrant.methods.protocol import Result
from calibrant.numerics import order
from calibrant.numerics.gaps import first_seen, mean_of_seen
from calibrant.numerics.linear import solve, total
from calibrant.numerics.sums import running_sum
from calibrant.numerics.tails import NORMAL, log_p_of_t

_NEWTON_STEPS = 20
_RIDGE = 1e-5
"""It keeps a coefficient finite if, say, one batch has no event."""


class _RiskSets(NamedTuple):
    """Rows run from the last time to the first, so those at risk at a time are the first few."""

    event: jax.Array
    end: jax.Array
    """The last row with each row's time."""
    start: jax.Array
    """The first event with that time."""
    gone: jax.Array
    """The share of those tied events that has left the risk set by this one."""

    @classmethod
    def of(cls, keys: jax.Array) -> "_RiskSets":
        """`keys` are in order: odd for an event, and the even number before if it is censored."""
        start, end = (jnp.searchsorted(keys, keys, side) for side in ("left", "right"))
        event = keys % 2
        gone = event * (jnp.arange(len(keys)) - start) / (end - start)
        return cls(1.0 * event, end - 1, start, gone)

    def sums(self, values: jax.Array) -> jax.Array:
        """Over each event's risk set."""
        running, gone = running_sum(values), self.gone[:, None]
        before = jnp.where(self.start > 0, self.gone, 0)[:, None] * running[self.start - 1]
        return (1 - gone) * running[self.end] + before

    def expected(self, risk: jax.Array, at_risk: jax.Array) -> jax.Array:
        """Each row's expected number of events."""
        steps = self.event / at_risk
        spared = jax.ops.segment_sum(steps * self.gone, self.start, len(risk))[self.start]
        return risk * (jnp.cumsum(steps[::-1])[::-1][self.start] - spared)


class _Fit(NamedTuple):
    """The partial likelihood's derivatives, where each row has this relative `risk`."""

    sets: _RiskSets
    risk: jax.Array
    at_risk: jax.Array
    expected: jax.Array

    @classmethod
    def at(cls, sets: _RiskSets, log_risk: jax.Array) -> "_Fit":
        risk = jnp.exp(jnp.maximum(log_risk - log_risk.max(), -60))
        at_risk = sets.sums(risk[:, None])[:, 0]
        return cls(sets, risk, at_risk, sets.expected(risk, at_risk))

    def score(self, columns: jax.Array) -> jax.Array:
        return (self.sets.event - self.expected) @ columns

    def means(self, columns: jax.Array) -> jax.Array:
        """In each event's risk set; zero in the other rows."""
        shares = self.sets.event / self.at_risk
        return shares[:, None] * self.sets.sums(self.risk[:, None] * columns)

    def information(self, first: jax.Array, second: jax.Array) -> jax.Array:
        return (first.T * self.expected) @ second - self.means(first).T @ self.means(second)

    def inverse(self, columns: jax.Array) -> jax.Array:
        """Of the information. `solve` takes a system for each of its columns."""
        identity = jnp.eye(columns.shape[1])
        system = self.information(columns, columns) + _RIDGE * len(columns) * identity
        return solve(jnp.broadcast_to(system[..., None], (*system.shape, len(system))), identity)[0]


def _null_fit(sets: _RiskSets, adjustments: jax.Array) -> _Fit:
    """Newton's method. No step changes a log risk by much, since a full one can overshoot."""

    def step(_: int, coefficients: jax.Array) -> jax.Array:
        fit = _Fit.at(sets, adjustments @ coefficients)
        slope = fit.score(adjustments) - _RIDGE * len(adjustments) * coefficients
        change = fit.inverse(adjustments) @ slope
        return coefficients + change / jnp.maximum(jnp.abs(adjustments @ change).max() / 2, 1)

    coefficients = jnp.zeros(adjustments.shape[1])
    if len(coefficients):
        coefficients = lax.fori_loop(0, _NEWTON_STEPS, step, coefficients)
    return _Fit.at(sets, adjustments @ coefficients)


def _score_test(values: jax.Array, fit: _Fit, adjustments: jax.Array) -> Result:
    """The estimate is Newton's first step from no effect."""
    values -= fit.expected @ values / fit.expected.sum()
    score, whole = fit.score(values), fit.expected @ values**2
    information = whole - total(fit.means(values) ** 2)
    if adjustments.shape[1]:
        shared = fit.information(adjustments, values)
        slopes = fit.inverse(adjustments) @ shared
        score -= fit.score(adjustments) @ slopes
        information -= total(shared * slopes)
    information = jnp.where(information > 1e-3 * whole, information, jnp.nan)
    return Result(log_p_of_t(score / jnp.sqrt(information), NORMAL), score / information)


def _in_order(y: jax.Array, model: Model) -> tuple[jax.Array, _Fit, jax.Array]:
    """Each unit's values, the fit of the adjustments alone, and those adjustments."""
    units = model.pooling
    values = log_scale(units.pool(y, model.counts, model.gaps), model)
    keys = (model.event - 2 * model.time_rank)[units.first]
    rows = jnp.argsort(keys)
    adjustments = units.pool(model.basis[:, 1:] * np.sqrt(len(model.basis)), counts=False)[rows]
    fit = _null_fit(_RiskSets.of(keys[rows]), adjustments)
    return (values - (first_seen(values) if model.gaps else values[0]))[rows], fit, adjustments


def _filled(values: jax.Array, model: Model) -> jax.Array:
    return jnp.where(jnp.isnan(values), mean_of_seen(values), values) if model.gaps else values


def cox(y: jax.Array, model: Model, key: jax.Array) -> Result:
    values, fit, adjustments = _in_order(y, model)
    return _score_test(_filled(values, model), fit, adjustments)


def best_cutpoint(y: jax.Array, model: Model, key: jax.Array, cuts: int = 9) -> Result:
    """Without adjustments or ties, the score test of two groups is the log-rank test."""
    values, fit, adjustments = _in_order(y, model)
    ranked, seen = order.sort(values.T).T, total(~jnp.isnan(values))

    def at(share: jax.Array) -> Result:
        cut = jnp.take_along_axis(ranked, (share * (seen - 1)).astype(int)[None], axis=0)
        above = jnp.where(jnp.isnan(values), jnp.nan, values > cut)
        return _score_test(_filled(above, model), fit, adjustments)

    each = lax.map(at, np.arange(1, cuts + 1) / (cuts + 1))
    best = jnp.argmin(jnp.nan_to_num(each.log_p, nan=1), axis=0, keepdims=True)
    return Result(*(jnp.take_along_axis(jnp.asarray(part), best, 0)[0] for part in each[:2]))


METHODS = (
    DeviceMethod(
        "cox",
        """Cox's score test with Efron's ties, and a one-step estimate of the log hazard ratio; on
        log CPM for counts.""",
        cox,
        condenser=unit_sums,
        takes_gaps=True,
        needs="event",
    ),
    DeviceMethod(
        "best-cutpoint",
        "Flawed: the smallest log-rank p-value among the splits of a feature at its quantiles.",
        best_cutpoint,
        condenser=unit_sums,
        takes_gaps=True,
        needs="event",
    ),
)
