"""Two ways in which plain Python could spoil a study unseen: NaN, and global generators."""

import random
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from numbers import Number
from typing import Any

import numpy as np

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
    return bool(np.any(array != array))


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
