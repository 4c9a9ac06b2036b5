"""The study has too few independent units to measure an error rate.

The error of a comparison comes from how its units differ, however many cells or reads each has.
The referee needs three units in each group, and two degrees of freedom left after the adjustments.

Fix: collect more units, or report the result as a description without error rates.
"""

import numpy as np

from calibrant.findings.finding import Fault, Finding
from calibrant.study import Study
from calibrant.study.units import units_of

FAULT = Fault("too-few-units", "ESCALATE")


def critique(study: Study) -> Finding | None:
    units, design = units_of(study), study.design
    what = f"unit(s) of '{design.unit}'" if design.unit else "sample(s)"
    fix = "Collect more independent units, or report the result without error rates."
    if design.levels:
        sizes = np.bincount(units.x[units.compared].astype(int), minlength=2)
        if sizes.min() < 3:
            smaller = design.levels[int(sizes.argmin())]
            return FAULT(f"The group '{smaller}' has {sizes.min()} {what}; 3 are needed.", fix)
    if units.residual_df < 2:
        return FAULT(
            f"After the adjustments, {max(units.residual_df, 0)} degree(s) of freedom are left to "
            "estimate the error from; 2 are needed.",
            fix,
        )
    return None
