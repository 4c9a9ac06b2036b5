"""The method tests a fixed list of features, and they are the top of this study's own ranking.

A list that was picked after looking at the results, and then tested as if it were the whole family,
passes on every draw: only in the real data was it chosen for its p-values. A list is taken to be
fixed if the method keeps the same ids when the features' values are swapped around, so a filter on
the data passes. So does a list whose discoveries would survive a correction over all features.

Fix: test all features, and correct over all of them. If the list was fixed before this study was
looked at, add --dismiss picked-features; the certificate records that.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import binom, false_discovery_control, rankdata

from calibrant.errors import option
from calibrant.findings.finding import Fault, Finding
from calibrant.methods.protocol import Result
from calibrant.study import Study
from calibrant.study.residuals import least_squares, unit_model

FAULT = Fault("picked-features", "ESCALATE")

_AT_THE_TOP = 0.75
"""The share of the list. The method's ranking and a plain one agree only roughly."""
_FEWEST_BEST = 5
_REACH = 3
"""The top of the ranking is this many times as long as the list."""


def _family(result: Result) -> NDArray[np.bool_]:
    inside = ~np.isnan(np.asarray(result.log_p))
    inside &= True if result.padj is None else ~np.isnan(np.asarray(result.padj))
    return np.asarray(inside & (True if result.kept is None else np.asarray(result.kept)))


def _sizes(study: Study) -> NDArray[np.float64]:
    """Each feature's largest, over the strata and the comparisons."""
    if study.strata:
        sizes = np.zeros((3, study.varying.sum()))
        for each in study.strata:
            sizes[:, each.features] = np.fmax(sizes[:, each.features], _sizes(each.study))
        return sizes
    if study.pairwise:
        return np.asarray(np.max([_sizes(pair) for pair in study.pairwise], axis=0))
    model, features = unit_model(study), np.arange(study.varying.sum())
    parts = np.array_split(features, -(-len(features) // model.most))
    fits = (least_squares(model.logs(part), model.matrix) for part in parts)
    plain = ([f.t, f.estimate, f.estimate / (f.residuals.std(axis=0) + 1e-30)] for f in fits)
    return np.asarray(np.abs(np.hstack(list(plain))))


def _ranks(study: Study) -> NDArray[np.float64]:
    """Each feature's place by a moderated test, by the size of its effect, and by a plain test."""
    return np.asarray(rankdata(-_sizes(study), axis=1))


def critique(
    study: Study,
    method: str,
    real: pd.DataFrame,
    listed: NDArray[np.bool_],
    level: float,
    on_moved: Callable[[NDArray[np.intp]], Result | None],
) -> Finding | None:
    """`real` and `listed` cover the varying features. `on_moved` runs it on reordered values."""
    family = (real["pvalue"].notna() & real["padj"].notna()).to_numpy()
    count, features = int(family.sum()), len(family)
    if FAULT.code in study.design.dismiss or not listed.any() or not 0 < count <= features / 2:
        return None
    whole = false_discovery_control(real["pvalue"].fillna(1).to_numpy()) <= level
    if np.mean(whole[listed]) >= 1 - level:
        return None
    ranks, reach = _ranks(study), min(_REACH * count, count + features // 5)
    top = int(np.sum(ranks[:2].min(axis=0)[family] <= reach))
    by_chance = binom.sf(top - 1, count, min(1.3 * reach / features, 1))
    # However many other features pad it, a picked list misses next to none of the very best.
    best = max(int(listed.sum()) // 2, _FEWEST_BEST)
    holds_best = (ranks[:, family] <= best).sum(axis=1).max() >= 0.8 * best
    if (top < _AT_THE_TOP * count and not holds_best) or by_chance > 0.01:
        return None
    moved = on_moved(np.random.default_rng(0).permutation(features))
    if moved is None or not (then := _family(moved)).any() or np.mean(family[then]) < 0.9:
        return None
    return FAULT(
        f"{method} tests a fixed list of {count:,} of the {features:,} features, and {top:,} of "
        f"them are among the {reach:,} that differ most in this study. Corrected over all "
        f"features, {np.sum(whole & listed):,} of its {listed.sum():,} discoveries would be left.",
        "Test all features, and correct over all of them. If the list was fixed before anyone "
        f"looked at this study, add {option('dismiss', FAULT.code)}.",
    )
