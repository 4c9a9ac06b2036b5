"""A user's simulation study: a simulator, methods and measures, and the parameters of each."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import jax
import numpy as np

from calibrant.core.measures import Loss, Measure
from calibrant.core.replicates import key_for
from calibrant.errors import InputError, unknown
from calibrant.numerics.types import Floats

Params = Mapping[str, Any]

KEY_KIND = "threefry2x32"
"""JAX's default. Some of its samplers, such as Poisson's, take no other."""
_RANDOM = ("key", "rng")
"""The names by which a method asks for random numbers."""


def name_of(function: object) -> str:
    inner = function.func if isinstance(function, partial) else function
    return str(getattr(inner, "__name__", type(inner).__name__)).strip("<>")


class Function:
    """A user's function, which is given those of the parameters that it names."""

    def __init__(self, name: str, function: Callable[..., Any], *positional: str) -> None:
        if not callable(function):
            wanted = ", ".join(positional)
            raise InputError(f"'{name}' must be a function of ({wanted}), not {function!r}.")
        self.name, self.function = name, function
        try:
            signature = inspect.signature(function)
        except ValueError:  # some built-ins have none
            signature = inspect.signature(lambda *_: None)
        try:
            given = signature.bind_partial(*positional).arguments
        except TypeError as error:
            raise InputError(f"'{name}' must take ({', '.join(positional)}): {error}.") from error
        rest = [each for each in signature.parameters.values() if each.name not in given]
        named = [p for p in rest if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        self.random = [each.name for each in named if each.name in _RANDOM]
        defaults = {p.name: p.default is not p.empty for p in named if p.name not in _RANDOM}
        # A function in another language declares its parameters itself.
        declared: Mapping[str, bool] = getattr(function, "declared", defaults)
        self._takes_any = declared is defaults and any(p.kind is p.VAR_KEYWORD for p in rest)
        self.names = list(declared)
        self.required = [name for name, has_default in declared.items() if not has_default]

    def own(self, params: Params) -> dict[str, Any]:
        return {name: params[name] for name in params if self._takes_any or name in self.names}

    def __call__(self, params: Params, *arguments: Any, key: Any = None) -> Any:
        return self.function(*arguments, **self.own(params), **dict.fromkeys(self.random, key))


class Column(NamedTuple):
    """One number that is measured of each run: a measure, or an element of one that is an array."""

    name: str
    measure: Measure
    is_rate: bool


def _require_distinct(names: Iterable[str], what: str) -> None:
    counts = Counter(names)
    if not counts:
        raise InputError(f"The list of {what} is empty.")
    for name in (name for name, times in counts.items() if times > 1):
        raise InputError(f"Two {what} are called '{name}'. Give each a name of its own.")


@dataclass(frozen=True)
class SimulationStudy:
    simulator: Function
    methods: tuple[Function, ...]
    measures: tuple[Measure, ...]
    scorers: tuple[Function, ...]
    """The function of each measure."""

    @classmethod
    def of(
        cls,
        simulate: Callable[..., Any],
        methods: Sequence[tuple[str, Callable[..., Any]]],
        measures: Sequence[Measure],
    ) -> "SimulationStudy":
        for each in (each for each in measures if not isinstance(each, Measure)):
            raise InputError(f"{each!r} is no measure. Wrap it in calibrant.Measure or Loss.")
        _require_distinct((name for name, _ in methods), "methods")
        _require_distinct((each.name for each in measures), "measures")
        return cls(
            Function(name_of(simulate), simulate, "key"),
            tuple(Function(name, method, "data") for name, method in methods),
            tuple(measures),
            tuple(Function(each.name, each.function, "result", "truth") for each in measures),
        )

    @property
    def functions(self) -> tuple[Function, ...]:
        return self.simulator, *self.methods, *self.scorers

    def require_fitting(self, params: Params) -> None:
        """Every parameter has a function that takes it, and every function has all it needs."""
        taken = {name for function in self.functions for name in function.own(params)}
        for name in params.keys() - taken:
            known = [name for function in self.functions for name in function.names]
            raise unknown("parameter", name, known or ["(none)"])
        for function in self.functions:
            for name in (name for name in function.required if name not in params):
                raise InputError(
                    f"'{function.name}' needs the parameter '{name}'. Give it a value."
                )

    def key(self, seed: int, purpose: str, params: Params) -> jax.Array:
        """Draws follow the simulator's own parameters, so other methods or cells change none."""
        own = sorted(self.simulator.own(params).items())
        plain = [
            (n, v if isinstance(v, str) else float(v)) for n, v in own if isinstance(v, Real | str)
        ]
        return key_for(seed, (purpose, *plain), KEY_KIND)

    def draw(self, key: Any, params: Params) -> tuple[Any, Any]:
        drawn = self.simulator(params, key, key=key)
        if not isinstance(drawn, tuple) or len(drawn) != 2:
            raise InputError(
                f"'{self.simulator.name}' must return the pair (data, truth). If there is no "
                "truth to compare with, return (data, None)."
            )
        return drawn

    def columns(self, measured: Sequence[Any]) -> tuple[Column, ...]:
        """From the values of one run, or from their shapes and types."""
        for measure, value in zip(self.measures, measured, strict=True):
            if 0 in value.shape:
                raise InputError(f"The measure '{measure.name}' gives no number.")
        return tuple(
            Column(
                f"{measure.name}{list(at) if at else ''}",
                measure,
                isinstance(measure, Loss) or value.dtype == bool,
            )
            for measure, value in zip(self.measures, measured, strict=True)
            for at in np.ndindex(value.shape)
        )

    def no_truth(self) -> InputError:
        """A comparison with NaN is false, which a loss would take for the absence of an error."""
        return InputError(f"'{self.simulator.name}' gave a truth that holds NaN. Mend it.")


def replicate_keys(key: jax.Array, index: Any) -> jax.Array:
    """The simulator's key and the methods' key, in one replicate."""
    return jax.random.split(jax.random.fold_in(key, index))


def outcome_type(methods: int, columns: int) -> np.dtype[Any]:
    """That of one replicate. The values of a run that failed are NaN."""
    return np.dtype([("failed", "<f8"), ("values", "<f8", (methods, columns))])


def require_in_range(columns: Sequence[Column], values: Floats) -> None:
    """The last axis of `values` runs over the columns."""
    for column, seen in zip(columns, np.moveaxis(values, -1, 0), strict=True):
        if isinstance(column.measure, Loss) and len(stray := seen[(seen < 0) | (seen > 1)]):
            raise column.measure.out_of_range(stray[0])
