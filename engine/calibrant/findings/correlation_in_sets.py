"""A test of sets takes the features of a set to be independent.

Genes of one pathway rise and fall together from sample to sample, so a chance difference between
the groups shows in many of them at once. Fisher's test of a list and a pre-ranked test count that
as many pieces of evidence: with 100 genes that correlate by 0.05, the variance is six times what
they assume (Wu and Smyth 2012). The cause is shown by experiment: the excess of errors vanishes
when the same features are dealt into the sets at random.

Fix: use a test that estimates the correlation in each set, or that permutes or rotates the samples.
"""

from dataclasses import replace

import numpy as np

from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.findings.inflation import Inflation, percent
from calibrant.study import Study
from calibrant.study.set_scores import variance_inflation

FAULT = Fault("correlation-in-sets", "REVISE", turn=65)

_LEAST_INFLATION = 1.2
_REPLICATES = 64
"""Random sets hold no true discovery, so one false one is a replicate's whole loss."""


def _dealt(study: Study) -> Study:
    """Each varying feature keeps its id, and so its sets, and gets the values of another."""
    rows = np.arange(len(study.data))
    rows[study.varying] = np.random.default_rng(0).permutation(rows[study.varying])
    if table := study.sparse:
        return replace(study, data=replace(table, counts=table.counts[:, rows]))
    return replace(study, data=study.data.iloc[rows].set_axis(study.data.index))


def explain(inflation: Inflation) -> Finding | None:
    study = inflation.study
    if not study.sets or (factor := variance_inflation(study).mean()) < _LEAST_INFLATION:
        return None
    if not inflation.cured_at(rate := inflation.rate_under(_dealt(study), _REPLICATES)):
        return None
    return FAULT(
        f"{inflation.statement} It would be {percent(rate)} if the sets held random features, so "
        "the method overlooks the correlation between the features of a set. On average that makes "
        f"the variance of a set's mean {factor:.1f} times as large.",
        "Use a test that estimates the correlation in each set, or that permutes or rotates the "
        f"samples: try --method {inflation.sound_method}.",
        Remedy(method=inflation.sound_method),
    )
