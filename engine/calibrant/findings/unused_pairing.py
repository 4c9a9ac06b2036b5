"""The sheet records a pairing that matters, and the design does not use it.

Each level of the column holds both groups, and its samples resemble each other. Leaving that out
does not raise the error rate, but it costs power.

Fix: declare the column with --adjust, and put it in the method's model.
"""

from calibrant.errors import option
from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.study import Study
from calibrant.study.aliases import mixed_levels
from calibrant.study.residuals import unit_model
from calibrant.study.sheet import is_factor
from calibrant.study.structure import suspects

FAULT = Fault("unused-pairing", None)


def pairs_up(study: Study, name: str) -> bool:
    """Whether most levels of a column hold both groups, and about one unit of each."""
    if not study.design.levels or not is_factor(study.sheet[name]):
        return False
    units, (mixed, levels) = unit_model(study).units, mixed_levels(study, name)
    if study.sheet[name].groupby(units.of_sample).nunique().max() > 1:
        return False
    return mixed >= max(3, levels / 2) and bool(units.compared.sum() <= 2.5 * levels)


def notes(study: Study) -> list[Finding]:
    names = [each.name for each in suspects(study) if not each.is_unit]
    return [
        FAULT(
            f"The column '{name}' pairs samples that resemble each other, and the design does not "
            "use it.",
            f"For more power, add {option('adjust', name)}.",
            Remedy(adjust=name),
        )
        for name in names
        if pairs_up(study, name)
    ]
