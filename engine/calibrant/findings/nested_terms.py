"""One adjustment lies wholly within another, so the coarser one adds nothing.

If each subject was processed in one batch, adjusting for the subject already adjusts for the batch.
The built-ins drop the redundant columns. Other software may refuse such a model.

Fix: none is needed. The coarser term can be left out.
"""

from itertools import permutations

from calibrant.findings.finding import Fault, Finding
from calibrant.study import Study
from calibrant.study.sheet import is_factor
from calibrant.study.structure import fixes

FAULT = Fault("nested-terms", None)


def notes(study: Study) -> list[Finding]:
    sheet, design = study.sheet, study.design
    within: dict[str, str] = {}
    for fine, coarse in permutations(design.adjust, 2):
        redundant = is_factor(sheet[fine]) and fixes(sheet[fine], sheet[coarse])
        if redundant and fine not in within and coarse not in design.interaction:
            within.setdefault(coarse, fine)
    return [
        FAULT(
            f"'{fine}' is nested in '{coarse}', so adjusting for '{coarse}' adds nothing.",
            f"'{coarse}' can be left out of the model.",
        )
        for coarse, fine in within.items()
    ]
