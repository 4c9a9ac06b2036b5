"""The budget ended before the evidence decided.

Not finding a fault is not a pass. An error rate near the bound takes very many replicates to place.

Fix: continue with --resume and the --max-replicates that the finding suggests, which is twice what
the evidence so far points to. Or use a method with more margin.
"""

from math import ceil, floor, isnan, log10

from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.findings.inflation import percent

FAULT = Fault("undecided", "ESCALATE")

_LARGEST_BUDGET = 1_000_000


def _with_budget(message: str, runs: int, needed: float) -> Finding:
    """`needed` is how many replicates a decision takes if the evidence grows as it has."""
    if 2 * needed > _LARGEST_BUDGET:
        # Too few replicates show no trend, and many that show none mean a rate at the bound.
        outlook, budget = "The evidence shows no trend yet. To go on,", max(10 * runs, 1000)
    else:
        step = 10 ** floor(log10(wanted := 2 * max(needed, runs)))
        outlook, budget = "A larger budget should decide:", int(step * ceil(wanted / step))
    return FAULT(
        message,
        f"{outlook} add --max-replicates {budget}. If the run was saved, keep --out and add "
        "--resume. Or use a method with more margin.",
        Remedy(max_replicates=budget),
    )


def unconfirmed(method: str, words: str, rate: float, runs: int, needed: float) -> Finding:
    return _with_budget(
        f"The {words} of {method} measured {percent(rate)}, which fails. But a conviction needs a "
        f"known-sound method to pass on the same draws, and {runs:,} replicates were too few.",
        runs,
        needed,
    )


def explain(
    words: str, rate: float, limits: tuple[float, float], bound: float, runs: int, needed: float
) -> Finding:
    if isnan(rate):
        return FAULT(
            f"The {words} could not be measured: the method tested no feature that bears on it.",
            "Return a p-value for every feature that the method looks at.",
        )
    return _with_budget(
        f"After {runs:,} replicates the {words} is about {percent(rate)}, and could be anywhere "
        f"from {percent(limits[0])} to {percent(limits[1])}. A certificate needs it below "
        f"{percent(bound)}.",
        runs,
        needed,
    )
