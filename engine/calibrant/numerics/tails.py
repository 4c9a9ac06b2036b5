"""Two-sided tail probabilities of Student's t, on the log scale.

The incomplete beta function would cost more than the fit. With u^2 = df log(1 + t^2 / df), the
remainder log p + u^2 / 2 varies slowly in u and df, so one small table holds it for all of them.
"""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr

NORMAL = 1e9
"""Degrees of freedom that stand for infinity."""

_ROWS, _COLUMNS = 96, 256
_LAST = 36 / (36 + 3)  # u = 36 is p = 1e-280, near the end of float64


@cache
def _remainder() -> NDArray[np.float32]:
    df = 1 / np.maximum(np.linspace(0, 1, _ROWS)[:, None] ** 2, 1 / NORMAL)
    squeezed = np.linspace(0, _LAST, _COLUMNS)
    exponent = np.minimum((3 * squeezed / (1 - squeezed)) ** 2 / df, 100)
    tail = 2 * stdtr(df, -np.sqrt(df * np.expm1(exponent)))
    return np.asarray(np.log(tail) + df * exponent / 2, dtype=np.float32)


def log_p_of_t(t: jax.Array, df: jax.Array | float) -> jax.Array:
    """log P(|T| > |t|) for df of 1 or more; within 0.1% of p down to 1e-20. NaN stays NaN."""
    df = jnp.clip(df, 1, NORMAL)
    u2 = df * jnp.log1p(t**2 / df)
    row = jnp.nan_to_num(df**-0.5) * (_ROWS - 1)
    column = jnp.nan_to_num(jnp.minimum((1 - 3 / (jnp.sqrt(u2) + 3)) / _LAST, 1)) * (_COLUMNS - 1)
    i = jnp.minimum(row.astype(jnp.int32), _ROWS - 2)
    j = jnp.minimum(column.astype(jnp.int32), _COLUMNS - 2)
    table = jnp.asarray(_remainder().ravel())

    def along(start: jax.Array) -> jax.Array:
        left, right = table[start], table[start + 1]
        return left + (column - j) * (right - left)

    near, far = along(i * _COLUMNS + j), along((i + 1) * _COLUMNS + j)
    return jnp.minimum(near + (row - i) * (far - near) - u2 / 2, 0)
