"""The budget ended before the evidence decided.

Not finding a fault is not a pass. An error rate near the bound takes very many replicates to place.

Fix: continue with --resume and a larger --max-replicates, or use a method with more margin.
"""

from math import isnan

from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.findings.inflation import percent

FAULT = Fault("undecided", "ESCALATE")


def explain(
    words: str, rate: float, limits: tuple[float, float], bound: float, runs: int
) -> Finding:
    if isnan(rate):
        return FAULT(
            f"The {words} could not be measured: the method tested no feature that bears on it.",
            "Return a p-value for every feature that the method looks at.",
        )
    return FAULT(
        f"After {runs:,} replicates the {words} is about {percent(rate)}, and could be anywhere "
        f"from {percent(limits[0])} to {percent(limits[1])}. A certificate needs it below "
        f"{percent(bound)}.",
        f"Continue with the same --out and --resume --max-replicates {4 * runs}, or use a method "
        "with more margin.",
        Remedy(max_replicates=4 * runs),
    )
