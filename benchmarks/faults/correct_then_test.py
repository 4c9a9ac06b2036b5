"""Nygaard, Rodland and Hovig (2016): ComBat on two batches that split the groups 1:5 and 5:1."""

import numpy as np

from benchmarks.faults.measure import false_positive_rate
from calibrant.runners.resolve import resolve
from calibrant.simulate.bulk import bulk
from calibrant.study import Design, load

REPLICATES, FEATURES = 50, 2000


def rows(device) -> list[tuple[str, str, float, float, float, str]]:
    """As in the paper: standard normal noise, and such a shift per batch in a tenth of features."""
    table, rng = [], np.random.default_rng(0)
    for samples in (12, 120):
        batch = np.repeat([0, 1, 0, 1], np.array([1, 5, 5, 1]) * samples // 12)
        data, sheet, _ = bulk((samples // 2,) * 2, FEATURES, kind="continuous")
        design = Design("condition", adjust=("batch",), factor=("batch",))
        study = load(data, sheet.assign(batch=batch), design)
        y = rng.standard_normal((REPLICATES, samples, FEATURES), np.float32)
        y[..., : FEATURES // 10] += rng.standard_normal((REPLICATES, 2, FEATURES // 10))[:, batch]
        for name, published in (
            ("combat", "Nygaard 2016; R's ComBat gives about 0.126"),
            ("limma", ""),
            ("ols", ""),
        ):
            rate = false_positive_rate(resolve(name), study, y, device)
            table.append((f"{samples} samples, batches split 1:5 and 5:1", name, *rate, published))
    return table
