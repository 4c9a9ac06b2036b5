"""The method reports an effect within a stratum, but tests samples of other strata too.

If a condition changes the mix of cell types, a sum over all of them changes in every gene that
tells the types apart, though no cell has changed. An effect in one type is likewise reported for
all. This is shown by experiment: features are changed in the other strata alone, and the method
finds them in the stratum that was left as it was.

Fix: test each stratum on its own samples. To ask whether the mix changes, use --abundance.
"""

from functools import partial

import jax
import numpy as np
import pandas as pd

from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.findings.inflation import Inflation
from calibrant.methods.protocol import Draws
from calibrant.methods.sparse_draws import SparseDraw, Thinned
from calibrant.study import Study
from calibrant.study.logs import shifted
from calibrant.study.sparse import SparseTable

FAULT = Fault("pooled-strata", "REVISE", turn=5)

_EVERY = 5
"""One feature in this many is changed."""
_FALL = 3.0


def _lowered(study: Study, spared: int, draws: Draws) -> Draws:
    """Some features fall in the samples of one group, but for those of one stratum."""
    x, by = np.asarray(draws.x)[0], _FALL * (np.arange(study.varying.sum()) % _EVERY == 0)
    samples = x > x.mean()
    samples[study.strata[spared].samples] = False
    assert draws.y is not None
    if not isinstance(first := draws.y[0], SparseDraw):
        y = shifted(study, np.asarray(first), -np.outer(samples, by))
        return draws._replace(y=jax.device_put(np.broadcast_to(y, (len(draws.x), *y.shape))))
    assert study.sparse
    table = SparseTable(first.matrix(), study.sparse.index, study.sparse.columns)
    log_kept = np.zeros((2, len(table)), np.float32)
    log_kept[1, study.varying] = -by
    part = samples.astype(np.intp)
    sums, kept = jax.device_put((table.sums(table.counts, part), log_kept[:, table.varying]))
    return draws._replace(y=(Thinned(table, part, sums, kept, draws.key[0]),) * len(draws.x))


def _mix(study: Study) -> str:
    """The stratum whose share of the samples differs most between the groups, if by much."""
    design = study.design
    if not design.levels:
        return ""
    shares = pd.crosstab(study.sheet[design.by], study.sheet[design.test], normalize="columns")
    shares = shares[list(design.levels)]
    name = (shares.max(axis=1) - shares.min(axis=1)).idxmax()
    low, high = shares.loc[name].idxmin(), shares.loc[name].idxmax()
    if shares.at[name, high] < 1.2 * shares.at[name, low]:
        return ""
    return (
        f" The mix differs: '{name}' is {shares.at[name, low]:.0%} of '{low}' and "
        f"{shares.at[name, high]:.0%} of '{high}'."
    )


def explain(inflation: Inflation) -> Finding | None:
    study = inflation.study
    if not study.strata:
        return None
    parts = study.hypotheses.parts
    spared = parts.index(inflation.part) if inflation.part else 0
    _, *results = inflation.rerun(partial(_lowered, study, spared))
    before, after = (
        np.asarray(each.log_p)[0].reshape(len(parts), -1)[spared, ::_EVERY] for each in results
    )
    quiet = before > np.log(0.1)
    if not quiet.any() or np.mean(after[quiet] <= np.log(0.05)) < 0.2:
        return None
    by = study.design.by
    return FAULT(
        f"{inflation.statement} What it reports for '{parts[spared]}' depends on the other levels "
        f"of '{by}'.{_mix(study)}",
        f"Test each level of '{by}' on its own samples.",
        Remedy(method=inflation.sound_method),
    )
