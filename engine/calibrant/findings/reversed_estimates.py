"""The method's estimates have the opposite sign to the contrast that the design names.

It subtracts the groups the other way round, as R does if a factor's levels are in another order. A
two-sided list is the same either way, so this does not block a certificate. The column `contrast`
of results.tsv says that the signs are reversed.

Fix: make the reference level the first in the method's model, or swap the levels with --levels.
"""

import numpy as np
import pandas as pd

from calibrant.findings.finding import Fault, Finding
from calibrant.study import Study
from calibrant.study.residuals import unit_model

FAULT = Fault("reversed-estimates", None)

_CLEAR, _FEWEST = 3, 8
"""The size of t from which a sign is clear, and the fewest features to go by."""


def note(study: Study, method: str, real: pd.DataFrame) -> Finding | None:
    """`real` covers the varying features."""
    model = unit_model(study)
    own, t = real["estimate"].to_numpy()[model.well_measured], model.fit.t
    # Estimates of one sign alone, such as ratios, have no direction to compare.
    if not ((own < 0).any() and (own > 0).any()):
        return None
    size = np.abs(t) * ~np.isnan(own)
    clear = np.argsort(-size)[: max(np.sum(size > _CLEAR), _FEWEST)]
    if len(clear) < _FEWEST or np.mean(own[clear] * t[clear] < 0) < 0.9:
        return None
    return FAULT(
        f"The estimates of {method} have the opposite sign to the effect of '{study.design.test}' "
        "as the design states it.",
        "Read them the other way round, or make the reference level the first in its model.",
    )
