"""Noticing that a NumPy array which a user's JAX function reads was edited in place.

JAX converts such an array to single precision once, and goes on using that copy in later traces.
"""

import weakref
import zlib
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

_checksums: dict[int, int] = {}
"""Of each array that was seen and still lives, by its id."""


def _names(code: CodeType) -> set[str]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*map(_names, inner))


def _reached(value: Any, names: set[str], seen: dict[int, Any]) -> Iterator[NDArray[Any]]:
    """The arrays in a value. Of its attributes, only those that the code `names` are followed."""
    if id(value) in seen:
        return
    seen[id(value)] = value
    if isinstance(value, np.ndarray):
        yield value
        return
    parts: list[Any] = (
        [vars(value).get(name) for name in names] if hasattr(value, "__dict__") else []
    )
    if isinstance(value, FunctionType):
        if "site-packages" not in value.__code__.co_filename:
            names = _names(value.__code__)
            parts += [value.__defaults__, value.__kwdefaults__, *map(value.__globals__.get, names)]
            parts += map(_contents, value.__closure__ or ())
    elif isinstance(value, partial):
        parts += [value.func, value.args, value.keywords]
    elif isinstance(value, MethodType):
        parts += [value.__func__, list(getattr(value.__self__, "__dict__", {}).values())]
    elif isinstance(value, dict | list | tuple):
        parts += value.values() if isinstance(value, dict) else value
    for part in (*parts, getattr(value, "__dict__", {}).get("__wrapped__")):
        yield from _reached(part, names, seen)


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # a name that is not bound yet
        return None


def forget_edited(*values: Any) -> None:
    """Clear JAX's caches if an array that these functions or values reach has changed."""
    edited = False
    for array in _reached(values, set(), {}):
        if id(array) not in _checksums:
            weakref.finalize(array, _checksums.pop, id(array), None)
        checksum = zlib.crc32(np.asarray(array).tobytes())
        edited |= _checksums.get(id(array), checksum) != checksum
        _checksums[id(array)] = checksum
    if edited:
        jax.clear_caches()
