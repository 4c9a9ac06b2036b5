"""Count models on a large cohort with outliers: pickrell by sex, relabelled."""

from typing import Any

from benchmarks.faults.measure import rates
from benchmarks.studies import public

PUBLISHED = "Li 2022: DESeq2 and edgeR at times above 0.20; Wilcoxon holds"


def rows(device: Any) -> list[tuple[str, str, float, float, float, str]]:
    methods = ["deseq2", "edger", "voom", "wilcoxon"]
    measured = rates(public("pickrell"), methods, "fdr", device, 256, "matched")
    return [("pickrell, 40 v 29; FDR", *row, PUBLISHED) for row in measured]
