"""From what the user has to a study."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, cast, get_args

import pandas as pd

from calibrant.errors import InputError, option, unknown
from calibrant.study import events, kinds, matrix
from calibrant.study.design import Design
from calibrant.study.formats import cls, h5ad
from calibrant.study.levels import names_tell_reference
from calibrant.study.match import match, samples_among
from calibrant.study.read import Given, gather
from calibrant.study.sets import read_sets
from calibrant.study.sheet import select, settle
from calibrant.study.sparse import is_large
from calibrant.study.spelling import unify
from calibrant.study.study import Kind, Source, Study
from calibrant.study.tally import tally, with_all_columns


def text_labels(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(table.index.map(str)).set_axis(table.columns.map(str), axis="columns")


def _require_usable(sheet: pd.DataFrame, path: Path | None) -> None:
    if not len(sheet):
        raise InputError(f"{path or 'The sheet'} has no data in it.")
    if len(twice := sheet.columns[sheet.columns.duplicated()]):
        raise InputError(f"The sheet has '{twice[0]}' twice. Give each column its own name.")


def _sheet_for(data: pd.DataFrame, given: Given, design: Design) -> pd.DataFrame:
    """The sheet with ids as text. A method that finds its own groups needs none."""
    sheet = given.sheet.data
    if sheet is None and not design.test:
        samples = samples_among(data.columns)
        return pd.DataFrame({"sample": samples}, index=samples)
    if not isinstance(sheet, pd.DataFrame) or (design.test and not sheet.shape[1]):
        lack = f"{given.samples} has one column only" if given.samples else "The data have no sheet"
        raise InputError(
            f"{lack}. Give --samples: a table with the samples' ids in its first column, and a "
            f"column '{design.test}'."
        )
    if given.sheet.format == cls.FORMAT:
        samples = samples_among(data.columns)
        if len(samples) != len(sheet):
            raise InputError(
                f"{given.samples} has {len(sheet):,} labels, and the matrix {len(samples):,} "
                "samples. It needs one label for each, in order."
            )
        return sheet.set_axis(samples)
    _require_usable(sheet, given.samples)
    return text_labels(sheet)


def _with_sets(study: Study, path: Path) -> Study:
    """The design is shown and stored, so it keeps only the file's name."""
    sets, notes = read_sets(path, study.data.index, study.varying)
    design, source = replace(study.design, sets=path.name), replace(study.source, sets=path)
    return replace(study, design=design, source=source, notes=(*study.notes, *notes), sets=sets)


def _selected(
    sheet: pd.DataFrame, design: Design, where: Mapping[str, Sequence[str]]
) -> tuple[pd.DataFrame, list[str]]:
    used = (*design.columns, *design.test.split(":"), design.abundance or "", *where)
    sheet, notes = unify(sheet, used, exact=design.factor)
    return select(sheet, where), notes


def _settled(sheet: pd.DataFrame, design: Design) -> tuple[pd.DataFrame, Design, list[str]]:
    """With notes on the choices that were made."""
    chosen, notes = design.levels is not None or design.joint or design.contrast, []
    sheet, design = settle(sheet, design)
    if design.levels and not (chosen or design.interaction or names_tell_reference(design.levels)):
        notes.append(
            f"The names of the levels do not say which is the reference, so it is "
            f"'{design.levels[0]}'. For effects the other way round, give "
            f"{option('levels', ','.join(design.levels[::-1]))}."
        )
    if design.event:
        notes.append(events.coding(sheet[design.event]))
    return sheet, design, notes


