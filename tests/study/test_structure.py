import numpy as np
import pytest

from calibrant.study import Design, load
from calibrant.study.structure import suspects
from tests.support import needs_shared, public, small

QUALITY = [
    *("n_genes", "n_genes_by_counts", "log1p_n_genes_by_counts", "total_counts", "total_counts_mt"),
    *("pct_counts_mt", "pct_counts_in_top_50_genes", "doublet_score", "nCount_RNA", "percent.mt"),
]


def test_quality_metrics_are_skipped_and_other_confounders_are_not():
    driver = np.linspace(0, 6, 12) ** 2 % 7
    data, samples = small(confounder=driver)
    samples = samples[["condition"]].assign(
        **dict.fromkeys([*QUALITY, "PC1", "percent_tumor"], driver)
    )
    found = suspects(load(data, samples, Design("condition")))
    assert {each.name for each in found} == {"PC1", "percent_tumor"}


@needs_shared
@pytest.mark.parametrize(("name", "column"), [("pasilla", "type"), ("airway", "celltype")])
def test_real_sheets_are_suspect_only_until_their_blocks_are_declared(name, column):
    study = public(name)
    assert not suspects(study)
    assert [each.name for each in suspects(public(name, Design(study.design.test)))] == [column]
