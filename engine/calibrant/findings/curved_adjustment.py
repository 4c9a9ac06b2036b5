"""A continuous adjustment acts on a curve, and the method does not follow it.

If the groups differ in how age is spread, a straight line or a few bins of age leave part of its
effect in the comparison. The curve was found in the real data. The cause is shown by experiment:
the excess of errors vanishes on draws in which the adjustments do not confound.

Fix: fit the column with a spline or a polynomial.
"""

from calibrant.errors import option, some
from calibrant.findings.finding import Fault, Finding
from calibrant.findings.inflation import Inflation, percent

FAULT = Fault("curved-adjustment", "REVISE", turn=55)


def explain(inflation: Inflation) -> Finding | None:
    design, curved = inflation.study.design, inflation.curved
    if not curved or design.interaction:
        return None
    if not inflation.cured_at(rate := inflation.rate_if(adjust=())):
        return None
    names = some(f"'{name}'" for name in curved)
    quoted = {name: name if name.isidentifier() else f"`{name}`" for name in design.columns}
    terms = [
        f"bs({quoted[each]}, df=4)" if each in curved else quoted[each] for each in design.adjust
    ]
    formula = f"~ {' + '.join([*terms, quoted[design.test]])}"
    return FAULT(
        f"{inflation.statement} It would be {percent(rate)} without the confounding by {names}, "
        "whose effect is not a straight line.",
        f"Fit {names} with a spline. For a built-in method, add {option('formula', formula)}.",
    )
