"""Linear algebra for many small problems at once. Features lie along the last axis."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve

_WRITTEN_OUT = 12
"""Above this many columns, a library's Cholesky factorisation beats elimination written out."""


def total(values: jax.Array) -> jax.Array:
    """The sum over samples. As a product it is 20 times faster on a CPU than `sum(axis=0)`."""
    return jnp.ones(len(values), jnp.float32) @ values.astype(jnp.float32)


def gram(matrix: jax.Array, weights: jax.Array) -> jax.Array:
    """X'WX for each feature: columns by columns by features."""
    samples, columns = matrix.shape
    products = (matrix[:, :, None] * matrix[:, None, :]).reshape(samples, -1)
    return (products.T @ weights).reshape(columns, columns, -1)


class Solution(NamedTuple):
    value: jax.Array
    pivots: jax.Array
    """Their product is the determinant, and one over the last is the inverse's last diagonal."""


def solve(system: jax.Array, right: jax.Array) -> Solution:
    """Solve a positive definite system for each feature. `right` is columns by features."""
    if len(system) > _WRITTEN_OUT:
        factor = jnp.linalg.cholesky(jnp.moveaxis(system, -1, 0), symmetrize_input=False)
        value = cho_solve((factor, True), right.T[..., None])[..., 0]
        return Solution(value.T, jnp.diagonal(factor, axis1=1, axis2=2).T ** 2)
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


class Fit(NamedTuple):
    estimate: jax.Array
    unscaled: jax.Array
    """The estimate's variance per unit of residual variance."""
    variance: jax.Array
    residuals: jax.Array


def least_squares(
    y: jax.Array, basis: jax.Array, x: jax.Array, weights: jax.Array | None = None
) -> Fit:
    """Regress each feature on `x` and the orthonormal `basis`, which spans the intercept."""
    matrix, length = extend(basis, x)
    y = y - y[0]  # keeps float32's digits for the differences, and a constant feature at zero
    if weights is None:
        coefficients, precision = matrix.T @ y, jnp.ones(y.shape[1])
    else:
        coefficients, pivots = solve(gram(matrix, weights), matrix.T @ (weights * y))
        precision = pivots[-1]
    residuals = y - matrix @ coefficients
    squares = total(residuals**2 if weights is None else weights * residuals**2)
    variance = squares / (matrix.shape[0] - matrix.shape[1])
    return Fit(coefficients[-1] / length, 1 / (precision * length**2), variance, residuals)
