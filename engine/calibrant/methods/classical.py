"""Tests of one feature at a time. A feature with no variance to test against is not tested."""

import jax
import jax.numpy as jnp

from calibrant.methods.batched import DeviceMethod, Model
from calibrant.methods.condense import Groups, group_statistics
from calibrant.methods.limma import linear_fit, linear_test, varies
from calibrant.methods.normalise import log_scale
from calibrant.methods.protocol import Result
from calibrant.methods.questions import beyond
from calibrant.methods.wald import wald
from calibrant.numerics.gaps import first_seen


def _has_error(estimate: jax.Array, variance: jax.Array) -> jax.Array:
    """Rounding leaves a trace of variance where there is none."""
    return variance > (1e-5 * estimate) ** 2


def _t_test(
    varying: jax.Array, estimate: jax.Array, variance: jax.Array, df: jax.Array, model: Model
) -> Result:
    error = jnp.where(varying & _has_error(estimate, variance), jnp.sqrt(variance), jnp.nan)
    return beyond(wald(estimate, error, df), model.threshold)


def group_moments(y: jax.Array, model: Model) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The difference of the two groups' means, their sums of squares, and their sizes."""
    member = jnp.stack([1 - model.x, model.x]) * model.compared
    if model.gaps:
        y = jnp.where(model.compared[:, None], y, jnp.nan)
        seen, y = 1.0 * ~jnp.isnan(y), jnp.nan_to_num(y - first_seen(y))
        sizes = member @ seen
        means = member @ y / sizes
        squares = member @ (seen * (y - member.T @ jnp.nan_to_num(means)) ** 2)
        return means[1] - means[0], squares, sizes
    sizes = member.sum(axis=1, keepdims=True)
    y = y - y[jnp.argmax(model.compared)]
    means = member @ y / sizes
    return means[1] - means[0], member @ (y - member.T @ means) ** 2, sizes


def _groups(y: jax.Array | Groups, model: Model) -> tuple[jax.Array, ...]:
    """`group_moments` on the log scale, and which features vary."""
    if isinstance(y, Groups):
        sizes = jnp.stack([1 - model.x, model.x]) @ model.compared
        return y.difference, y.squares, sizes[:, None], y.varies
    return *group_moments(log_scale(y, model), model), varies(y, model.gaps)


def student(y: jax.Array | Groups, model: Model, key: jax.Array) -> Result:
    difference, squares, sizes, varying = _groups(y, model)
    df = sizes[0] + sizes[1] - 2
    variance = (squares[0] + squares[1]) / df * (1 / sizes[0] + 1 / sizes[1])
    return _t_test(varying & (df > 0), difference, variance, df, model)


def welch(y: jax.Array | Groups, model: Model, key: jax.Array) -> Result:
    difference, squares, sizes, varying = _groups(y, model)
    parts = squares / (sizes * (sizes - 1))
    variance = parts[0] + parts[1]
    shares = (parts / variance) ** 2 / (sizes - 1)
    varying &= (sizes[0] > 1) & (sizes[1] > 1)
    return _t_test(varying, difference, variance, 1 / (shares[0] + shares[1]), model)


def ols(y: jax.Array, model: Model, key: jax.Array) -> Result:
    fit, df = linear_fit(log_scale(y, model), model)
    errors = _has_error(fit.coefficients, fit.variance * jnp.diagonal(fit.covariance).T)
    tested = varies(y, model.gaps) & (errors | jnp.isnan(fit.coefficients)).all(axis=0)
    fit = fit._replace(variance=jnp.where(tested, fit.variance, jnp.nan))
    return beyond(linear_test(fit, df), model.threshold)


METHODS = (
    DeviceMethod(
        "t",
        "Student's t-test; on log CPM for counts.",
        student,
        answers=("threshold",),
        takes_formula=False,
        condenser=group_statistics,
        takes_gaps=True,
    ),
    DeviceMethod(
        "welch",
        "Welch's t-test; on log CPM for counts.",
        welch,
        answers=("threshold",),
        takes_formula=False,
        condenser=group_statistics,
        takes_gaps=True,
    ),
    DeviceMethod(
        "ols",
        "Linear regression per feature; on log CPM for counts.",
        ols,
        answers=("joint", "threshold"),
        takes_gaps=True,
    ),
)
