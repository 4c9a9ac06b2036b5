"""Ways in which plain Python could spoil a study unseen: NaN, generators, and shared arrays."""

import gc
import pickle
import random
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import fields, is_dataclass
from numbers import Number
from typing import Any, TypeVar
from unittest import mock

import jax
import numpy as np

T = TypeVar("T")

_GLOBAL_GENERATORS = threading.RLock()


def arrays_in(value: Any) -> Iterator[Any]:
    """Its numbers and arrays. Raises TypeError on an object that cannot be looked into."""
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(each)
    elif isinstance(value, str):
        return
    elif is_dataclass(value):
        yield from arrays_in([getattr(value, field.name) for field in fields(value)])
    elif isinstance(value, Number) or hasattr(value, "__array__"):
        yield np.asanyarray(value)
    elif value is not None:
        raise TypeError(f"a {type(value).__name__}")


def holds_nan(value: Any) -> bool:
    return any(np.ma.is_masked(each) or np.any(each != each) for each in arrays_in(value))


def private(value: T) -> T:
    """A copy, if a function could change the value in place."""
    changeable = isinstance(value, dict | list | tuple) or hasattr(value, "__setitem__")
    return deepcopy(value) if changeable and not isinstance(value, jax.Array) else value


def _generators() -> list[np.random.BitGenerator]:
    return [each for each in gc.get_objects() if issubclass(type(each), np.random.BitGenerator)]


def own_generators() -> Callable[[], bytes]:
    """Gives the state of the NumPy generators that exist now, but for the global one."""
    shared = np.random.get_bit_generator()  # type: ignore[attr-defined]
    generators = [each for each in _generators() if each is not shared]
    return lambda: pickle.dumps([each.state for each in generators])


@contextmanager
def watching_generators() -> Iterator[Callable[[], bool]]:
    """Gives a way to ask whether NumPy's generators or Python's have been used, or one was made."""
    generators = _generators()

    def states() -> bytes:
        return pickle.dumps(([each.state for each in generators], random.getstate()))

    before, module = states(), np.random.bit_generator
    with mock.patch.object(module, "randbits", wraps=module.randbits) as entropy:  # type: ignore[attr-defined]
        yield lambda: entropy.called or states() != before


@contextmanager
def own_global_randomness() -> Iterator[Callable[[Sequence[int]], None]]:
    """Gives a way to seed NumPy's and Python's global generators, and restores them afterwards."""

    def seed(words: Sequence[int]) -> None:
        np.random.seed(words)
        random.seed(repr(words))

    with _GLOBAL_GENERATORS:
        before = np.random.get_state(), random.getstate()
        try:
            yield seed
        finally:
            np.random.set_state(before[0])
            random.setstate(before[1])
