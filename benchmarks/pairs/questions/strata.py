"""An effect within each cell type, with one table for all of them."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from ..pair import Pair

TYPES, GENES, DONORS, CELLS = ("B", "NK", "T"), 200, 12, 75
BY_TYPE = {"test": "group", "unit": "donor", "by": "celltype"}


def study(rng, mix=0.0, effect=1.2):
    """Donors differ, partly alike in all their cell types. `mix` tilts the cases towards T."""
    case = np.arange(DONORS) >= DONORS // 2
    odds = np.exp(rng.normal(0, 0.1, (DONORS, 3)) + mix * case[:, None] * [-1, 0, 1])
    kind = np.concatenate([rng.choice(3, CELLS, p=each / each.sum()) for each in odds])
    donor = np.repeat(np.arange(DONORS), CELLS)
    markers = rng.normal(0, 1, (3, GENES)) * (rng.random(GENES) < 0.4)
    changed = np.broadcast_to(rng.random(GENES) < 0.15, (3, GENES))
    effects = changed * effect * rng.choice([-1, 1], GENES) * rng.uniform(0.7, 1.3, (3, GENES))
    own = rng.normal(0, 0.15, (DONORS, 1, GENES)) + rng.normal(0, 0.15, (DONORS, 3, GENES))
    logs = rng.normal(0.3, 0.6, GENES) + markers[kind] + own[donor, kind]
    logs += case[donor, None] * effects[kind] + rng.normal(0, 0.2, (len(donor), 1))
    genes, cells = [f"g{at}" for at in range(GENES)], [f"c{at}" for at in range(len(donor))]
    counts = pd.DataFrame(
        rng.poisson(np.exp(logs) * rng.gamma(4, 0.25, logs.shape)).T, genes, cells
    )
    columns = {
        "donor": [f"d{at}" for at in donor],
        "group": np.where(case[donor], "case", "control"),
        "celltype": np.array(TYPES)[kind],
    }
    truth = pd.Series(changed.ravel(), pd.MultiIndex.from_product([TYPES, genes]))
    return counts, pd.DataFrame(columns, cells), truth


def _t_test(counts, case):
    """On logs, after each row is scaled by its median ratio."""
    ratios = (counts + 0.5) / (counts.mean(axis=0) + 0.5)
    sizes = np.median(ratios, axis=1) if counts.mean() > 10 else counts.mean(axis=1)
    logs = np.log(counts / sizes[:, None] * sizes.mean() + 1)
    return stats.ttest_ind(logs[case], logs[~case]).pvalue


def of_donors(counts, samples):
    member = pd.get_dummies(samples["donor"].astype(str)).to_numpy(float).T
    return _t_test(member @ counts, member @ (samples["group"] == "case").to_numpy() > 0)


def of_cells(counts, samples):
    return _t_test(counts, (samples["group"] == "case").to_numpy())


def per_type(data, samples, test=of_donors, pooled=False, together=False):
    counts, tables = data.to_numpy(float).T, {}
    for name in samples["celltype"].unique():
        rows = (samples["celltype"] == name).to_numpy() | pooled
        p = np.nan_to_num(test(counts[rows], samples[rows]), nan=1)
        tables[name] = pd.DataFrame(
            {"pvalue": p, "padj": stats.false_discovery_control(p)}, data.index
        )
    table = pd.concat(tables, names=["celltype", "gene"])
    return table.assign(padj=stats.false_discovery_control(table["pvalue"])) if together else table


_shifted = partial(study, mix=0.6)
PAIRS = [
    Pair("Cell types; pseudobulk per type", _shifted, per_type, BY_TYPE, "pseudobulk"),
    Pair(
        "Cell types; adjusted over all types", _shifted, partial(per_type, together=True), BY_TYPE
    ),
    # With larger effects, scaling cells by their totals would be a second fault.
    Pair(
        "Cell types; per-cell tests",
        partial(study, effect=0.4),
        partial(per_type, test=of_cells),
        BY_TYPE,
        "t",
    ),
    Pair(
        "Cell types; a change in mix, pooled",
        _shifted,
        partial(per_type, pooled=True),
        BY_TYPE,
        "pseudobulk-pooled",
    ),
]
