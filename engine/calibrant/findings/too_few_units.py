"""The study has too few independent units to measure an error rate.

The error of a comparison comes from how its units differ, however many cells or reads each has.
The referee needs two degrees of freedom left after the adjustments, and three units in each group.
Two will do if there are 200 features, which together show how large the variances are. For
survival, it needs three units with an event.

Fix: collect more units, or report the result as a description without error rates.
"""

import numpy as np

from calibrant.findings.finding import Fault, Finding
from calibrant.study import Study
from calibrant.study.units import units_of

FAULT = Fault("too-few-units", "ESCALATE")

_MANY_FEATURES = 200
_FEWEST_EVENTS = 3


def critique(study: Study, features: int | None = None) -> Finding | None:
    """`features` is how many the question is about, if not all."""
    units, design = units_of(study), study.design
    needed = 2 if (features or study.varying.sum()) >= _MANY_FEATURES else 3
    what = f"unit(s) of '{design.unit}'" if design.unit else "sample(s)"
    fix = "Collect more independent units, or report the result without error rates."
    if design.levels:
        sizes = np.bincount(units.x[units.compared].astype(int), minlength=2)
        if sizes.min() < needed:
            smaller = design.levels[int(sizes.argmin())]
            said = f"The group '{smaller}' has {sizes.min()} {what}; {needed} are needed."
            return FAULT(said, fix)
    if design.event and (events := len(set(units.of_sample[study.events]))) < _FEWEST_EVENTS:
        return FAULT(f"Only {events} {what} had an event; {_FEWEST_EVENTS} are needed.", fix)
    if units.residual_df < 2:
        return FAULT(
            f"After the adjustments, {max(units.residual_df, 0)} degree(s) of freedom are left to "
            "estimate the error from; 2 are needed.",
            fix,
        )
    return None
