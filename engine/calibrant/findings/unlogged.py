"""The matrix holds intensities that were never logged, and the method seems to test them so.

Intensities are skewed, and their spread grows with their size, so a test of the raw values loses
power and is swayed by the largest. Where a method's results show that it takes logs itself, this
is not raised.

Fix: take logs, in the method or beforehand.
"""

import numpy as np
import pandas as pd

from calibrant.findings.finding import Fault, Finding
from calibrant.study import Study
from calibrant.study.residuals import least_squares, unit_model

FAULT = Fault("unlogged", None)


def note(study: Study, method: str, real: pd.DataFrame) -> Finding | None:
    """`real` covers the varying features. It is set beside plain tests on both scales."""
    if study.kind != "intensities" or not study.design.test:
        return None
    model = unit_model(study)
    logs, own = model.logs(model.well_measured), real.iloc[model.well_measured]
    fits = model.fit, least_squares(np.exp(logs), model.matrix)
    if own["estimate"].notna().any():
        column, plain = own["estimate"].abs(), [np.abs(fit.estimate) for fit in fits]
    else:
        column = -own["pvalue"]
        plain = [np.abs(fit.estimate) / (fit.residuals.std(axis=0) + 1e-30) for fit in fits]
    ranks = pd.DataFrame([column.to_numpy(), *plain]).T.corr("spearman")
    if not ranks.iat[0, 2] > ranks.iat[0, 1]:
        return None
    return FAULT(
        f"The matrix holds intensities that were never logged, and the results of {method} follow "
        "the raw values more closely than their logs.",
        "Take logs before testing: raw intensities are skewed, which costs power.",
    )
