"""Studies and methods whose right verdict is known. Each flawed case has a sound twin."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import calibrant
from benchmarks.studies import (
    SHARED,
    golub_lineages,
    golub_survival,
    public,
    t_cells,
    with_modules,
    yeast_3v3,
)
from calibrant.methods.batched import Model
from calibrant.methods.classical import student
from calibrant.methods.protocol import Method
from calibrant.runners.resolve import resolve
from calibrant.simulate.bulk import bulk
from calibrant.study import Design, Study, load


def _t_test(logs: jax.Array, design: Model, key: jax.Array) -> jax.Array:
    return jnp.exp(student(logs.T, replace(design, counts=False), key).log_p)


@calibrant.jax_method
def unnormalised(y: jax.Array, design: Model, key: jax.Array) -> jax.Array:
    """A t-test on log counts."""
    return _t_test(jnp.log(y + 1), design, key)


@calibrant.jax_method
def per_million(y: jax.Array, design: Model, key: jax.Array) -> jax.Array:
    """A t-test on log counts, scaled by their totals alone."""
    depth = y.sum(axis=0)
    return _t_test(jnp.log(y / depth * depth.mean() + 1), design, key)


def simulated(factor: bool = False, **options: Any) -> Study:
    data, samples, _ = bulk(**{"sizes": (8, 24), **options})
    if factor:
        samples["confounder"] = pd.Categorical(samples["confounder"])
    return load(data, samples, Design("condition", adjust=tuple(samples.columns[1:])))


PIGS = SHARED / "pig_airway_sc" / "counts.h5ad"
MICE = SHARED / "mouse_hs1940" / "mouse_hs1940.bed"
GOLUB_OTHERS = (
    "Samples",
    "BM.PB",
    "T.B.cell",
    "FAB",
    "Date",
    "Gender",
    "pctBlasts",
    "Treatment",
    "PS",
    "Source",
)
BATCH = np.repeat([0.0, 1, 0, 1], [6, 2, 6, 18])
AGE = np.r_[np.linspace(-1.5, 1.5, 8), np.linspace(-0.5, 2.5, 24)]

STUDIES: dict[str, Callable[[], Study]] = {
    "pasilla": partial(public, "pasilla"),
    "airway": partial(public, "airway"),
    "yeast48, 3 v 3": yeast_3v3,
    "bladderbatch": partial(
        public,
        "bladderbatch",
        Design("cancer", adjust=("batch",)),
        where={"cancer": ["Normal", "Biopsy"]},
    ),
    "pig_airway_sc": partial(load, PIGS, None, Design("Genotype", unit="orig.ident")),
    "pig_airway_sc, no unit": partial(load, PIGS, None, Design("Genotype")),
    "yeast48, 6 v 6, sets": partial(with_modules, "yeast48", 6),
    "pig_airway_sc, shares": partial(
        load, PIGS, None, Design("Genotype", unit="orig.ident", abundance="celltype")
    ),
    "pbmc3k T cells": t_cells,
    "golub": partial(public, "golub", Design("ALL.AML", ignore=GOLUB_OTHERS)),
    "golub, simulated survival": golub_survival,
    "golub, joint": partial(golub_lineages, joint=True),
    "golub, three contrasts": partial(golub_lineages, contrast=("T-B", "AML-B", "AML-T")),
    "pasilla, twofold": partial(
        public, "pasilla", Design("condition", adjust=("type",), threshold=1)
    ),
    "mouse_hs1940": partial(
        load, MICE, None, Design("phenotype1"), where={"has_phenotype1": ["yes"]}
    ),
    "mouse_hs1940, within sibships": partial(
        load,
        MICE,
        None,
        Design("phenotype1", adjust=("father",)),
        where={"has_phenotype1": ["yes"]},
    ),
    "uneven batches": partial(simulated, factor=True, confounder=BATCH),
    "continuous confounder": partial(simulated, confounder=AGE),
    "half depth": partial(simulated, depth=(1, 0.5)),
    "8 v 24, the 8 noisier": partial(simulated, kind="continuous", noise=(2, 1)),
    "a quarter up": partial(simulated, changed=0.25, rising=1),
}


class Case(NamedTuple):
    study: str
    method: Any
    verdict: str
    code: str | None = None
    formula: str | None = None
    claim: str = "fdr"

    @property
    def resolved(self) -> Method:
        return resolve(self.method, self.formula)

    def __str__(self) -> str:
        return f"{self.study}: {self.resolved.identity.name} {self.formula or ''}".strip()


def _of_counts(study: str) -> list[Case]:
    return [Case(study, "voom", "CERTIFY"), Case(study, "poisson", "REVISE", "inflated-error")]


PUBLIC = [*_of_counts("pasilla"), Case("bladderbatch", "limma", "ESCALATE", "aliased-design")]

LARGER = [
    *_of_counts("airway"),
    *_of_counts("yeast48, 3 v 3"),
    Case("pig_airway_sc", "wilcoxon", "REVISE", "pseudoreplication"),
    Case("pig_airway_sc", "pseudobulk", "CERTIFY"),
    Case("pig_airway_sc, no unit", "wilcoxon", "ESCALATE", "no-unit"),
    Case("pig_airway_sc, shares", "propeller", "REVISE", "inflated-error"),
    Case("pig_airway_sc, shares", "pooled-chi2", "REVISE", "pseudoreplication"),
    Case("pbmc3k T cells", "cluster-test", "REVISE", "double-dipping"),
    Case("golub", "classify-leaky", "REVISE", "selection-leak", claim="auc"),
    Case("golub", "classify-leaky(features=1)", "REVISE", "selection-leak", claim="auc"),
    Case("golub", "classify", "CERTIFY", claim="auc"),
    Case("golub, simulated survival", "cox", "REVISE", "inflated-error"),
    Case("golub, simulated survival", "best-cutpoint", "REVISE", "optimal-cutpoint"),
    Case("golub, joint", "reference", "CERTIFY"),
    Case("golub, joint", "smallest-p", "REVISE", "smallest-pairwise"),
    Case("golub, three contrasts", "reference", "CERTIFY"),
    Case("pasilla, twofold", "voom", "CERTIFY"),
    Case("pasilla, twofold", "test-then-cut", "REVISE", "tested-against-zero"),
    Case("mouse_hs1940", "regression", "REVISE", "relatedness"),
    Case("mouse_hs1940", "lmm", "ESCALATE", "undeclared-structure"),
    Case("mouse_hs1940, within sibships", "lmm", "CERTIFY"),
    *(
        Case("yeast48, 6 v 6, sets", *case)
        for case in (
            ("rotation", "CERTIFY"),
            ("camera", "CERTIFY"),
            ("fisher", "REVISE", "correlation-in-sets"),
            ("preranked", "REVISE", "correlation-in-sets"),
        )
    ),
]
"""Too slow for the tests."""

SIMULATED = [
    Case("uneven batches", "voom", "REVISE", "ignored-confounder", "~ condition"),
    Case("uneven batches", "voom", "CERTIFY"),
    Case("continuous confounder", "voom", "REVISE", "ignored-confounder", "~ condition"),
    Case("continuous confounder", "voom", "CERTIFY"),
    Case("half depth", unnormalised, "REVISE", "inflated-error"),
    Case("half depth", "voom", "CERTIFY"),
    Case("8 v 24, the 8 noisier", "t", "REVISE", "inflated-error"),
    Case("8 v 24, the 8 noisier", "welch", "CERTIFY"),
    Case("a quarter up", per_million, "REVISE", "inflated-error"),
]
