"""What a user's JAX function computes now, with every helper and constant that it reaches.

JAX remembers a trace by the function that gave it. In a notebook, a helper can be redefined while
the function that calls it stays the same, and JAX then goes on running the old program.
"""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

import jax
import numpy as np
from numpy.typing import NDArray

_REVISION = jax.make_user_context()
_CALLS_PYTHON = re.compile(r"custom_call @\w*callback")
_LAPACK = re.compile(r"lapack_|blas_|stablehlo\.(triangular_solve|cholesky)")
_FLOATS = re.compile(r'dense<"0x([0-9A-F]+)"> : tensor<((?:\d+x)+)f32>')


@dataclass(frozen=True)
class Revision:
    """A function that shares traces and compiled programs only under an equal `name`."""

    function: Callable[..., Any] = field(compare=False)
    name: str = field(default_factory=lambda: uuid4().hex)

    def __call__(self, *arguments: Any) -> Any:
        with _REVISION(self.name):  # This reaches the helpers that are compiled themselves.
            return self.function(*arguments)


def program(function: Callable[..., Any], *arguments: Any) -> str:
    """The text of what `function` computes on arguments of these shapes."""
    # Without its unused arguments, the text would not say which of two of one shape it reads.
    text: str = jax.jit(Revision(function), keep_unused=True).lower(*arguments).as_text()
    # What a call back into Python does cannot be seen, so such a program never equals another.
    return text + uuid4().hex if _CALLS_PYTHON.search(text) else text


def calls_lapack(text: str) -> bool:
    """On a CPU, JAX deadlocks if every core is in a batched call to it."""
    return _LAPACK.search(text) is not None


def constants(text: str) -> list[NDArray[np.float32]]:
    """The arrays of floats that a program holds, if they have over 100 values."""
    return [
        np.frombuffer(bytes.fromhex(values), "<f4").reshape([*map(int, shape.split("x")[:-1])])
        for values, shape in _FLOATS.findall(text)
    ]


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
