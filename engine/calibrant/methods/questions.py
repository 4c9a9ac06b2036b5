"""From a test of one contrast to one of several contrasts, of any difference, or of a threshold."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np

from calibrant.methods.model import Model
from calibrant.methods.protocol import Result
from calibrant.numerics.linear import extend
from calibrant.numerics.tails import log_p_of_t

Pairs = tuple[tuple[int, int], ...]
"""The numbers of the reference and of the alternative level, for each contrast."""


def _with(basis: jax.Array, columns: jax.Array) -> jax.Array:
    for column in columns.T:
        basis = extend(basis, column)[0]
    return basis


def of_pair(model: Model, pair: jax.Array, sizes: tuple[int, int]) -> Model:
    """The model of one contrast, in which the other levels are covariates."""
    assert model.sizes
    levels, units = jnp.arange(len(model.sizes)), model.pooling
    rest = jnp.nonzero((levels != pair[0]) & (levels != pair[1]), size=len(levels) - 2)[0]
    others = 1.0 * (model.x[:, None] == rest) * model.compared[:, None]
    compared = model.compared & ((model.x == pair[0]) | (model.x == pair[1]))
    units = units._replace(
        compared=compared[units.first], basis=_with(units.basis, others[units.first])
    )
    return replace(
        model,
        x=1.0 * (compared & (model.x == pair[1])),
        compared=compared,
        covariates=jnp.column_stack([model.covariates, others]),
        basis=_with(model.basis, others),
        pooling=units,
        sizes=sizes,
        joint=False,
        contrasts=(),
    )


def by_contrast(test: Callable[[Model], Result], model: Model, pairs: Pairs) -> Result:
    """The test's results with a row per contrast. Those of equal sizes share one program."""
    assert model.sizes
    alike: dict[tuple[int, int], list[int]] = {}
    for at, (first, second) in enumerate(pairs):
        alike.setdefault((model.sizes[first], model.sizes[second]), []).append(at)
    found = [
        jax.lax.map(lambda pair, s=sizes: test(of_pair(model, pair, s)), np.array(pairs)[places])
        for sizes, places in alike.items()
    ]
    order = np.argsort(np.concatenate(list(alike.values())))
    result: Result = jax.tree.map(lambda *parts: jnp.concatenate(parts)[order], *found)
    return result


def all_contrasts(test: Callable[[Model], Result], model: Model) -> Result:
    """One result for the design's contrasts, whose p-values are then adjusted as one family."""
    result: Result = jax.tree.map(jnp.ravel, by_contrast(test, model, model.contrasts))
    return result


def every_pair(test: Callable[[Model], Result], model: Model) -> Result:
    """A row for each pair of levels."""
    return by_contrast(test, model, tuple(combinations(range(len(model.sizes or ())), 2)))


def widest(estimates: jax.Array) -> jax.Array:
    """Of the contrasts' estimates, the one that is furthest from zero."""
    at = jnp.argmax(jnp.nan_to_num(jnp.abs(estimates)), axis=0, keepdims=True)
    return jnp.take_along_axis(estimates, at, axis=0)[0]


def any_pair(test: Callable[[Model], Result], model: Model) -> Result:
    """A test of any difference, by Bonferroni's bound on the pairs of levels."""
    each = every_pair(test, model)
    tests = jnp.sum(~jnp.isnan(each.log_p), axis=0)
    log_p = jnp.minimum(jnp.nanmin(each.log_p, axis=0) + jnp.log(tests), 0)
    return Result(log_p, widest(jnp.asarray(each.estimate)))


def beyond(result: Result, threshold: float) -> Result:
    """From a t-test to one of an effect larger than `threshold` (McCarthy and Smyth 2009).

    The p-value is the chance of so large an estimate, either way, if the effect is the threshold.
    """
    assert result.error is not None and result.df is not None
    size, error, df = jnp.abs(result.estimate), result.error, jnp.asarray(result.df)
    near, far = (log_p_of_t((size + way * threshold) / error, df) - np.log(2) for way in (-1, 1))
    near = jnp.where(size < threshold, jnp.log1p(-jnp.exp(near)), near)
    return result._replace(log_p=jnp.minimum(jnp.logaddexp(near, far), 0))
