"""What a model may see of a study and of files: their structure, and never the matrix."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from calibrant.study import Study
from calibrant.toolkit.referee import null_hypothesis
from calibrant.toolkit.studies import describe

LEVELS, COLUMNS, TEXT = 12, 40, 3000
TABLES = {".csv": ",", ".tsv": "\t"}
_PROSE = ".md", ".txt", ".json", ".log"
_NUMBER = r"[-+]?\d[\d.]*(?:[eE][-+]?\d+)?"
_ROW = re.compile(rf"{_NUMBER}(?:[\s,;|]+{_NUMBER}){{5,}}")


def _column(column: pd.Series) -> str:
    gaps = f", {column.isna().sum()} missing" if column.isna().any() else ""
    if pd.api.types.is_numeric_dtype(column):
        return f"numbers from {column.min():.3g} to {column.max():.3g}{gaps}"
    counts = column.value_counts(sort=False)
    if len(counts) > LEVELS or counts.max() == 1:
        return f"a factor of {len(counts)} levels{gaps}"
    return ", ".join(f"{level} ({count})" for level, count in counts.items()) + gaps


def _question(study: Study) -> dict[str, Any]:
    """Empty for the usual one. The prompts say what each of its `options` calls for."""
    design, hypotheses = study.design, study.hypotheses
    if not design.asked:
        return {}
    question: dict[str, Any] = {
        "options": design.asked,
        "null hypothesis": null_hypothesis(design),
        "one row per": hypotheses.noun,
        "row ids, for example": list(hypotheses.names[:3]),
    }
    if design.sets:
        question["null hypothesis"] = "self-contained or competitive, as the method chooses"
    if hypotheses.parts:
        question |= {"part column": hypotheses.part_column, "parts": hypotheses.parts}
    for name in ("threshold", "event"):
        question |= {name: getattr(design, name)} if name in design.asked else {}
    return {"Question": question}


def of_study(study: Study) -> dict[str, Any]:
    understood = [line for line in describe(study) if line[0] != "Note"]
    return {
        **dict(understood),
        **_question(study),
        "Form": "a table" if study.source.annotated is None else "AnnData",
        "Feature ids, for example": list(study.data.index[:3]),
        "Columns of the sheet": {name: _column(study.sheet[name]) for name in study.sheet},
    }


def excerpt(text: str) -> str:
    """The end of a log or a note. A run of six numbers may be a row of the matrix, so it goes."""
    shown = _ROW.sub("[numbers left out]", text[-4 * TEXT :])
    return shown if len(shown) <= TEXT else f"[...]\n{shown[-TEXT:]}"


def table_format(path: Path) -> str | None:
    """The separator of a text table."""
    return TABLES.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def _of_file(path: Path, ids: Collection[str], prose: bool) -> str:
    size = f"{path.stat().st_size:,} bytes"
    if separator := table_format(path):
        try:
            table = pd.read_csv(path, sep=separator, low_memory=False)
        except (ValueError, OSError, EOFError) as error:
            return f"{size}, not readable as a table: {type(error).__name__}"
        own = [name for name in table.columns if re.sub(r"\W|^X", "", name) not in ids]
        names = [f"{name} ({table[name].dtype})" for name in own]
        names += [f"{count} named by sample"] if (count := len(table.columns) - len(own)) else []
        listed = f": {', '.join(names)}" if len(own) <= COLUMNS else ""
        return f"{size}, {len(table):,} rows, {len(table.columns):,} columns{listed}"
    if prose and path.suffix.lower() in _PROSE:
        return f"{size}:\n{excerpt(path.read_text('utf-8', 'replace'))}"
    return size


def of_files(files: Mapping[str, Path], ids: Iterable[str], prose: bool = False) -> dict[str, str]:
    """Sizes; tables' shapes and columns, less the samples' `ids`; with `prose`, notes' text."""
    bare = {re.sub(r"\W|^X", "", each) for each in ids}  # as R may have respelled them
    return {name: _of_file(path, bare, prose) for name, path in files.items()}
