"""The public data sets that the benchmarks and tests read from ../shared/data."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.pairs.questions.sets import gmt
from calibrant.study import Design, Study, load

SHARED = Path(__file__).parents[2] / "shared" / "data"
STUDIES = {
    "pasilla": ("pasilla_gene_counts.tsv", "samples.csv", Design("condition", adjust=("type",))),
    "airway": (
        "airway_rawcounts.csv.gz",
        "airway_metadata.csv",
        Design("dex", adjust=("celltype",)),
    ),
    "pickrell": ("counts.csv.gz", "samples.csv", Design("gender")),
    "yeast48": ("counts.tsv.gz", "samples.csv", Design("condition")),
    "bladderbatch": ("expression.csv.gz", "samples.csv", Design("cancer", ("Normal", "Cancer"))),
    "golub": ("expression.csv.gz", "samples.csv", Design("ALL.AML")),
}


def files(name: str) -> tuple[Path, Path]:
    data, sheet, _ = STUDIES[name]
    return SHARED / name / data, SHARED / name / sheet


def public(name: str, design: Design | None = None, **options: Any) -> Study:
    return load(*files(name), design or STUDIES[name][2], **options)


def yeast_3v3() -> Study:
    """The first three replicates of each strain."""
    data, sheet = files("yeast48")
    first = pd.read_csv(sheet, index_col=0).groupby("condition").head(3)
    return load(data, first, Design("condition"))


def with_modules(name: str, size: int, count: int = 300) -> Study:
    """The first samples of each group, and sets of genes that are co-expressed in all the others.

    Each set is a gene and its 10 to 100 nearest, so sets overlap.
    """
    whole, rng = public(name), np.random.default_rng(0)
    groups = whole.sheet[whole.design.test]
    first = groups.groupby(groups, observed=True).head(size)
    others = whole.data.drop(columns=first.index)
    logs = np.log(others[others.median(axis=1) >= 10] / others.sum() * 1e7 + 1).T
    logs -= logs.groupby(groups, observed=True).transform("mean")
    scaled = (logs / logs.std()).to_numpy()
    centres = rng.choice(logs.shape[1], count, replace=False)
    nearest = np.argsort(-scaled[:, centres].T @ scaled)
    sets = {
        f"near {logs.columns[at[0]]}": logs.columns[at[: rng.integers(10, 101)]] for at in nearest
    }
    return load(whole.data, first.to_frame(), Design(whole.design.test, sets=gmt(sets)))


def t_cells() -> Study:
    """One population of pbmc3k: cells with a CD3 read and no marker of another type or subtype."""
    import anndata

    cells = anndata.read_h5ad(SHARED / "pbmc3k" / "counts.h5ad")
    some_of = [
        cells[:, genes].X.toarray().any(axis=1)
        for genes in (["CD3D"], ["NKG7", "CD8A", "MS4A1", "CST3"])
    ]
    cells = cells[some_of[0] & ~some_of[1]]
    return load(cells[:, cells.X.getnnz(axis=0) >= 10].copy(), None, Design(""))


def golub_lineages(**question: Any) -> Study:
    """Three groups: ALL of B cells, ALL of T cells, and AML."""
    real = public("golub")
    lineage = real.sheet["T.B.cell"].astype(object).fillna("AML").str.removesuffix("-cell")
    return load(real.data, lineage.to_frame("lineage"), Design("lineage", **question))


def lifetimes(log_hazard: pd.Series) -> pd.DataFrame:
    """A simulated outcome for each sample, in whole months. About a third are censored."""
    rng, centred = np.random.default_rng(0), log_hazard - log_hazard.mean()
    lifetime = 24 * rng.exponential(size=len(centred)) / np.exp(centred.astype(float))
    limit = rng.uniform(6, 60, len(centred))
    status = (lifetime <= limit).astype(int)
    return pd.DataFrame({"time": np.ceil(lifetime.clip(upper=limit)), "status": status})


def golub_survival() -> Study:
    """Real expression. The hazard is higher in AML, and follows the gene that varies most."""
    real = public("golub")
    rest = real.data.T - real.data.T.groupby(real.x).transform("mean")
    gene = rest[rest.std().idxmax()]
    sheet = lifetimes(0.7 * real.x + gene / gene.std()).join(real.sheet["ALL.AML"])
    return load(real.data, sheet, Design("time", adjust=("ALL.AML",), event="status"))
