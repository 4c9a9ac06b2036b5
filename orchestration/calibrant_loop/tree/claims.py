"""Finding the statistical claims in a step's outputs. No agent has a say in it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from calibrant.study import Study
from calibrant.toolkit.methods import PVALUE, Result, result_of
from calibrant_loop.agents.summaries import table_format
from calibrant_loop.blocks.inside import read_table

_CLAIMING = re.compile(
    r"\b(p\W?val(ue)?s?|p\W?adj\w*|adj\W?p|fdr|fwer|q\W?val(ue)?s?|auc|auroc|significant"
    r"|(ci|conf)\W?(low|lower|high|upper))\b"
)
_COUNTING = re.compile(r"\b(n|num|number|count|threshold|cut ?off|level)\b")
_STATED = re.compile(
    r"""(?i)(?<![a-z])(p|p[-_. ]?val(ue)?|auc|auroc)["']?\s*"""
    r"([=:]|<(?!=?\s*0?\.(05|01|10?)\b))\s*\[?(0?\.\d|\d(\.\d+)?e-)"
)
"""A probability that is stated, and is not a customary threshold."""
_TEXT = ".md", ".txt", ".json", ".html", ".yaml", ".yml"


class Claim(NamedTuple):
    file: str
    kind: str | None
    """`p` or `auc`. None if it is in no form that the referee can judge."""


def _in_columns(file: str, names: list[str]) -> Iterator[Claim]:
    bare = [re.sub(r"[\W_]", "", name.lower()) for name in names]
    spaced = [name.lower().replace("_", " ") for name in names]
    if any(re.fullmatch(PVALUE, name) for name in bare):
        yield Claim(file, "p")
    elif "auc" in bare:
        yield Claim(file, "auc")
    elif any(_CLAIMING.search(name) and not _COUNTING.search(name) for name in spaced):
        yield Claim(file, None)


def _holds_tests(path: Path) -> bool:
    """scanpy leaves its tests in `uns`."""
    import h5py

    with h5py.File(path) as file:
        names = list[str]()
        file.visit_links(names.append)
    return any(re.fullmatch(r"uns/.*/pvals(_adj)?", name) for name in names)


def claims_in(files: Mapping[str, Path], study: Study) -> Iterator[Claim]:
    """A column of the user's own sheet or matrix is no claim, whatever it is called."""
    given = {*study.sheet.columns, *study.data.columns, *study.data.index}
    for name, path in files.items():
        with suppress(ValueError, OSError, EOFError):
            if table_format(path) or path.suffix == ".parquet":
                columns = map(str, read_table(path).columns)
                yield from _in_columns(name, [each for each in columns if each not in given])
            elif path.suffix == ".h5ad" and _holds_tests(path):
                yield Claim(name, None)
            elif path.suffix.lower() in _TEXT:
                text = path.read_text("utf-8", "replace")
                header = text.partition("\n")[0].split("\t")
                if _STATED.search(text) or (len(header) > 1 and any(_in_columns(name, header))):
                    yield Claim(name, None)


def result_in(path: Path, study: Study) -> Result:
    """Raises TableError if the table is not one that the referee reads."""
    return result_of(read_table(path), study)


def agree(result: Result, study: Study, certified: pd.DataFrame) -> bool:
    """Whether the step's own table holds the numbers that the referee got."""
    if result.auc is not None:
        return bool(np.isclose(result.auc, certified["estimate"].iloc[0]))
    own = {"pvalue": np.exp(result.log_p), **result._asdict()}
    theirs = certified[study.hypotheses.testable]
    return all(
        np.allclose(values, theirs[name], rtol=1e-4, atol=1e-12, equal_nan=True)
        for name, values in own.items()
        if values is not None and name in theirs
    )
