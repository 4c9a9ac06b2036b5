"""Work on some of the features, a block at a time."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
from jax import lax

from calibrant import device

T = TypeVar("T")

_CACHED = 2**15
"""Elements in a CPU's block: a few arrays of this size stay in its cache."""
_SHARE = 8
"""An accelerator takes rarely wanted features in blocks of one in this many."""


def _in_turn(size: int, work: Callable[..., T], inputs: Any, wanted: jax.Array) -> T:
    count = len(wanted)
    queue = jnp.nonzero(wanted, size=count + size, fill_value=count)[0]

    def gather(places: jax.Array) -> Any:
        places = jnp.where(places < count, places, places[0])
        return jax.tree.map(lambda each: jnp.take(each, places, axis=-1, mode="clip"), inputs)

    def block(index: jax.Array, outputs: T) -> T:
        places = lax.dynamic_slice_in_dim(queue, index * size, size)
        done: T = jax.tree.map(
            lambda whole, part: whole.at[..., places].set(part, mode="drop"),
            outputs,
            work(*gather(places)),
        )
        return done

    shapes = jax.eval_shape(lambda: work(*gather(queue[:size])))
    blank = jax.tree.map(lambda part: jnp.zeros((*part.shape[:-1], count), part.dtype), shapes)
    outputs: T = lax.fori_loop(0, -(-wanted.sum() // size), block, blank)
    return outputs


def _at_once(work: Callable[..., T], inputs: Any, wanted: jax.Array) -> T:
    outputs: T = jax.tree.map(
        lambda each: jnp.where(wanted, each, jnp.zeros_like(each)), work(*inputs)
    )
    return outputs


def in_blocks(
    work: Callable[..., T], y: jax.Array, *rest: Any, wanted: jax.Array, rare: bool = False
) -> T:
    """`work(y, *rest)` for the wanted features, and zero for the others.

    Every input and output has features along its last axis, and `work` treats each on its own.
    On a CPU a block stays in cache and stops iterating when its own features have converged. An
    accelerator takes all features at once, unless the wanted ones are `rare`.
    """
    samples, count = y.shape
    work = cast(Callable[..., T], jax.jit(work))
    if device.on_cpu():
        size = min(count, max(_CACHED // samples // 32, 1) * 32)
    elif rare:
        size = -(-count // _SHARE)
    else:
        return _at_once(work, (y, *rest), wanted)
    return _in_turn(size, work, (y, *rest), wanted)
