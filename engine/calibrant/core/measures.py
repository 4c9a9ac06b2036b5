"""What a user measures of each run: a function of the method's result and the truth."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from calibrant.core.gate import TOLERANCE
from calibrant.errors import InputError


@dataclass(frozen=True)
class Measure:
    """A quantity whose mean is to be estimated, such as a bias, a width or a power.

    Args:
        name: What tables call it.
        function: `function(result, truth)` gives a number, or an array such as a curve. It may
            take any of the study's parameters by name too.

    >>> bias = Measure("bias", lambda result, truth: result - truth)
    """

    name: str
    function: Callable[..., Any]

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name or not callable(self.function):
            kind = type(self).__name__
            raise InputError(f"A {kind} takes a name, and then a function of (result, truth).")

    def __call__(self, result: Any, truth: Any) -> Any:
        return self.function(result, truth)


@dataclass(frozen=True, init=False)
class Loss(Measure):
    """A measure from 0 to 1 whose mean is an error rate. Only a loss can be certified.

    Args:
        name: What tables and verdicts call it.
        function: `function(result, truth)` gives a number from 0 to 1, or a boolean.
        nominal: The rate that the method claims.
        bound: The rate that a certificate shows it to be below. By default 1.5 times `nominal`.

    >>> Loss("rejects", lambda result, truth: result <= 0.05, nominal=0.1, bound=0.12).bound
    0.12
    """

    nominal: float
    bound: float

    def __init__(
        self, name: str, function: Callable[..., Any], nominal: float, bound: float | None = None
    ) -> None:
        super().__init__(name, function)
        if not isinstance(nominal, Real) or not 0 <= nominal < 1:
            raise InputError(f"The nominal rate of '{name}' must be in [0, 1), not {nominal!r}.")
        bound = TOLERANCE * nominal if bound is None else bound
        if not isinstance(bound, Real) or not nominal < bound < 1:
            raise InputError(
                f"The bound of '{name}' must be above its nominal rate, {nominal:g}, and below 1, "
                f"not {bound!r}. Give it a bound in that range."
            )
        object.__setattr__(self, "nominal", float(nominal))
        object.__setattr__(self, "bound", float(bound))

    def out_of_range(self, value: float) -> InputError:
        return InputError(
            f"The loss '{self.name}' gave {value:g}, and a loss must be from 0 to 1. Rescale it, "
            "and see that it has a value for every result, an empty one too."
        )
