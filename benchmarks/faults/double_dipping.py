"""Clustering and testing in one population, drawn from the T cells of pbmc3k."""

from typing import Any

from benchmarks.faults.measure import rates
from benchmarks.studies import t_cells

PUBLISHED = "Gao, Bien and Witten; Neufeld 2024 (no single figure)"


def rows(device: Any) -> list[tuple[str, str, float, float, float, str]]:
    study, methods = t_cells(), ["cluster-test", "count-split"]
    return [
        (f"pbmc3k T cells; {words}", *row, PUBLISHED)
        for claim, words in (("pvalue", "false positive rate"), ("fdr", "FDR"))
        for row in rates(study, methods, claim, device, 128)
    ]
