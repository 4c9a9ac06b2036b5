"""Linear algebra for many small problems at once. Features lie along the last axis."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import cho_solve

from calibrant.numerics.blocks import in_blocks
from calibrant.numerics.sums import combine, pairs, sums, unpack

T = TypeVar("T")

_WRITTEN_OUT = 12
"""Above this many columns, elimination written out takes too long to compile."""
_LOOPED = 32
"""Above this many, one call of LAPACK for each feature beats elimination over all of them."""


def total(values: jax.Array) -> jax.Array:
    """The sum over samples. As a product it is 20 times faster on a CPU than `sum(axis=0)`."""
    return jnp.ones(len(values), jnp.float32) @ values.astype(jnp.float32)


class Solution(NamedTuple):
    value: jax.Array
    pivots: jax.Array
    """Their product is the determinant, and one over the last is the inverse's last diagonal."""


def _by_cholesky(system: jax.Array, right: jax.Array) -> Solution:
    factor = jnp.linalg.cholesky(jnp.moveaxis(system, -1, 0), symmetrize_input=False)
    value = cho_solve((factor, True), jnp.moveaxis(right, -1, 0))
    return Solution(jnp.moveaxis(value, 0, -1), jnp.diagonal(factor, axis1=1, axis2=2).T ** 2)


def _one_by_one(system: jax.Array, right: jax.Array) -> Solution:
    each = [jnp.moveaxis(part, -1, 0)[..., None] for part in (system, right)]
    found = lax.map(lambda parts: _by_cholesky(*parts), each)
    return Solution(*(jnp.moveaxis(part[..., 0], 0, -1) for part in found))


