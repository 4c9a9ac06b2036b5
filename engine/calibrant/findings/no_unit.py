"""The samples look like single cells, and the design names no independent unit.

Cells of one donor, animal or library share its quirks. With one library per group, every quirk
passes for an effect, and draws that shuffle cells cannot show it. Cells are recognised by their
number and their zeros, their barcodes or their quality columns, whatever the other columns are
called.

Fix: declare the column of donors, animals or libraries with --unit. If each cell was assigned to
its group on its own (guides in a pooled screen), or the samples are not cells, add --dismiss
no-unit; the certificate records that.
"""

import numpy as np

from calibrant.errors import option, some
from calibrant.findings.finding import Fault, Finding, Remedy
from calibrant.study import Study
from calibrant.study.aliases import mixed_levels
from calibrant.study.sheet import UNIT_WORDS, is_factor, named_like
from calibrant.study.structure import suspects

FAULT = Fault("no-unit", "ESCALATE")

_FEWEST_CELLS = 50
_GENES = 5000
_BARCODE = "[ACGT]{12}"
_CELL_COLUMNS = r"orig\.ident|n(count|feature)_|n_genes|pct_counts_|percent[._]m(t|ito)|.*doublet"


def sign_of_cells(study: Study) -> str | None:
    """Why the samples look like single cells, if they do."""
    sheet = study.sheet
    if study.single_cell:
        return "most of their counts are zero"
    if len(sheet) < _FEWEST_CELLS or study.kind in ("genotypes", "proportions"):
        return None
    if sheet.index.str.contains(_BARCODE).all():
        return "their ids are barcodes"
    if len(named := sheet.columns[sheet.columns.str.match(_CELL_COLUMNS, case=False)]):
        return f"the sheet has '{named[0]}'"
    y = study.y
    if study.kind == "counts" and np.median(y[y > 0]) <= 2:
        return "most of their counts are 2 or less"
    # Scaling a feature keeps its zeros tied, at its lowest value. In bulk samples, the quarter of
    # the features with the fewest zeros has none.
    zeros = np.mean(y == np.nanmin(y, axis=0), axis=0)
    patchy = zeros.mean() > 0.5 and np.quantile(zeros, 0.25) > 0.1 and not study.zeros_missing
    # Counts of taxa are as patchy, but they have fewer features.
    many = y.shape[1] >= _GENES or (study.kind != "counts" and len(y) >= 2 * _FEWEST_CELLS)
    return "most of their values are zero" if patchy and many else None


def _likely_units(study: Study) -> list[str]:
    """Those that are named like units, then those that nest within the groups, then any other."""
    sheet, test = study.sheet, study.design.test
    factors = [
        name
        for name in sheet
        if name != test and is_factor(sheet[name]) and 1 < sheet[name].nunique() <= len(sheet) // 2
    ]
    named = [name for name in factors if named_like(name, UNIT_WORDS)]
    nested = [name for name in factors if not mixed_levels(study, name)[0]]
    nested.sort(key=lambda name: -sheet[name].nunique())
    shown = [each.name for each in suspects(study) if each.is_unit]
    return list(dict.fromkeys([*named, *nested] or shown))


def doubts(study: Study) -> list[Finding]:
    if study.design.unit or not (sign := sign_of_cells(study)):
        return []
    likely = _likely_units(study)
    counted = some(f"'{name}' has {study.sheet[name].nunique():,} levels" for name in likely)
    declare = (
        f"Add {option('unit', likely[0])}, or whichever column holds the donors, animals or "
        f"libraries ({counted})."
        if likely
        else "Add a column of the donors, animals or libraries, and declare it with --unit."
    )
    return [
        FAULT(
            f"The {len(study.sheet):,} samples look like single cells ({sign}), and no unit is "
            "declared. Cells from one source are not independent.",
            f"{declare} If they are not cells, or each was assigned to its group on its own, add "
            f"{option('dismiss', FAULT.code)}.",
            Remedy(unit=likely[0]) if likely else None,
        )
    ]
