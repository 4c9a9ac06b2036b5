"""A column of the sheet splits the samples exactly or nearly as the tested variable does.

If the controls come from one lab and the cases from another, a difference between the groups is
also one between the labs, and no draw can show which it is. So such a column is a suspect whatever
its name. It is cleared only if its name or its values show it to be the groups in other words.
A column that is named like a batch is raised too if none of its levels holds both groups, and so is
any that affects the data and leans on the groups, if at most half of its levels hold both.

Fix: if the column could affect the measurements, declare it with --adjust; that needs some of its
levels to hold both groups. If it is another name for the groups, or follows from them, dismiss it
with --ignore; the certificate records that.
"""

from calibrant.errors import option
from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.study import Study
from calibrant.study.aliases import Alias, aliases, mixed_levels
from calibrant.study.sheet import is_factor

FAULT = Fault("aliased-column", "ESCALATE")


def overlap(study: Study, name: str) -> str:
    """How many levels of a factor allow a comparison, as a clause."""
    mixed, levels = mixed_levels(study, name)
    what = "both groups" if study.design.levels else f"several values of '{study.design.test}'"
    return f"{mixed or 'none'} of its {levels} levels {'hold' if mixed > 1 else 'holds'} {what}"


def _finding(study: Study, alias: Alias) -> Finding:
    name, test = alias.name, study.design.test
    factor = is_factor(study.sheet[name])
    exact = factor and not mixed_levels(study, name)[0]
    evidence = overlap(study, name) if factor else f"they correlate by {alias.shared**0.5:.2f}"
    otherwise = (
        f"If it could affect the measurements, this study cannot tell it from '{test}'."
        if exact
        else f"If it could affect the measurements, add {option('adjust', name)}."
    )
    if exact and mixed_levels(study, name)[1] > 3 and not study.design.unit:
        otherwise += f" If its levels are independent units, add {option('unit', name)}."
    return FAULT(
        f"The column '{name}' splits the samples {'exactly' if exact else 'nearly'} as '{test}' "
        f"does ({evidence}), so its effects would pass for those of '{test}'.",
        f"If '{name}' is another name for '{test}', or follows from it, add "
        f"{option('ignore', name)}. {otherwise}",
        None if exact else Remedy(adjust=name),
    )


def doubts(study: Study) -> list[Finding]:
    return [_finding(study, alias) for alias in aliases(study)]
