"""The method reports the best of several tests as if it were the only one.

Trying several outcomes, covariates, subsets or stopping points gives chance several tries. The
cause is shown by the shape of the null p-values. The best of k tests exceeds p with a chance near
(1 - p)^k, so the excess near 0 and the shortage near 1 imply a similar k. One test with too small
a variance, or with a bias, keeps far more p-values near 1; p-values that were scaled down stop
short of it.

Fix: plan one test, or correct for the whole search by max-T.
"""

import numpy as np
from numpy.typing import NDArray

from calibrant.claims.outcome import THRESHOLDS
from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.findings.inflation import Inflation, percent

FAULT = Fault("forking-paths", "REVISE", turn=70)

_MEASURABLE = 0.01
"""The least share of p-values, on either side of a threshold, that is used to count tries."""


def tries(distribution: NDArray[np.float64]) -> tuple[float, float] | None:
    """How many independent tests the smallest and the largest p-values imply, if the two agree."""
    cuts, above = THRESHOLDS[:-1], 1 - distribution[:-1]
    seen = (above >= _MEASURABLE) & (above <= 1 - _MEASURABLE)
    if seen.sum() < 3:
        return None
    first, *_, last = np.log(above[seen]) / np.log1p(-cuts[seen])
    # By Sidak's inequality, dependent tests leave at least as many large p-values as independent
    # ones. The margins are for sampling error, and for `first` being short of the true number.
    tapers = np.all(above >= (1 - cuts) ** (1.5 * first) / 2 - _MEASURABLE / 2)
    # Many dependent tests count for fewer among the large p-values, but far less so than one test
    # with a wrong variance or a bias.
    agree = first > 1.25 and last > max(first**0.4, first / 10)
    return (float(first), float(last)) if tapers and agree else None


def explain(inflation: Inflation) -> Finding | None:
    if (found := tries(inflation.distribution)) is None:
        return None
    upper = 1 - float(np.interp(0.5, THRESHOLDS, inflation.distribution))
    return FAULT(
        f"{inflation.statement} Its null p-values are those of the best of several tests: the "
        f"smallest imply {found[0]:.1f} independent tries and the largest {found[1]:.1f}, and only "
        f"{percent(max(upper, 0))} lie above 0.5.",
        "Choose the outcome, the covariates, the samples and their number before looking, and run "
        "one test. Or correct for the whole search by max-T, as max-t-paths does.",
        Remedy(method=inflation.sound_method),
    )
