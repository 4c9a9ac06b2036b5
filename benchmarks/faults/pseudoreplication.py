"""Per-cell tests on pig_airway_sc, with the genotypes of the seven pigs shuffled."""

from typing import Any

import pandas as pd

from benchmarks.faults.measure import rates
from benchmarks.studies import SHARED
from calibrant.study import Design, load

PUBLISHED = "Zimmerman 2021: 0.56 to 0.88 per cell, worse with more cells"


def rows(device: Any) -> list[tuple[str, str, float, float, float, str]]:
    folder, found = SHARED / "pig_airway_sc", []
    cells = pd.read_csv(folder / "cells.csv", index_col=0)
    for sheet in (cells.groupby("orig.ident").head(50), cells):
        study = load(folder / "counts.h5ad", sheet, Design("Genotype", unit="orig.ident"))
        setting = f"pig_airway_sc, {len(sheet):,} cells; false positive rate"
        measured = rates(study, ["t", "wilcoxon", "pseudobulk"], "pvalue", device, 64)
        found += [(setting, *row, PUBLISHED) for row in measured]
    return found
