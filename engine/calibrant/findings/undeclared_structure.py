"""A column of the sheet structures the data, and the certificate would not survive declaring it.

A user who forgets --unit donor must not get a certificate for a per-cell test. So before it
certifies, the referee looks at every other column, and tries the method again under the design
that declares each one that matters. It skips ids, quality metrics of the matrix, and columns that
the design determines or only one group has. One that mirrors the groups is an `aliased-column`.

Fix: declare the column with --unit or --adjust. If it is no confounder (a consequence of the
treatment, say), dismiss it with --ignore; the certificate records that.
"""

from collections.abc import Callable

from calibrant.errors import option
from calibrant.findings.aliased_column import overlap
from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.study import Study
from calibrant.study.aliases import mostly_one_sided
from calibrant.study.structure import Suspect, suspects

FAULT = Fault("undeclared-structure", "ESCALATE")


def _finding(suspect: Suspect, consequence: str) -> Finding:
    name, part = suspect.name, "the unit" if suspect.is_unit else "an adjustment"
    uneven = f" ({overlap(suspect.study, name)})" if mostly_one_sided(suspect.study, name) else ""
    return FAULT(
        f"The column '{name}'{uneven} is not declared as {part}, but may be one. If it is: "
        f"{consequence}",
        f"Check again with {suspect.study.design.options()}. If '{name}' is not {part}, add "
        f"{option('ignore', name)} instead.",
        Remedy(unit=name) if suspect.is_unit else Remedy(adjust=name),
    )


def critique(study: Study, objection: Callable[[Study], str | None]) -> Finding | None:
    """`objection` says why the method would not be certified under another design, if so."""
    for suspect in suspects(study):
        if why := objection(suspect.study):
            return _finding(suspect, why)
    return None


def forgotten_unit(study: Study) -> Finding | None:
    """When the gates cannot decide, a missing unit is a likelier cause than the null itself."""
    for suspect in suspects(study):
        if suspect.is_unit:
            return _finding(suspect, "its samples are not independent, as the draws assumed.")
    return None


def uneven_batches(study: Study) -> Finding | None:
    """When even the negative control fails, so is a batch that leans on the groups."""
    for suspect in suspects(study):
        if mostly_one_sided(suspect.study, suspect.name):
            return _finding(suspect, "its effects pass for tested ones, whatever the method.")
    return None
