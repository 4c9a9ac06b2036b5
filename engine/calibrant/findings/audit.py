"""The audit of a design: what no draw can show, raised all at once before the first replicate."""

from collections.abc import Callable
from dataclasses import replace
from itertools import starmap

from calibrant.errors import option, some
from calibrant.findings import (
    aliased_column,
    aliased_design,
    double_dipping,
    nested_terms,
    no_unit,
    technical_replicates,
    too_few_units,
    unpaired_samples,
    unused_pairing,
)
from calibrant.findings.finding import Finding
from calibrant.study import Study


def _of_pairs(audit: Callable[[Study], list[Finding]], study: Study) -> list[Finding]:
    """Several levels are audited two at a time. Each kind of finding is given for one pair."""
    found: dict[str, list[Finding]] = {}
    for findings in map(audit, study.pairwise):
        for code in dict.fromkeys(each.code for each in findings):
            found.setdefault(code, [each for each in findings if each.code == code])
    return [finding for findings in found.values() for finding in findings]


def _of_strata(audit: Callable[[Study], list[Finding]], study: Study) -> list[Finding]:
    """Each finding once, with the strata that have it."""
    found: dict[Finding, list[str]] = {}
    for part, stratum in zip(study.hypotheses.parts, study.strata, strict=True):
        for finding in audit(stratum.study):
            found.setdefault(finding, []).append(part)

    def placed(finding: Finding, parts: list[str]) -> Finding:
        others = [part for part in study.hypotheses.parts if part not in parts]
        if not others:
            return finding
        keep = option("where", f"{study.design.by}={','.join(others)}")
        fix = finding.fix + f" To leave that out, add {keep}." * finding.blocking
        return replace(finding, message=f"In {some(parts)}: {finding.message}", fix=fix)

    return list(starmap(placed, found.items()))


def flaws(study: Study) -> list[Finding]:
    """Why the declared design cannot answer its question, whatever the method."""
    if not study.design.test:
        return []
    if study.strata:
        return _of_strata(flaws, study)
    if study.pairwise:
        return _of_pairs(flaws, study)
    unanswerable = aliased_design.critique(study) or too_few_units.critique(study)
    return list(filter(None, [unanswerable, double_dipping.critique(study)]))


def doubts(study: Study) -> list[Finding]:
    """The flaws, and the signs that the data did not arise as the design says."""
    if study.strata:
        return _of_strata(doubts, study)
    if study.pairwise:
        return _of_pairs(doubts, study)
    found = flaws(study)
    if not study.design.test or study.kind == "genotypes":
        return found
    for file in (no_unit, aliased_column, technical_replicates):
        if file.FAULT.code not in study.design.dismiss:
            found += file.doubts(study)
    return found


def notes(study: Study) -> list[Finding]:
    """What the user should know of the design, though it blocks nothing."""
    if not study.design.test or study.kind == "genotypes":
        return []
    if study.strata:
        return _of_strata(notes, study)
    if study.pairwise:
        return _of_pairs(notes, study)
    files = unused_pairing, nested_terms, unpaired_samples
    return [note for file in files for note in file.notes(study)]
