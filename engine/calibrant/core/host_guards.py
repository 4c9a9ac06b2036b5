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


def holds_nan(value: Any) -> bool:
    """Raises TypeError on an object that cannot be looked into."""
    if isinstance(value, dict | list | tuple):
        return any(map(holds_nan, value.values() if isinstance(value, dict) else value))
    if is_dataclass(value):
        return any(holds_nan(getattr(value, field.name)) for field in fields(value))
    if value is None or isinstance(value, str):
        return False
    if not isinstance(value, Number) and not hasattr(value, "__array__"):
        raise TypeError(f"a {type(value).__name__}")
    array = np.asarray(value)
    return bool(np.any(array != array) or np.ma.is_masked(value))


def private(value: T) -> T:
    """A copy, if a function could change the value in place."""
    changeable = isinstance(value, dict | list | tuple) or hasattr(value, "__setitem__")
    return deepcopy(value) if changeable and not isinstance(value, jax.Array) else value


@contextmanager
def watching_generators() -> Iterator[Callable[[], bool]]:
    """Gives a way to ask whether NumPy's generators or Python's have been used, or one was made."""
    generators = [
        each for each in gc.get_objects() if issubclass(type(each), np.random.BitGenerator)
    ]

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
