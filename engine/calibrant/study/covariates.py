"""Everything in a model except the tested variable, as columns of numbers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.errors import InputError, unknown
from calibrant.study.sheet import is_factor, require_complete
from calibrant.study.study import Study

Matrix = NDArray[np.floating]


def encode(sheet: pd.DataFrame, columns: Sequence[str]) -> Matrix:
    """Treatment coding for factors; numbers are centred."""
    parts = [
        pd.get_dummies(sheet[name], drop_first=True)
        if is_factor(sheet[name])
        else sheet[name] - sheet[name].mean()
        for name in columns
    ]
    return np.column_stack([np.empty((len(sheet), 0)), *parts]).astype(np.float64)


def independent(matrix: Matrix) -> Matrix:
    """Drop each column that the ones before it determine."""
    basis = np.zeros((len(matrix), 0))
    kept = []
    for index, column in enumerate(matrix.T):
        rest = column - basis @ (basis.T @ column)
        if np.linalg.norm(rest) > 1e-6 * np.linalg.norm(column):
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
            kept.append(index)
    return matrix[:, kept]


def determines(matrix: Matrix, columns: NDArray[np.floating]) -> bool:
    """Whether `columns` lie in the span of `matrix`."""
    both = np.column_stack([matrix, columns])
    return bool(independent(both).shape == independent(matrix).shape)


def estimable(matrix: Matrix, columns: NDArray[np.floating]) -> bool:
    """Whether each of `columns` adds something to `matrix`, which is of full rank."""
    both = np.column_stack([matrix, columns])
    return bool(independent(both).shape == both.shape)


def _from_formula(study: Study, formula: str) -> Matrix:
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    from calibrant.study.formula import require_data

    design, test = study.design, study.design.test
    try:
        require_data(formula, study.sheet.columns)
        parsed = Formula(formula)
        if not isinstance(parsed, SimpleFormula):
            raise InputError(f"The formula '{formula}' must have one side only, as in '~ {test}'.")
        uses = {term: sorted(map(str, SimpleFormula([term]).required_variables)) for term in parsed}
        for name in {name for names in uses.values() for name in names}:
            if name not in study.sheet:
                raise unknown("column", name, study.sheet.columns)
            require_complete(study.sheet, [name])
        parts = set(design.interaction) or {test}
        tested = [term for term in parsed if parts <= set(uses[term])]
        plain = {*parts, *(f"C({name})" for name in parts)}
        own = [t for t in tested if {str(f).strip("`") for f in t.factors} <= plain]
        if not (tested if design.within else own == tested and len(own) == 1):
            raise InputError(
                f"The formula '{formula}' must hold '{test}' once, as a term of its own. To test "
                "it at one level of another factor use --within, and for an interaction --test A:B."
            )
        rest = SimpleFormula([term for term in parsed if term not in tested])
        matrix = rest.get_model_matrix(study.sheet, na_action="raise", output="numpy")
    except InputError:
        raise
    except (FormulaicError, SyntaxError, ValueError) as error:
        raise InputError(f"Cannot use the formula '{formula}': {error}") from error
    if not np.isfinite(matrix).all():
        raise InputError(f"The formula '{formula}' gives values that are not finite.")
    return np.asarray(matrix, dtype=np.float64).reshape(len(study.sheet), -1)


def covariates(study: Study, formula: str | None = None) -> Matrix:
    """The intercept, the levels outside the contrast, and the adjustments; of full rank.

    The adjustments are the design's unless `formula` gives others. Relabelling changes none of
    these columns, so a model matrix is always this with the tested variable appended.
    """
    sheet, design = study.sheet, study.design
    cells = sheet[[*filter(None, [design.test]), *design.crossed]][~study.compared]
    cell = np.full(len(sheet), -1)
    if len(cells):
        cell[~study.compared] = pd.MultiIndex.from_frame(cells).factorize(sort=True)[0]
    outside = cell[:, None] == np.arange(cell.max() + 1)
    adjust = encode(sheet, design.adjust) if formula is None else _from_formula(study, formula)
    return independent(np.column_stack([np.ones(len(sheet)), outside, adjust]))
