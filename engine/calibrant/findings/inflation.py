"""A measured excess of errors, with the means to find its cause by experiment."""

from collections.abc import Callable
from dataclasses import dataclass

from calibrant.study import Design, Study


def percent(rate: float) -> str:
    return f"{100 * rate:.3g}%"


@dataclass(frozen=True)
class Inflation:
    study: Study
    method: str
    words: str
    """The name of the error rate."""
    null: str
    nominal: float
    rate: float
    low: float
    per_test: dict[str, float]
    """The false positive rate in each null, as a multiple of the nominal one."""
    noise_ratio: float
    """The typical variance in the alternative group over that in the reference group."""
    follows_design: bool
    """Whether the method is known to fit the declared adjustments."""
    rate_under: Callable[[Design], float]
    """The same rate, of the same method, if the data had arisen by another design."""

    @property
    def statement(self) -> str:
        return (
            f"The {self.words} of {self.method} is about {percent(self.rate)} (at least "
            f"{percent(self.low)}), not the {percent(self.nominal)} that it claims."
        )

    @property
    def sound_method(self) -> str:
        return "voom" if self.study.kind == "counts" else "limma"

    def cured_at(self, rate: float) -> bool:
        """Whether most of the excess is gone."""
        return rate - self.nominal < (self.rate - self.nominal) / 3
