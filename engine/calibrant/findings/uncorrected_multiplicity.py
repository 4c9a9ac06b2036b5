"""The p-values are sound, but the list does not allow for how many were tested.

Of 20,000 null features, 1,000 have p below 0.05.

Fix: adjust over all tested features, by Benjamini-Hochberg for an FDR or by Holm for an FWER.
"""

from calibrant.claims.claim import TOLERANCE
from calibrant.evidence.multiplicity import Correction
from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.findings.inflation import Inflation

FAULT = Fault("uncorrected-multiplicity", "REVISE")


def explain(
    inflation: Inflation, listed: int, corrected: int, correction: Correction
) -> Finding | None:
    """`listed` is the length of the real list, and `corrected` its length after `correction`."""
    if max(inflation.per_test.values()) > TOLERANCE or listed <= 1.1 * corrected:
        return None
    name = "Holm" if correction == "holm" else "Benjamini-Hochberg"
    return FAULT(
        f"{inflation.statement} Its p-values look sound, but it lists {listed:,} features where "
        f"{name}'s correction would keep {corrected:,}.",
        f"Adjust the p-values by {name} over all tested features, and list by the adjusted ones.",
        Remedy(correction=correction),
    )
