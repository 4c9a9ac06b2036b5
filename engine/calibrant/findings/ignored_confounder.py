"""The method leaves out something that the design says must be adjusted for.

When a batch, age or sex is spread unevenly over the groups, its effects pass for effects of the
tested variable. The cause is shown by experiment: the excess of errors vanishes on draws in which
the adjustments do not confound.

Fix: put the column in the model. Correcting the matrix first is not the same.
"""

from calibrant.errors import some
from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.findings.inflation import Inflation, percent

FAULT = Fault("ignored-confounder", "REVISE", turn=60)


def explain(inflation: Inflation) -> Finding | None:
    design = inflation.study.design
    if not design.adjust or design.interaction or inflation.follows_design:
        return None
    rate = inflation.rate_if(adjust=())
    if not inflation.cured_at(rate):
        return None
    names = some(f"'{name}'" for name in design.adjust)
    return FAULT(
        f"{inflation.statement} It would be {percent(rate)} without the confounding by {names}, "
        "so the method does not adjust for that.",
        f"Fit the model {design.formula}.",
        Remedy(method=inflation.sound_method),
    )
