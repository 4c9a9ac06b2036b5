"""The tested variable cannot be separated from something that must be adjusted for.

If every batch holds one group only, a difference between the groups is also a difference between
the batches. No method, and no batch correction, can tell which it is. If only a few batches hold
both groups, this is raised when not even a known-sound method keeps its error rate.

Fix: collect samples of both groups in one batch. If the column is the independent unit (donors
within a condition), declare it with --unit instead of --adjust.
"""

from dataclasses import replace

import numpy as np

from calibrant.errors import option, some
from calibrant.findings.aliased_column import overlap
from calibrant.findings.finding import Fault, Finding
from calibrant.nulls.relabel import log_labellings
from calibrant.study import Study
from calibrant.study.aliases import mostly_one_sided
from calibrant.study.covariates import determines
from calibrant.study.units import units_of

FAULT = Fault("aliased-design", "ESCALATE")


def _aliased(study: Study) -> bool:
    units = units_of(study)
    if log_labellings(units) < np.log(1.5):
        return True
    return determines(units.covariates, units.x)


def critique(study: Study) -> Finding | None:
    design = study.design
    if not _aliased(study):
        return None
    alone = [
        name
        for name in design.adjust
        if _aliased(replace(study, design=replace(design, adjust=(name,))))
    ]
    names = some(f"'{name}'" for name in alone or design.adjust)
    names = names if alone or len(design.adjust) == 1 else f"the combination of {names}"
    return FAULT(
        f"'{design.test}' never varies while {names} stays the same, so their effects cannot be "
        "told apart by any method.",
        f"Collect samples in which '{design.test}' differs and {names} does not. If it marks the "
        "independent units, such as donors, declare it with --unit instead of --adjust.",
    )


def partly(study: Study) -> Finding | None:
    """To be asked when even the negative control fails."""
    sheet, test = study.sheet[study.compared], study.design.test
    for name in study.design.adjust:
        if mostly_one_sided(study, name):
            values = sheet[test].groupby(sheet[name], observed=True).nunique()
            keep = option("where", f"{name}={','.join(values.index[values > 1])}")
            return FAULT(
                f"'{name}' is close to '{test}' itself: {overlap(study, name)}. On draws of this "
                "design not even a known-sound method keeps its error rate.",
                f"Compare the groups where they meet, with {keep}, or collect samples of both "
                f"groups in more levels of '{name}'.",
            )
    return None
