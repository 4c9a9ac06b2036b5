"""The method reports a cell type whose share is unchanged, because other types changed.

Centred log-ratios, a ratio to one reference type, and TMM on counts of cells all compare a type
with other types. When those trade cells, the ratio moves though the type's own share does not. That
is another question than the one that is judged, so the method is neither certified nor convicted.
The cause is shown by experiment: the excess of errors vanishes on draws in which no type changes,
and the unchanged types are drawn alike in both.

Fix: to ask about shares, test each type against all the cells of its sample. If ratios are the
question, report them as such, with their reference.
"""

from calibrant.core.gate import TOLERANCE
from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.findings.inflation import Inflation, percent

FAULT = Fault("log-ratio", "ESCALATE", turn=45)


def explain(inflation: Inflation) -> Finding | None:
    if not inflation.study.design.abundance or not inflation.rate_without_effects:
        return None
    rate = inflation.rate_without_effects()
    if rate > TOLERANCE * inflation.nominal or not inflation.cured_at(rate):
        return None
    return FAULT(
        f"{inflation.method} answers another question than whether a share changed. When no type "
        f"changes, its {inflation.words} is {percent(rate)}. When some types trade cells, it is "
        f"{percent(inflation.rate)}: it reports others whose shares stayed, as a test of "
        "log-ratios does.",
        f"To test shares, try --method {inflation.sound_method}. If ratios between types are the "
        "question, report them as such.",
        Remedy(method=inflation.sound_method),
    )
