"""A gate failed, but the null itself may be at fault, so nobody is convicted.

This is the negative control. The nulls are approximate, most of all in tiny studies. A conviction
needs a known-sound method to pass on the same draws, or to do clearly better. A method that finds
its own groups also needs counts: one population of logs with many zeros cannot be drawn faithfully
unless the counts behind them can be recovered.

Fix: judge the reported rates yourself, give the raw counts, or collect more samples.
"""

import numpy as np

from calibrant.findings.finding import Fault, Finding
from calibrant.findings.inflation import Inflation, percent
from calibrant.nulls.transformed import counts_behind

FAULT = Fault("untrusted-null", "ESCALATE", turn=10)


def unconfirmed(method: str, words: str, rate: float, reference: float) -> Finding:
    return FAULT(
        f"The {words} of {method} measured {percent(rate)}, but a known-sound method measured "
        f"{percent(reference)} on the same draws, so the fault may lie with the null.",
        "Judge the reported rates yourself, or collect more samples.",
    )


def explain(inflation: Inflation) -> Finding | None:
    """Normal draws would pull apart the zeros that real data leaves tied."""
    study = inflation.study
    if study.design.test or study.kind != "continuous":
        return None
    if (share := np.mean(study.y == study.y.min())) < 0.05 or counts_behind(study):
        return None
    return FAULT(
        f"{inflation.statement} But {share:.0%} of the matrix sits at its lowest value, "
        "which draws on this scale do not preserve, so the fault may lie with the null.",
        "Give the raw counts, and transform them inside the method.",
    )
