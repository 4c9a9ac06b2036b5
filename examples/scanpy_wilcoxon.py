"""scanpy's Wilcoxon test. It needs the `examples` extra.

It treats every cell as independent, so expect a conviction when cells come from a few donors.

calibrant check cells.h5ad --test condition --unit donor --method examples/scanpy_wilcoxon.py
"""

import scanpy as sc


def analyze(data, samples):
    cells = data if isinstance(data, sc.AnnData) else sc.AnnData(data.T.astype(float), obs=samples)
    sc.pp.filter_genes(cells, min_cells=3)
    sc.pp.normalize_total(cells)
    sc.pp.log1p(cells)
    test = samples.attrs["test"]
    reference, alternative = samples[test].cat.categories[:2]
    sc.tl.rank_genes_groups(
        cells, test, groups=[alternative], reference=reference, method="wilcoxon", tie_correct=True
    )
    return sc.get.rank_genes_groups_df(cells, alternative)
