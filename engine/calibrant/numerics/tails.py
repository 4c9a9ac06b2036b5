"""Tail probabilities of Student's t, of F and of chi-square, on the log scale.

The incomplete beta function would cost more than the fit. With u^2 = df log(1 + t^2 / df), the
remainder log p + u^2 / 2 varies slowly in u and df, so one small table holds it for all of them.
The tail of F is that of t, or nothing, plus one positive term for every two tested columns.
"""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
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


def _log_half_step(a: jax.Array) -> jax.Array:
    """log Gamma(a + 1/2) - log Gamma(a), by the series at a + 2. The two terms would cancel."""
    z = a + 2
    shift = z * (a / (a + 0.5) * (a + 1) / (a + 1.5)) ** 2
    return jnp.log(shift) / 2 - 1 / (8 * z) + 1 / (192 * z**3)


def log_p_of_f(f: jax.Array, tested: jax.Array | int, df: jax.Array | float) -> jax.Array:
    """log P(F > f) on `tested` and `df` degrees of freedom. The first is a whole number.

    With `NORMAL` for `df`, it is the tail of chi-square at `tested` times f. It climbs the
    recurrence of the incomplete beta function I(a, b) in b (Abramowitz and Stegun 26.5.16).
    """
    squares = jnp.maximum(f * tested, 0)
    log_p = log_p_of_t(jnp.sqrt(squares), df)
    if isinstance(tested, int) and tested == 1:
        return log_p
    steps, odd = jnp.asarray(tested, jnp.int32) // 2, tested % 2 == 1
    a = jnp.clip(df, 1, NORMAL) / 2
    log_rest = -jnp.log1p(2 * a / squares)
    first = jnp.where(odd, log_rest / 2 + _log_half_step(a) + np.log(2 / np.sqrt(np.pi)), 0)

    def climb(step: jax.Array, state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        (log_p, term), b = state, step + odd / 2
        log_p = jnp.where(step < steps, jnp.logaddexp(log_p, term), log_p)
        return log_p, term + log_rest + jnp.log((a + b) / (b + 1))

    start = jnp.where(odd, log_p, -jnp.inf), first - a * jnp.log1p(squares / (2 * a))
    log_p = lax.fori_loop(0, steps.max(), climb, start)[0]
    return jnp.where(tested > 0, jnp.minimum(log_p, 0), jnp.nan)
