"""Some samples look like technical replicates, and the sheet does not say so.

Lanes, wells or libraries from one source repeat that source's quirks, so counting them as samples
makes every test too sure. They show as tight sets of samples within a group, which cover at least
half of the study. If a whole group has one source, deep counts vary only by counting noise.

Fix: add a column that names each sample's source, and declare it with --unit. If the samples are
independent, add --dismiss technical-replicates; the certificate records that.
"""

import numpy as np

from calibrant.errors import option, some
from calibrant.findings.finding import Fault, Finding
from calibrant.findings.no_unit import sign_of_cells
from calibrant.study import Study
from calibrant.study.replicates import counting_noise_only, tight_sets
from calibrant.study.residuals import unit_model
from calibrant.study.structure import suspects

FAULT = Fault("technical-replicates", "ESCALATE")


def _recorded(study: Study, sets: list[list[int]]) -> bool:
    """Whether a column names the sets: one that was dismissed, or that will be tried as a unit."""
    for name in (*study.design.ignore, *(each.name for each in suspects(study) if each.is_unit)):
        values = study.sheet[name].to_numpy()
        if all(len(set(values[rows])) == 1 for rows in sets) and len(set(values)) > 2:
            return True
    return False


def doubts(study: Study) -> list[Finding]:
    design, model = study.design, unit_model(study)
    if not design.unit and sign_of_cells(study):
        return []
    what = f"units of '{design.unit}'" if design.unit else "samples"
    first = np.unique(model.units.of_sample, return_index=True)[1]
    sets = [first[members].tolist() for members in tight_sets(model)]
    if sets and not _recorded(study, sets):
        names = np.asarray(study.sheet[design.unit] if design.unit else study.sheet.index)
        shown = some((f"({some(names[rows], 4)})" for rows in sets), 4)
        evidence = (
            f"{sum(map(len, sets)):,} {what} fall into {len(sets):,} sets that are far more alike "
            f"than the rest of their group: {shown}."
        )
    elif counting_noise_only(model):
        evidence = f"Within a group, the {what} differ by no more than counting noise."
    else:
        return []
    return [
        FAULT(
            f"{evidence} They look like technical replicates, which are not independent.",
            "Add a column that names the animal, donor or culture behind each sample, and declare "
            f"it with --unit. If the {what} are independent, add {option('dismiss', FAULT.code)}.",
        )
    ]
