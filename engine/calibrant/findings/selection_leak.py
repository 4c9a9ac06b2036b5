"""A classifier's AUC is well above one half although the labels mean nothing.

Something saw the held-out labels: most often, features were selected on all samples before the
folds. Among thousands, some separate any two groups by chance, and even one is enough.

Fix: do everything that uses the labels inside each fold, and keep each unit within one fold.
"""

from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.findings.inflation import Inflation

FAULT = Fault("selection-leak", "REVISE", turn=80)


def explain(inflation: Inflation) -> Finding | None:
    if inflation.claim != "auc":
        return None
    return FAULT(
        f"{inflation.statement} The held-out labels reach the classifier.",
        "Select features and tune inside each fold, on its training samples only.",
        Remedy(method="classify"),
    )
