"""Forking paths: the best of many analyses (Simmons, Nelson and Simonsohn 2011), and its cure.

A study has one outcome per feature and two groups, so the analyst's other options are drawn at
random, as in the paper. None of them can make a null feature differ between the groups.

- `outcomes`: the feature, further measures that correlate with it at 0.5, and their mean.
- `looks`: tests as the samples arrive. Two looks fall at two thirds of them and at the end.
- `covariate`: a coin per sample, left out, added, or added with its interaction, also tested.
- `subsets`: a third of each group forms a middle condition. Each pair is tested, and the trend.

Every path fits the declared adjustments, so each is a valid test on its own.
"""

from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from calibrant.methods.batched import DeviceMethod, Model
from calibrant.methods.limma import varies
from calibrant.methods.normalise import log_scale
from calibrant.methods.protocol import Result
from calibrant.numerics import order
from calibrant.numerics.linear import least_squares, total
from calibrant.numerics.tails import log_p_of_t

_CORRELATION = 0.5
_NULL_FEATURES = 2048


class _Paths(NamedTuple):
    """Regressions on subsets of the samples. Every field leads with the path."""

    used: jax.Array
    columns: jax.Array
    """Columns by samples. The last is tested, and any may be zero."""


def _paths(model: Model, key: jax.Array, looks: int, covariate: bool, subsets: bool) -> _Paths:
    chance, coin = jax.random.uniform(key, (2, len(model.x)))
    group = jnp.where(model.compared, model.x, 2)
    arrival = jnp.argsort(jnp.lexsort((chance, group))) - jnp.sum(group[:, None] > group, axis=1)
    size = jnp.sum(group[:, None] == group, axis=1)
    arrived = arrival * (looks + 1) < size * jnp.arange(2, looks + 2)[:, None]

    dose = (2 * model.x - 1) * model.compared
    kept = [model.compared]
    if subsets:
        dose *= arrival % 3 != 2
        kept += [dose != dropped for dropped in (-1, 0, 1)]
    used = ((arrived[:, None] & jnp.stack(kept)) | ~model.compared).reshape(-1, len(dose))

    # In treatment coding, as here, the effect beside the interaction is that on the coin's 0 side.
    side, none = 1.0 * (coin < 0.5), jnp.zeros_like(dose)
    both = side * dose
    terms = [[none, none, dose], [none, side, dose], [side, both, dose], [side, dose, both]]
    models = jnp.array(terms if covariate else [[dose]])
    fixed = jnp.broadcast_to(model.basis.T, (len(models), *model.basis.T.shape))
    columns = jnp.concatenate([fixed, models], axis=1) * used[:, None, None]
    return _Paths(jnp.repeat(1.0 * used, len(models), 0), columns.reshape(-1, *columns.shape[2:]))


def _orthonormal(rows: jax.Array) -> jax.Array:
    """Gram-Schmidt. A row that the ones before it determine becomes zero."""

    def add(index: int, done: jax.Array) -> jax.Array:
        rest = rows[index] - done @ rows[index] @ done
        rest -= done @ rest @ done
        length = jnp.linalg.norm(rest)
        new = length > 1e-4 * jnp.linalg.norm(rows[index]) + 1e-6
        return done.at[index].set(jnp.where(new, rest / length, 0))

    result: jax.Array = lax.fori_loop(0, len(rows), add, jnp.zeros_like(rows))
    return result


def _outcomes(y: jax.Array, model: Model, key: jax.Array, count: int) -> jax.Array:
    """Samples by outcomes by features."""
    y = y - y[0]
    y -= model.basis @ (model.basis.T @ y)
    if count == 1:
        return y[:, None]
    deviation = jnp.sqrt(total(y**2) / (model.residual_df + 1) * (1 - _CORRELATION**2))
    noise = jax.random.normal(key, (count - 1, *y.shape))
    measures = [y, *(_CORRELATION * y + deviation * each for each in noise)]
    return jnp.stack([*measures, sum(measures[1:], y) / count], axis=1)


def _search(outcomes: jax.Array, paths: _Paths) -> jax.Array:
    """Each feature's least log p over the outcomes and the paths that can be tested."""
    y = outcomes.reshape(len(outcomes), -1)
    squared = y**2

    def follow(best: jax.Array, path: _Paths) -> tuple[jax.Array, None]:
        df = path.used.sum() - jnp.sum(path.columns.any(axis=1))
        explained, whole = (path.columns @ y) ** 2, path.used @ squared
        rest = whole - total(explained)
        # Rounding leaves a trace of variance where there is none.
        ratio = jnp.where(rest > 1e-5 * whole, explained[-1] / rest, jnp.nan)
        each = ratio.reshape(outcomes.shape[1:])
        log_p = log_p_of_t(jnp.sqrt(df * reduce(jnp.fmax, each)), df)
        return jnp.where((df >= 1) & path.columns[-1].any(), jnp.fmin(best, log_p), best), None

    paths = paths._replace(columns=jax.vmap(_orthonormal)(paths.columns))
    return lax.scan(follow, jnp.full(outcomes.shape[2], jnp.nan), paths)[0]


def _planned(y: jax.Array, logs: jax.Array, model: Model, log_p: jax.Array) -> Result:
    """The search's p-value beside the planned estimate: paths estimate different things."""
    estimate = least_squares(logs, model.basis, model.x).estimate
    return Result(jnp.where(varies(y), log_p, jnp.nan), estimate)


def best_path(
    y: jax.Array,
    model: Model,
    key: jax.Array,
    outcomes: int = 2,
    looks: int = 2,
    covariate: bool = True,
    subsets: bool = True,
) -> Result:
    logs, keys = log_scale(y, model), jax.random.split(key, 3)
    paths = _paths(model, keys[0], looks, covariate, subsets)
    return _planned(y, logs, model, _search(_outcomes(logs, model, keys[1], outcomes), paths))


def max_t_paths(
    y: jax.Array,
    model: Model,
    key: jax.Array,
    outcomes: int = 2,
    looks: int = 2,
    covariate: bool = True,
    subsets: bool = True,
) -> Result:
    """With normal errors the least p has one null distribution for all features, simulated here.

    The corrected p lies between the least p and Bonferroni's, which takes over in the far tail.
    """
    logs, keys = log_scale(y, model), jax.random.split(key, 3)
    paths = _paths(model, keys[0], looks, covariate, subsets)
    noise = jax.random.normal(keys[2], (len(y), _NULL_FEATURES))
    tried = _outcomes(jnp.hstack([logs, noise]), model, keys[1], outcomes)
    least, null = jnp.split(_search(tried, paths), [y.shape[1]])
    beaten = jnp.searchsorted(order.sort(jnp.nan_to_num(null)), least, side="right")
    simulated = jnp.log((beaten + 1) / (_NULL_FEATURES + 1))
    bonferroni = least + jnp.log(len(paths.used) * tried.shape[1])
    return _planned(y, logs, model, jnp.clip(simulated, least, bonferroni))


METHODS = (
    DeviceMethod(
        "best-path",
        """Flawed: the least p of `ols` over noisy copies of each feature (`outcomes`, 2), stopping
        points (`looks`, 2), models with a random `covariate` (True) and `subsets` of three
        conditions (True), after Simmons et al. 2011.""",
        best_path,
        needs_groups=True,
    ),
    DeviceMethod(
        "max-t-paths",
        """The search of `best-path`, with its parameters, corrected by max-T: the same search on
        simulated normal features gives the null distribution.""",
        max_t_paths,
        needs_groups=True,
    ),
)
