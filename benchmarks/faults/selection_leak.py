"""Cross-validated AUC on golub, with the labels shuffled."""

from typing import Any

from benchmarks.faults.measure import rates
from benchmarks.studies import public

PUBLISHED = "Ambroise and McLachlan 2002: error near zero if genes are selected first"


def rows(device: Any) -> list[tuple[str, str, float, float, float, str]]:
    methods = ["classify-leaky", "classify-leaky(features=1)", "classify"]
    measured = rates(public("golub"), methods, "auc", device, 256)
    return [("golub; AUC on unrelated labels", *row, PUBLISHED) for row in measured]
