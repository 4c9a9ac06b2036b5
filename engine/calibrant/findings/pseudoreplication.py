"""The method treats samples from one unit as independent.

Cells of one donor resemble each other, so a per-cell test takes differences between donors for an
effect, and more cells make it worse. The cause is shown by experiment: the excess of errors
vanishes when samples, rather than whole units, are independent.

Fix: add up or average each unit's samples, and test the units.
"""

from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.findings.inflation import Inflation, percent
from calibrant.study.units import units_of

FAULT = Fault("pseudoreplication", "REVISE", turn=40)


def explain(inflation: Inflation) -> Finding | None:
    design = inflation.study.design
    if not units_of(inflation.study).pooled:
        return None
    rate = inflation.rate_if(unit=None)
    if not inflation.cured_at(rate):
        return None
    return FAULT(
        f"{inflation.statement} It would be {percent(rate)} if every sample were independent, so "
        f"the method overlooks that samples share a '{design.unit}'.",
        f"Add up the samples of each '{design.unit}' (a pseudobulk), and test those."
        if inflation.claim != "auc"
        else f"Keep all samples of a '{design.unit}' in one fold.",
        Remedy(method=inflation.sound_method),
    )