def _by_elimination(system: jax.Array, right: jax.Array) -> Solution:
    def clear(column: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        system, right, pivots = state
        pivot, others = system[column, column], jnp.arange(len(system))[:, None] != column
        factor = jnp.where(others, system[:, column] / pivot, 0)[:, None]
        rows = system - factor * system[column], right - factor * right[column]
        return *rows, pivots.at[column].set(pivot)

    _, right, pivots = lax.fori_loop(0, len(system), clear, (system, right, system[0]))
    return Solution(right / pivots[:, None], pivots)


def _solve_many(system: jax.Array, right: jax.Array) -> Solution:
    """`right` is columns by right-hand sides by features.

    On a CPU, JAX's batched LAPACK calls wait for the thread pool from inside it. With a batch of
    replicates on every core, that is a deadlock.
    """
    on_cpu = _by_elimination if len(system) <= _LOOPED else _one_by_one
    found: Solution = lax.platform_dependent(system, right, cpu=on_cpu, default=_by_cholesky)
    return found


def solve(system: jax.Array, right: jax.Array) -> Solution:
    """Solve a positive definite system for each feature. `right` is columns by features."""
    if len(system) > _WRITTEN_OUT:
        value, diagonal = _solve_many(system, right[:, None])
        return Solution(value[:, 0], diagonal)
    rest = jnp.concatenate([system, right[:, None]], axis=1)
    rows, pivots = [], []
    for _ in range(len(system)):
        pivots.append(rest[0, 0])
        rows.append(rest[0, 1:] / rest[0, 0])
        rest = rest[1:, 1:] - rest[1:, :1] * rows[-1]
    known: list[jax.Array] = []
    for row in reversed(rows):
        known.insert(0, row[-1] - sum(row[index] * value for index, value in enumerate(known)))
    return Solution(jnp.stack(known), jnp.stack(pivots))


def extend(basis: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Append the part of `x` that is orthogonal to `basis`, normalised; also return its length.

    The last coefficient in the new basis, divided by that length, is the coefficient of `x`.
    """
    rest = x - basis @ (x @ basis)
    rest -= basis @ (rest @ basis)
    length = jnp.linalg.norm(rest)
    return jnp.column_stack([basis, rest / length]), length


def extend_by(basis: jax.Array, columns: jax.Array) -> tuple[jax.Array, jax.Array]:
    """`extend` by each column in turn; also return what turns the new coefficients into theirs."""
    lengths = []
    for column in columns.T:
        basis, length = extend(basis, column)
        lengths.append(length)
    triangle, inverse = basis[:, -len(lengths) :].T @ columns, jnp.eye(len(lengths))
    for row in reversed(range(len(lengths))):
        known = triangle[row, row + 1 :] @ inverse[row + 1 :]
        inverse = inverse.at[row].set((inverse[row] - known) / lengths[row])
    return basis, inverse


class Fit(NamedTuple):
    coefficients: jax.Array
    """Tested columns by features. NaN where there is no estimate."""
    covariance: jax.Array
    """Theirs per unit of residual variance: columns by columns by features."""
    variance: jax.Array
    residuals: jax.Array

    @property
    def estimate(self) -> jax.Array:
        """Of the last tested column."""
        return self.coefficients[-1]

    @property
    def unscaled(self) -> jax.Array:
        """The estimate's variance per unit of residual variance."""
        return self.covariance[-1, -1]


def explained(fit: Fit) -> tuple[jax.Array, jax.Array]:
    """The sum of squares that the tested columns explain, and its degrees of freedom."""
    known = ~jnp.isnan(fit.coefficients)
    coefficients = jnp.where(known, fit.coefficients, 0)
    system = jnp.where(known[:, None] & known, fit.covariance, jnp.eye(len(known))[..., None])
    return total(coefficients * solve(system, coefficients).value), total(known)


def over_features(work: Callable[..., T], matrix: jax.Array, *inputs: jax.Array) -> T:
    """With many columns, as for pairs, the systems of all features would not fit in memory."""
    if matrix.shape[1] <= _WRITTEN_OUT:
        return work(*inputs)
    return in_blocks(work, *inputs, wanted=jnp.ones(inputs[0].shape[1], bool))


def _corner_of_inverse(system: jax.Array, size: int) -> jax.Array:
    """Its last rows and columns."""
    units = jnp.eye(len(system))[:, -size:, None] * jnp.ones_like(system[0, 0])
    if len(system) > _WRITTEN_OUT:
        return _solve_many(system, units).value[-size:]
    return jax.vmap(lambda unit: solve(system, unit).value[-size:], in_axes=1)(units)


def weighted(
    matrix: jax.Array, y: jax.Array, weights: jax.Array, tested: int = 1
) -> tuple[jax.Array, jax.Array]:
    """Least squares with each feature's own weights, and the last coefficients' covariance."""
    products = pairs(matrix)

    def fit(y: jax.Array, weights: jax.Array) -> tuple[jax.Array, jax.Array]:
        packed, right = sums((products, weights), (matrix, weights * y))
        system = unpack(packed)
        value, pivots = solve(system, right)
        return value, 1 / pivots[None, -1:] if tested == 1 else _corner_of_inverse(system, tested)

    return over_features(fit, matrix, y, weights)


def leverages(matrix: jax.Array, weights: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each sample's leverage, and its pull on the last coefficient per unit of its weight."""
    products = pairs(matrix)
    rows, columns = np.triu_indices(matrix.shape[1])
    twice = np.where(rows == columns, 1, 2)

    def of(weights: jax.Array) -> tuple[jax.Array, jax.Array]:
        system = unpack(products.T @ weights)
        identity = jnp.broadcast_to(jnp.eye(len(system))[..., None], system.shape)
        inverse = _solve_many(system, identity).value
        return weights * (products * twice @ inverse[rows, columns]), matrix @ inverse[-1]

    return over_features(of, matrix, weights)


def least_squares(
    y: jax.Array, basis: jax.Array, x: jax.Array, weights: jax.Array | None = None
) -> Fit:
    """Regress each feature on `x` and the orthonormal `basis`, which spans the intercept.

    `x` is one tested column, or samples by several.
    """
    matrix, back = extend_by(basis, x.reshape(len(x), -1))
    tested = len(back)
    y = y - y[0]  # keeps float32's digits for the differences, and a constant feature at zero
    if weights is None:
        coefficients = sums((matrix, y))[0]
        covariance = (back @ back.T)[..., None] * jnp.ones(y.shape[1])
    else:
        coefficients, inner = weighted(matrix, y, weights, tested)
        covariance = jnp.einsum("ij,jkf,lk->ilf", back, inner, back)
    residuals = y - combine(matrix, coefficients)
    squares = total(residuals**2 if weights is None else weights * residuals**2)
    variance = squares / (matrix.shape[0] - matrix.shape[1])
    return Fit(combine(back, coefficients[-tested:]), covariance, variance, residuals)
