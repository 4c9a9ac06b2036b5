"""The method tests more than the contrast, as an F-test over all groups does.

Unless the design says otherwise, a feature counts as null if the two groups of a contrast agree.
An F-test, or a test of one group against all the rest, rightly reports features that differ only
in another group. That is shown by experiment: some features are changed in the samples outside the
contrast alone, and the method finds them. Such a method is neither certified nor convicted.

Fix: to have an F-test judged, add --joint. Otherwise return the p-values of the one contrast, or
keep only its two groups with --where.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.errors import option, some
from calibrant.findings.finding import Fault, Finding
from calibrant.methods.protocol import Result
from calibrant.study import Study
from calibrant.study.covariates import Matrix
from calibrant.study.residuals import evenly, unit_model

FAULT = Fault("other-hypothesis", "ESCALATE")

_SHARE_CHANGED = 0.1
_FEWEST = 5


def critique(
    study: Study,
    method: str,
    real: pd.DataFrame,
    on_lowered: Callable[[NDArray[np.bool_], Matrix], Result | None],
) -> Finding | None:
    """`on_lowered` runs the method with features lowered, by these amounts, in these samples."""
    design = study.design
    if not design.levels:
        return None
    tested = study.sheet[design.test]
    if not (outside := ~tested.isin(design.levels).to_numpy()).any():
        return None
    model = unit_model(study)
    deviation = np.full(len(real), np.inf)
    deviation[model.well_measured] = model.fit.deviation
    quiet = np.flatnonzero((real["pvalue"].to_numpy() > 0.1) & np.isfinite(deviation))
    changed = evenly(quiet, max(int(_SHARE_CHANGED * len(model.well_measured)), _FEWEST))
    by = np.zeros(len(real))
    by[changed] = 8 * deviation[changed]
    if len(changed) < _FEWEST or (result := on_lowered(outside, by)) is None:
        return None
    found = int(np.sum(np.asarray(result.log_p)[changed] <= np.log(0.05)))
    if found < len(changed) / 2:
        return None
    others = some(f"'{level}'" for level in tested[outside].unique())
    keep = option("where", f"{design.test}={','.join(design.levels)}")
    asked = " against ".join(f"'{level}'" for level in design.levels[::-1])
    return FAULT(
        f"{method} does not test {asked} alone: when {len(changed):,} features were changed only "
        f"in {others}, it found {found:,} of them.",
        f"If it tests for any difference among all the levels, check it with --joint, and name "
        f"no levels. Otherwise return the p-values of that comparison, or keep only its groups "
        f"with {keep}.",
    )
