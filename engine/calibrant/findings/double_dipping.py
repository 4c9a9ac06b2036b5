"""The groups were found in the same data that is used to test them.

Clustering picks the split along which the data differs most, so a test between the clusters finds
differences even in one uniform population. A tested column that is named like a clustering
escalates, because the clustering happened before the referee could re-run it.

Fix: define the groups from other data. If they were, dismiss the finding with --ignore COLUMN.
"""

from calibrant.findings.finding import Fault, Finding
from calibrant.study import Study
from calibrant.study.sheet import named_like

FAULT = Fault("double-dipping", "ESCALATE")


def critique(study: Study) -> Finding | None:
    test = study.design.test
    if test in study.design.ignore or not named_like(test, "leiden|louvain|kmeans|cluster|snn"):
        return None
    return FAULT(
        f"'{test}' looks like a clustering. If it was made from this matrix, any test between its "
        "groups finds differences whether or not they exist.",
        f"Define the groups from other data. If they were, add --ignore {test}.",
    )
