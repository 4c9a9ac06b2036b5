"""An unrecorded factor leans on the tested variable, and carries the method's list.

A batch that nobody wrote down, or the quality or the mix of cells in a sample, moves many features
at once. It shows in how the samples of one group differ. If it also differs between the groups by
more than chance, its effects pass for tested ones, and no draw can show that. This is raised only
if more of the method's list than it claims to get wrong is lost once the factor is fitted, or if
the factor spreads its p-values beyond the bound. So a method that allows for it passes. The factor
may be the biology itself, so this never convicts. It
is not raised for survival, where any prognostic signature is such a factor and its features do
predict the hazard.

Fix: look at the plot in the report, and find out what the factor is. To adjust for it, add the
scores in hidden-factor.tsv to the sheet and declare them with --adjust, or use a method that
estimates such factors (SVA, RUV). If it is part of the effect, add --dismiss hidden-factor; the
certificate records that.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.errors import option
from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.study import Study
from calibrant.study.factors import Factor, carried, exposure, leaning_factor
from calibrant.study.residuals import UnitModel, unit_model

FAULT = Fault("hidden-factor", "ESCALATE")
FILE, COLUMN = "hidden-factor.tsv", "hidden_factor"

_BY_CHANCE = 0.035
_FEW_EFFECTS = 1.5
"""Under this misfit, most features have no effect of their own."""
_WIDER = 0.15
"""With this much more variance, null statistics pass 5% nearly 1.5 times as often."""
_FEWEST = 3
"""How many of the listed features the factor must carry."""


@dataclass(frozen=True)
class Scores:
    """The factor in each sample, with mean 0 and variance 1 over the units."""

    samples: tuple[str, ...]
    tested: tuple[str | float, ...]
    """Each sample's group, or its value of a continuous variable."""
    scores: tuple[float, ...]

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame({COLUMN: self.scores}, pd.Index(self.samples, name="sample"))


def _tolerated(factor: Factor, df: int, level: float, corrected: bool) -> float:
    """The share of a list that the factor may carry."""
    if factor.p <= _BY_CHANCE:
        # Where most features have effects of their own, these resemble any strong factor somewhat,
        # since both follow the same pathways. Then only a large loss tells of a confounder.
        return max(level, 0.05 if factor.misfit < _FEW_EFFECTS else 0.4)
    # A small study cannot show a lean clearly, but there chance seldom spoils a corrected list.
    suggestive = corrected and factor.misfit < _FEW_EFFECTS and factor.p <= min(0.12, 2.5 / df)
    return max(2 * level, 0.2) if suggestive else np.inf


def _widens(model: UnitModel, factor: Factor, p: NDArray[np.float64]) -> bool:
    """A weak factor carries no feature on its own, but pushes many over the line."""
    clear = factor.p <= _BY_CHANCE and factor.misfit < _FEW_EFFECTS
    return clear and factor.excess >= _WIDER and exposure(model, factor, p) > 0.6


def critique(
    study: Study,
    method: str,
    listed: NDArray[np.bool_],
    level: float,
    corrected: bool,
    tries: int = 1,
    p: NDArray[np.float64] | None = None,
    listed_in: Study | None = None,
) -> tuple[Finding, Scores] | None:
    """`listed` marks the method's discoveries among the varying features, and `corrected` says
    whether they allow for multiplicity. `tries` is how many comparisons are searched, and `p`
    holds the method's p-values if they are of this comparison alone. For sets, the discoveries are
    features of `listed_in`."""
    design, count = study.design, int(listed.sum())
    if FAULT.code in design.dismiss or design.event or count < _FEWEST:
        return None
    model = unit_model(study)
    if (factor := leaning_factor(model)) is None:
        return None
    factor = factor._replace(p=min(tries * factor.p, 1))
    share = carried(unit_model(listed_in or study), factor, np.flatnonzero(listed))
    harm = f"Once it is fitted, {share:.0%} of the {count:,} discoveries of {method} are lost."
    if share < _tolerated(factor, model.df, level, corrected) or share * count < _FEWEST:
        if p is None or not _widens(model, factor, p):
            return None
        harm = (
            f"It adds about {factor.excess:.0%} to the variance of the null statistics of {method}."
        )
    finding = FAULT(
        f"A factor that the design does not hold correlates by {factor.correlation:.2f} with "
        f"'{design.test}' (p = {max(factor.p, 1e-300):.1g}). {harm}",
        f"Find out what it is from the report's plot. To adjust for it, add the scores in {FILE} "
        f"(in Python, verdict.factor.table) to the sheet, and add {option('adjust', COLUMN)}. If "
        f"it is part of the effect of '{design.test}', add {option('dismiss', FAULT.code)}.",
        Remedy(adjust=COLUMN),
    )
    scores = factor.scores[model.units.of_sample].round(6)
    tested = study.sheet[design.test].tolist()
    return finding, Scores(tuple(study.sheet.index), tuple(tested), tuple(scores.tolist()))
