"""The features are correlated within a population, and the method takes that for clusters.

Splitting the counts or the features gives independent halves only if the features are independent
within each cluster. Along a gradient, such as the cell cycle or activation, both halves follow the
gradient, so a cut through one population gives a long list. Before it certifies a method that finds
its own groups, the referee sets aside the clusters that are clearly apart, and runs the method on
one population with the correlation that is left. The two sides of a cut through a gradient do
differ, so the list may be right though it shows no clusters. That is why this never convicts.

Fix: to claim that there are clusters, use a method whose null allows for correlation, or one that
tests for a gap between the groups. If you claim only that the groups differ, as the two ends of a
gradient do, add --dismiss correlated-features; the certificate records that.
"""

from calibrant.errors import option
from calibrant.findings.finding import Fault, Finding
from calibrant.findings.inflation import percent

FAULT = Fault("correlated-features", "ESCALATE")


def explain(method: str, words: str, rate: float) -> Finding:
    return FAULT(
        f"The {words} of {method} holds where features are independent, but this study's are "
        "correlated, as along a gradient. In one population with that correlation and no clusters "
        f"it is about {percent(rate)}, and does not pass. So its list is no evidence of clusters.",
        "To claim that there are clusters, use a method whose null allows for correlated features. "
        "If you claim only that the groups differ, as the two ends of a gradient do, add "
        f"{option('dismiss', FAULT.code)}.",
    )
