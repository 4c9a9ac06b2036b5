"""From a test of one contrast to one of several contrasts, of any difference, or of a threshold."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations, starmap
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from calibrant.methods.model import Model
from calibrant.methods.protocol import Result
from calibrant.numerics.linear import Fit, explained, extend, total
from calibrant.numerics.tails import log_p_of_f, log_p_of_t

T = TypeVar("T")
Pairs = tuple[tuple[int, int], ...]
"""The numbers of the reference and of the alternative level, for each contrast."""


class PerContrast(NamedTuple):
    """What a test takes in place of a matrix, if that has a row for each contrast."""

    rows: Any


def _with(basis: jax.Array, columns: jax.Array, aliased: int) -> tuple[jax.Array, list[jax.Array]]:
    """Extend the basis by all but the `aliased` columns, and say which were taken."""
    taken = []
    for _ in range(columns.shape[1] - aliased):
        taken.append(columns[:, jnp.argmax(total((columns - basis @ (basis.T @ columns)) ** 2))])
        basis = extend(basis, taken[-1])[0]
    return basis, taken


def of_pair(model: Model, pair: jax.Array, sizes: tuple[int, int]) -> Model:
    """The model of one contrast, in which the other levels are covariates."""
    assert model.sizes
    levels, units = jnp.arange(len(model.sizes)), model.pooling
    rest = jnp.nonzero((levels != pair[0]) & (levels != pair[1]), size=len(levels) - 2)[0]
    others = 1.0 * (model.x[:, None] == rest) * model.compared[:, None]
    compared = model.compared & ((model.x == pair[0]) | (model.x == pair[1]))
    basis, taken = _with(model.basis, others, model.aliased[0])
    unit_basis = _with(units.basis, others[units.first], model.aliased[1])[0]
    return replace(
        model,
        x=1.0 * (compared & (model.x == pair[1])),
        compared=compared,
        covariates=jnp.column_stack([model.covariates, *taken]),
        basis=basis,
        pooling=units._replace(compared=compared[units.first], basis=unit_basis),
        sizes=sizes,
        joint=False,
        contrasts=(),
        aliased=(0, 0),
    )


def by_contrast(test: Callable[..., T], model: Model, pairs: Pairs, *rows: Any) -> T:
    """The test's results with a row per contrast. Those of equal sizes share one program.

    The test gets a contrast's model, and then its row of each of `rows`.
    """
    assert model.sizes
    alike: dict[tuple[int, int], list[int]] = {}
    for at, (first, second) in enumerate(pairs):
        alike.setdefault((model.sizes[first], model.sizes[second]), []).append(at)

    def run(sizes: tuple[int, int], places: list[int]) -> Any:
        chosen = jax.tree.map(lambda each: each[np.array(places)], (np.array(pairs), *rows))
        return jax.lax.map(lambda each: test(of_pair(model, each[0], sizes), *each[1:]), chosen)

    found, order = starmap(run, alike.items()), np.argsort(np.concatenate(list(alike.values())))
    result: T = jax.tree.map(lambda *parts: jnp.concatenate(parts)[order], *found)
    return result


def all_contrasts(test: Callable[..., T], model: Model, *rows: Any) -> T:
    """One result for the design's contrasts, whose p-values are then adjusted as one family."""
    result: T = jax.tree.map(jnp.ravel, by_contrast(test, model, model.contrasts, *rows))
    return result


def every_pair(test: Callable[[Model], Result], model: Model) -> Result:
    """A row for each pair of levels."""
    return by_contrast(test, model, tuple(combinations(range(len(model.sizes or ())), 2)))


def widest(estimates: jax.Array) -> jax.Array:
    """Of the contrasts' estimates, the one that is furthest from zero."""
    at = jnp.argmax(jnp.nan_to_num(jnp.abs(estimates)), axis=0, keepdims=True)
    return jnp.take_along_axis(estimates, at, axis=0)[0]


def widest_difference(effects: jax.Array) -> jax.Array:
    """`widest` over every pair of levels, from each level's effect against the reference."""
    if len(effects) == 1:
        return effects[0]
    levels = jnp.pad(effects, ((1, 0), (0, 0)))
    first, second = np.triu_indices(len(levels), 1)
    return widest(levels[second] - levels[first])


def f_test(fit: Fit, df: jax.Array | float) -> Result:
    """Of all the tested columns, where the fit's variance has `df`. NaN means not tested."""
    squares, tested = explained(fit)
    log_p = log_p_of_f(squares / (tested * fit.variance), tested, df)
    return Result(log_p, widest_difference(fit.coefficients))


def any_pair(test: Callable[[Model], Result], model: Model) -> Result:
    """A test of any difference, by Bonferroni's bound on the pairs of levels."""
    each = every_pair(test, model)
    tests = jnp.sum(~jnp.isnan(each.log_p), axis=0)
    log_p = jnp.minimum(jnp.nanmin(each.log_p, axis=0) + jnp.log(tests), 0)
    return Result(log_p, widest(jnp.asarray(each.estimate)))


def log_p_beyond(near: jax.Array, far: jax.Array, df: jax.Array | float) -> jax.Array:
    """The chance of so large an estimate, either way, if the effect is the threshold.

    `near` and `far` are t statistics against its two signs. `near` is negative within it.
    """
    one, other = (log_p_of_t(t, df) - np.log(2) for t in (near, far))
    one = jnp.where(near < 0, jnp.log1p(-jnp.exp(one)), one)
    return jnp.minimum(jnp.logaddexp(one, other), 0)


def beyond(result: Result, threshold: float) -> Result:
    """From a t-test to one of an effect larger than `threshold` (McCarthy and Smyth 2009)."""
    if not threshold:
        return result
    assert result.error is not None and result.df is not None
    near, far = ((jnp.abs(result.estimate) + way * threshold) / result.error for way in (-1, 1))
    return result._replace(log_p=log_p_beyond(near, far, jnp.asarray(result.df)))
