"""What every function here shares: taking input, checking it, and summing along a stream.

Lists and NumPy arrays are computed on in float64 by NumPy, and JAX arrays by JAX. Values are
checked unless they are being traced.
"""

from collections.abc import Callable
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from calibrant.errors import InputError


def library(*values: Any) -> Any:
    return jnp if any(isinstance(value, jax.Array) for value in values) else np


def numbers(values: Any, name: str, xp: Any = None) -> Any:
    try:
        return (xp or library(values)).asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {name} must be an array of numbers: {error}.") from error


def require(values: Any, holds: Callable[[Any], Any], rule: str) -> None:
    if isinstance(values, jax.core.Tracer):
        return
    values = np.asarray(values)
    if not (good := holds(values)).all():
        place = np.argwhere(~good)[0]
        where = f" at index {', '.join(map(str, place))}" if values.ndim else ""
        raise InputError(f"{rule}, not {values[tuple(place)]}{where}.")


def rate(value: Any, name: str) -> Any:
    """One number strictly between 0 and 1."""
    value = numbers(value, name)
    if value.ndim:
        raise InputError(f"The {name} must be one number. Use jax.vmap for several.")
    value = value if isinstance(value, jax.Array) else float(value)
    require(value, lambda v: (v > 0) & (v < 1), f"The {name} must be above 0 and below 1")
    return value


def sequence(values: Any, name: str, xp: Any = None) -> Any:
    values = numbers(values, name, xp)
    if not values.ndim:
        raise InputError(f"The {name} must be a sequence, not one number.")
    return values


def losses_of(values: Any, xp: Any = None) -> Any:
    values = sequence(values, "losses", xp)
    require(values, lambda v: (v >= 0) & (v <= 1), "Every loss must be from 0 to 1")
    return values


def p_values_of(values: Any, xp: Any = None) -> Any:
    values = numbers(values, "p-values", xp)
    require(values, lambda v: ~((v < 0) | (v > 1)), "Every p-value must be from 0 to 1, or NaN")
    return values


def running(stream: Any, terms: Callable[[Any], Any], finish: Callable[[Any, Any], Any]) -> Any:
    """`finish(sums, count)` after each value along the last axis.

    `terms` gives each value a new last axis, and `sums` are their running totals. The stream is
    taken in pieces, so that axis is never held for all of it, and the total is carried with its
    rounding error (Kahan), so float32 stays accurate over millions of values.
    """
    xp, (*streams, length) = library(stream), stream.shape
    if not stream.size:
        return stream
    size = min(length, max(16, 2048 // prod(streams)))
    padded = xp.pad(stream, [*[(0, 0)] * len(streams), (0, -length % size)])
    pieces = xp.moveaxis(padded.reshape(*streams, -1, size), -2, 0)

    def step(state: tuple[Any, Any, Any], piece: Any) -> tuple[tuple[Any, Any, Any], Any]:
        seen, total, lost = state
        added = xp.cumsum(terms(piece), axis=-2) + lost
        sums = total + added
        lost = added[..., -1:, :] - (sums[..., -1:, :] - total)
        return (seen + size, sums[..., -1:, :], lost), finish(sums, seen + xp.arange(1, size + 1))

    zero = xp.zeros_like(terms(stream[..., :1]))
    state = (0, zero, zero)
    if xp is jnp:
        results = lax.scan(step, state, pieces)[1]
    else:
        results = np.empty(pieces.shape)
        for index, piece in enumerate(pieces):
            state, results[index] = step(state, piece)
    return xp.moveaxis(results, 0, -2).reshape(*streams, -1)[..., :length]
