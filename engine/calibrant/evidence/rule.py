"""A pre-registered decision rule: what is estimated, and what counts as support."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Literal, get_args

from calibrant.errors import InputError, some, unknown

Estimand = Literal["effect", "auc", "association", "other"]
Direction = Literal[">=", ">", "<=", "<"]

_PASSES = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
CHANCE = {"effect": 0.0, "auc": 0.5}
"""An estimand's value when the tested variable is unrelated to the matrix, where that is known."""


@dataclass(frozen=True)
class Rule:
    """A decision rule. Meeting it is taken to show that the truth lies past `boundary`.

    Args:
        estimand: "effect" is the mean effect of the tested variable on `features`, as a log2 fold
            change for counts, TPM and raw intensities, and else in the matrix's units. "auc" is a
            classifier's. "association" is any other number whose null is that the tested variable
            is unrelated to the matrix. "other" cannot be planted.
        direction: ">=", ">", "<=" or "<".
        threshold: What the estimate must pass, in that direction.
        boundary: The edge of the null: the true value at which meeting the rule is still an error.
        null_value: If given, the interval must lie wholly past it.
        features: The ids of the features that the estimand is about.

    >>> rule = Rule("effect", ">", threshold=1, boundary=0, null_value=0, features=["FKBP5"])
    >>> rule.met(1.2, 0.4, 2.0), rule.met(1.2, -0.1, 2.5)
    (True, False)
    """

    estimand: Estimand
    direction: Direction
    threshold: float
    boundary: float
    null_value: float | None = None
    features: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.estimand not in get_args(Estimand):
            raise unknown("estimand", str(self.estimand), get_args(Estimand))
        if self.direction not in _PASSES:
            raise unknown("direction", str(self.direction), _PASSES)
        if isinstance(self.features, str):
            raise InputError(f"A rule's features are a list of names: ['{self.features}'].")
        object.__setattr__(self, "features", tuple(map(str, self.features)))
        if twice := sorted({name for name in self.features if self.features.count(name) > 1}):
            raise InputError(f"The rule names {some(twice)} twice. Name each feature once.")
        if self.estimand == "effect" and not self.features:
            raise InputError("A rule about an effect must name its features.")
        for name in ("threshold", "boundary", *["null_value"] * (self.null_value is not None)):
            value = getattr(self, name)
            if not isinstance(value, int | float) or not isfinite(value):
                raise InputError(f"A rule's {name} must be a finite number, not {value!r}.")
            if self.estimand == "auc" and not 0 <= value <= 1:
                raise InputError(f"An AUC is from 0 to 1, so the rule's {name} cannot be {value}.")
            object.__setattr__(self, name, float(value))
        self._refuse_easy_boundary()

    def _refuse_easy_boundary(self) -> None:
        """Any analysis passes at a boundary deep inside the null that the rule claims to reject."""
        if self.null_value is not None and self._behind(self.boundary, self.null_value):
            raise InputError(
                f"The rule's interval must exclude {self.null_value:g}, so its null reaches that "
                f"far, and {self.boundary:g} is inside it. Set the boundary to {self.null_value:g}."
            )
        chance = CHANCE.get(self.estimand)
        if chance is None or not self._behind(self.boundary, chance):
            return
        if self.null_value != self.boundary or not self._behind(self.threshold, chance):
            raise InputError(
                f"With a boundary of {self.boundary:g}, the rule's null leaves out {chance:g}, "
                f"where there is nothing to find. Set the boundary to {chance:g}. Or, to show that "
                f"the {self.estimand} is small, give the boundary as null_value too, and a "
                f"threshold on the same side of {chance:g}."
            )

    def _behind(self, value: float, mark: float) -> bool:
        return self.sign * value < self.sign * mark

    @property
    def sign(self) -> int:
        """1 if large values meet the rule, and -1 if small ones do."""
        return 1 if self.direction in (">=", ">") else -1

    def parts(self, estimate: float, low: float | None, high: float | None) -> tuple[bool, ...]:
        """Whether the threshold is passed and, given a null value, whether the interval is past it.

        A missing number meets nothing.
        """
        passed = bool(_PASSES[self.direction](estimate, self.threshold))
        if self.null_value is None:
            return (passed,)
        near = low if self.sign > 0 else high
        return passed, near is not None and bool(self._behind(self.null_value, near))

    def met(self, estimate: float, low: float | None, high: float | None) -> bool:
        return all(self.parts(estimate, low, high))
