"""The p-values are sound, but the list does not allow for how many were tested.

Of 20,000 null features, 1,000 have p below 0.05. Features that a filter on the labels drops were
tested too, and belong to the family.

Fix: adjust over all tested features, by Benjamini-Hochberg for an FDR or by Holm for an FWER.
"""

import numpy as np

from calibrant.claims import CLAIMS
from calibrant.claims.claim import TOLERANCE
from calibrant.evidence.multiplicity import adjust
from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.findings.inflation import Inflation

FAULT = Fault("uncorrected-multiplicity", "REVISE", turn=30)


def _filters_by_labels(inflation: Inflation) -> bool:
    """Whether it leaves out many features, and other ones when the effects move."""
    real = inflation.real["pvalue"].notna().to_numpy()[inflation.study.varying]
    if real.mean() > 0.8:
        return False
    drawn = ~np.isnan(inflation.rerun(lambda draws: draws)[1].log_p[0])
    return bool(np.sum(real & drawn) < 0.6 * np.sum(real | drawn))


def explain(inflation: Inflation) -> Finding | None:
    correction, listed = CLAIMS[inflation.claim].correction, inflation.listed
    if correction != "none" and _filters_by_labels(inflation):
        return FAULT(
            f"{inflation.statement} It reports only the features that pass a filter on the "
            "labels, such as a fold change, and does not allow for the others.",
            "Return a p-value for every feature that the filter looks at, adjust over all of them, "
            "and apply the filter afterwards, in the column `called`.",
        )
    if correction == "none" or max(inflation.per_test.values()) > TOLERANCE:
        return None
    corrected = (adjust(inflation.real["pvalue"].to_numpy(), correction) <= inflation.level).sum()
    if listed <= 1.1 * corrected:
        return None
    name = "Holm" if correction == "holm" else "Benjamini-Hochberg"
    return FAULT(
        f"{inflation.statement} Its p-values look sound, but it lists {listed:,} features where "
        f"{name}'s correction would keep {corrected:,}.",
        f"Adjust the p-values by {name} over all tested features, and list by the adjusted ones.",
        Remedy(correction=correction),
    )