def _of_cells(given: Given, design: Design, where: Mapping[str, Sequence[str]]) -> Study:
    """The study of how many cells of each type each sample has."""
    whole = with_all_columns(given.sheet.data.rename(columns=str), design)
    _require_usable(whole, given.data)
    cells, spelling = _selected(whole, design, where)
    counts, sheet, counting = tally(cells, design)
    typing = {
        name: tuple(column for column in getattr(design, name) if column in sheet)
        for name in ("ignore", "factor", "numeric")
    }
    sheet, design, choices = _settled(sheet, replace(design, **cast(dict[str, Any], typing)))
    source = Source(given.data, formats=(given.sheet.format, ""), sheet=whole[:0])
    notes = *given.sheet.notes, *spelling, *counting, *choices
    study = Study(counts, sheet, design, "counts", notes, source)
    if study.varying.sum() < 2:
        raise InputError(f"Fewer than two levels of '{design.abundance}' vary between the samples.")
    return study


def load(
    data: Any,
    samples: pd.DataFrame | str | PathLike[str] | None,
    design: Design,
    *,
    where: Mapping[str, Sequence[str]] | None = None,
    layer: str | None = None,
    kind: Kind | None = None,
) -> Study:
    """Read, join and type a study.

    `data` is a DataFrame, an AnnData, a file or a folder; or what `gather` has read of one.
    """
    cells_only = bool(design.abundance)
    given = data if isinstance(data, Given) else gather(data, samples, layer, cells_only)
    if cells_only:
        return _of_cells(given, design, where or {})
    data, name, where = given.matrix.data, str(given.data or "The matrix"), where or {}
    annotated, stored = None if isinstance(data, pd.DataFrame) else data, None
    if annotated is not None:
        if is_large(values := h5ad.values_of(annotated, given.layer)):
            # The samples are matched and selected by their row numbers.
            stored = values, annotated.var_names.map(str)
            data = pd.Series(range(annotated.n_obs), annotated.obs_names).to_frame().T
        else:
            data = h5ad.table_of(annotated, given.layer)
    if data.empty:
        raise InputError(f"{name} has no data in it.")

    data, reading = text_labels(data), [*given.matrix.notes, *given.sheet.notes]
    if (named := matrix.ids_after_numbers(data)) is not None:
        data = data.iloc[:, 1:].set_axis(named)
        reading.append(f"The matrix's ids are in its column '{named.name}', after row numbers.")
    ids, whole = data.columns, _sheet_for(data, given, design)
    try:
        data, sheet, matching = match(data, whole)
    except InputError as error:
        raise InputError(" ".join((str(error), *reading))) from error
    if not design.test and (design.columns or design.levels):
        raise InputError("A design needs its tested column: give --test.")
    sheet, spelling = _selected(sheet, design, where)
    sheet, design, choices = _settled(sheet, design)
    if kind not in (None, *get_args(Kind)):
        raise unknown("kind", str(kind), get_args(Kind))
    kind = given.matrix.kind or kind
    if stored:
        data, cleaning = matrix.clean_sparse(*stored, data.iloc[0][sheet.index], kind, name)
    else:
        data, headers = matrix.without_headers(data[sheet.index], sheet)
        data, cleaning = matrix.clean(data, name)
        cleaning += headers
    if kind is None:
        kind = kinds.kind_of(data, name)
        cleaning += kinds.doubts(data, kind)
    kinds.require_possible(data, kind, name)
    zeros_missing = kinds.zeros_mean_missing(data, kind)
    if kind != "counts" and isinstance(data, pd.DataFrame):
        data = data.astype(float)  # draws of whole intensities are not whole
    if annotated is not None:
        annotated = annotated[ids.isin(sheet.index)] if sheet.index.isin(ids).all() else None
    read = given.matrix
    formats = read.format, given.sheet.format
    source = Source(given.data, given.samples, annotated, read.variants, formats, read.parts, whole)
    cleaning += kinds.notes_on_gaps(data, zeros_missing)
    notes = (*reading, *matching, *spelling, *choices, *cleaning)
    study = Study(data, sheet, design, kind, notes, source, zeros_missing)
    if not study.varying.any():
        raise InputError(f"Every feature of {name} is constant, so there is nothing to test.")
    return _with_sets(study, Path(design.sets)) if design.sets else study
