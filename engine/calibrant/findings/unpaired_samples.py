"""In a paired design, some samples have no partner in the other group.

A model with the pair in it learns nothing of the effect from them, so the study is smaller than it
looks.

Fix: check the sheet for a mistyped or missing partner.
"""

from calibrant.errors import some
from calibrant.findings.finding import Fault, Finding
from calibrant.findings.unused_pairing import pairs_up
from calibrant.study import Study

FAULT = Fault("unpaired-samples", None)


def notes(study: Study) -> list[Finding]:
    sheet, design, found = study.sheet[study.compared], study.design, []
    for name in filter(None, (*design.adjust, design.unit)):
        if not pairs_up(study, name):
            continue
        groups = sheet[design.test].groupby(sheet[name], observed=True).transform("nunique")
        alone = sheet[name][groups == 1]
        if len(alone):
            levels = some(f"'{level}'" for level in alone.unique())
            samples = f" ({some(alone.index)})" if alone.is_unique else ""
            message = f"In the column '{name}', only one group holds {levels}{samples}."
            found.append(FAULT(message, "Check the sheet for a mistyped or missing partner."))
    return found
