"""Single cells of several donors. Only the molecules are drawn, never the zeros."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .studies import Effects, Study, names, sheet


class Atlas(NamedTuple):
    donors: int
    """In all. Half are treated, unless `paired` puts each donor in both groups."""
    effects: Effects
    donor_sd: float = 0.25
    """The typical SD of a gene's log rate between donors."""
    scatter: float = 0.3
    """The SD, between genes, of the log of that SD."""
    imbalance: float = 0.3
    """The SD of the log number of cells in a library."""
    paired: bool = False
    libraries: int = 1
    """For each donor and condition."""
    library_sd: float = 0.0
    cells: int = 8600
    genes: int = 4000
    bursts: float = 0.05
    """The mean number of bursts of transcription that are seen, for each cell and gene."""


def library_counts(rng, rate: np.ndarray, cells: int) -> sparse.csr_matrix:
    """Bursts fall on cells in proportion to their depth, and each gives one molecule or more."""
    depth = rng.lognormal(0, 0.35, cells)
    gene = np.repeat(np.arange(len(rate), dtype=np.int32), rng.poisson(rate * cells))
    in_cell = rng.multinomial(len(gene), depth / depth.sum())
    cell = rng.permutation(np.repeat(np.arange(cells), in_cell))
    molecules = rng.geometric(0.8, len(gene)).astype(np.int32)
    return sparse.csr_matrix((molecules, (cell, gene)), shape=(cells, len(rate)))


def sparse_cells(rng, atlas: Atlas) -> tuple[AnnData, None, np.ndarray]:
    donor = np.repeat(np.arange(atlas.donors), atlas.libraries)
    x = (donor >= atlas.donors // 2).astype(int)
    if atlas.paired:
        donor, x = np.tile(donor, 2), np.repeat([0, 1], len(donor))

    base = rng.lognormal(0, 1.1, atlas.genes)
    effect = atlas.effects.draw(rng, atlas.genes)
    sd = rng.lognormal(0, atlas.scatter, atlas.genes)
    of_donor = rng.normal(0, atlas.donor_sd * sd, (atlas.donors, atlas.genes))[donor]
    of_library = rng.normal(0, atlas.library_sd * sd, of_donor.shape)
    rates = atlas.bursts * base / base.mean() * np.exp(np.outer(x, effect) + of_donor + of_library)

    share = rng.lognormal(0, atlas.imbalance, len(donor))
    sizes = 10 + rng.multinomial(atlas.cells - 10 * len(donor), share / share.sum())
    parts = [library_counts(rng, rate, size) for rate, size in zip(rates, sizes, strict=True)]

    obs = sheet(x, donor=names("d", donor))
    if atlas.libraries > 1:
        obs["library"] = names("l", range(len(obs)))
    obs = obs.loc[obs.index.repeat(sizes)].set_axis(names("c", range(atlas.cells)))
    var = pd.DataFrame(index=names("g", range(atlas.genes)))
    counts = sparse.vstack(parts, format="csr")
    return AnnData(counts, obs.astype("category"), var), None, effect != 0


def dense_cells(rng, atlas: Atlas) -> Study:
    """A small population, as a table of genes by cells."""
    adata, _, changed = sparse_cells(rng, atlas._replace(cells=400, genes=1000, bursts=0.35))
    return adata.to_df().T, adata.obs, changed
