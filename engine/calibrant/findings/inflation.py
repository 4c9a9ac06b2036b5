"""A measured excess of errors, with the means to find its cause by experiment."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.methods import built_in
from calibrant.methods.batched import Test
from calibrant.methods.protocol import Draws, Method, Result
from calibrant.methods.strata import PerStratum
from calibrant.study import Study


def percent(rate: float) -> str:
    return f"{100 * rate:.3g}%"


def sound_method(study: Study, claim: str) -> str:
    """The built-in that suits this study and claim best."""
    if claim == "auc":
        return "classify"
    if study.kind == "genotypes":
        return "lmm"
    if not study.design.test:
        return "count-split"
    if study.design.event:
        return "cox"
    if study.sets:
        return "camera" if study.design.competitive else "rotation"
    if study.design.abundance:
        return "propeller"
    if study.design.unit:
        return "pseudobulk"
    return "voom" if study.kind == "counts" else "limma"


def reference_for(study: Study) -> str:
    """The built-in that allows for most."""
    return "reference-competitive" if study.design.competitive else "reference"


@dataclass(frozen=True)
class Inflation:
    study: Study
    method: str
    claim: str
    level: float
    real: pd.DataFrame
    """The method's result on the real data."""
    listed: int
    """How many discoveries that holds."""
    words: str
    """The name of the error rate."""
    null: str
    nominal: float
    rate: float
    low: float
    per_test: dict[str, float]
    """The false positive rate in each null, as a multiple of the nominal one."""
    distribution: NDArray[np.float64]
    """The share of null p-values at or below each of `THRESHOLDS`, where the gate failed."""
    noise_ratio: tuple[float, ...]
    """The typical variance in each level but the reference, over that in the reference."""
    by_unit: bool
    """Whether the method is known to add up each unit's samples."""
    follows_design: bool
    """Whether the method is known to fit the declared adjustments."""
    rate_under: Callable[..., float]
    """The same rate, of the same method, if the data had arisen by another design.

    It takes that study, and perhaps the fewest replicates to go by.
    """
    rerun: Callable[[Callable[[Draws], Draws]], tuple[Draws, Result, Result]]
    """A batch of the draws that convicted it, and its results on them before and after a change."""
    curved: tuple[str, ...] = ()
    """The continuous adjustments that act on a curve."""
    part: str = ""
    """The contrast or stratum that the rate is of, if it is of one."""
    rate_without_effects: Callable[[], float] | None = None
    """The same rate in the same null, if the effects that were planted are not."""

    @property
    def statement(self) -> str:
        kind = "competitive" if self.study.design.competitive else "self-contained"
        of_sets = f" as a {kind} test" if self.study.sets else ""
        return (
            f"The {self.words} of {self.method} is about {percent(self.rate)} (at least "
            f"{percent(self.low)}), not the {percent(self.nominal)} that it claims{of_sets}."
        )

    @property
    def sound_method(self) -> str:
        """A built-in to try instead: the usual one, unless that is the method that failed."""
        usual = sound_method(self.study, self.claim)
        general = bool(self.study.design.test) and self.claim != "auc"
        repeated = self.method.partition("(")[0] == usual and self.study.kind != "genotypes"
        return reference_for(self.study) if general and repeated else usual

    def beside(self, *tests: Test) -> NDArray[np.float64]:
        """Log p on draws that convicted it: a row for the method, and then one for each test.

        A test gets its values as the reference does. Features that any leaves out are dropped.
        """
        study, (draws, own, _) = self.study, self.rerun(lambda same: same)
        rows = [own.log_p]
        for test in tests:
            one = replace(built_in()["reference"], test=test)
            method: Method = PerStratum([one] * len(study.strata)) if study.strata else one
            with method.prepare(study, self.level) as run:
                rows.append(run(draws).result.log_p)
        table = np.array(rows, np.float64).reshape(len(rows), -1)
        return table[:, ~np.isnan(table).any(axis=0)]

    def rate_if(self, **design: Any) -> float:
        """The rate if these parts of the design were different."""
        return self.rate_under(replace(self.study, design=replace(self.study.design, **design)))

    def cured_at(self, rate: float) -> bool:
        """Whether most of the excess is gone."""
        return rate - self.nominal < (self.rate - self.nominal) / 3
