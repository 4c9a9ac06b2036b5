"""Turns the tables that an outside method returns into results."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.errors import some
from calibrant.methods.protocol import Batch, Result
from calibrant.study import Study
from calibrant.study.matrix import SUMMARY_ROWS

# Each pattern must match a whole column name, in lower case and without its punctuation.
PVALUE = "p|pvals?|pvalues?"
PADJ = f"({PVALUE})adj(ust|usted)?|adj(usted)?({PVALUE})|fdr|fwer|qvals?|qvalues?"
CALLED = "called|significant"
ESTIMATES = ("estimate", "(avg)?log2?(fc|foldchanges?)|lfc")
INTERVAL = {"ci_low": "ci(l|low|lower)|conflow|lower", "ci_high": "ci(r|high|upper)|confhigh|upper"}
FEATURE = "names|(feature|gene|probe|(gene)?set|pathway|term)s?(id|name)?|id|rownames"
LIKE_PADJ = ".*(padj|adjp|adjust|fdr|qval|bonferroni|holm).*|.*p.*(adj|corrected).*|bh|q"

TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
ROUNDING = 1e-6
LONGEST_ERROR = 2000
NO_PVALUE = "It gave no p-value for any feature."
OTHER_PARTS = "and may only hold"
LOOSEST_CUT = 0.25
BY_CHANCE = 1e-4

Numbers = NDArray[np.float64]


class TableError(ValueError):
    """A table that cannot be read as a result. It fails one replicate."""


def _named(table: pd.DataFrame, pattern: str) -> list[pd.Series]:
    return [
        column
        for name, column in table.items()
        if re.fullmatch(pattern, re.sub(r"[\W_]", "", str(name).lower()))
    ]


def _numbers(column: pd.Series) -> Numbers:
    try:
        return np.asarray(column.to_numpy(dtype=np.float64, na_value=np.nan))
    except (TypeError, ValueError) as error:
        raise TableError(f"The column '{column.name}' must hold numbers: {error}.") from error


def _probabilities(column: pd.Series) -> Numbers:
    values = _numbers(column)
    if (outside := (values < 0) | (values > 1 + ROUNDING)).any():
        raise TableError(
            f"The column '{column.name}' has {outside.sum():,} values outside [0, 1], such as "
            f"{values[outside][0]:g} for '{column.index[outside][0]}'."
        )
    return np.minimum(values, 1)


def _flags(column: pd.Series) -> Numbers:
    if not pd.api.types.is_numeric_dtype(column):
        column = column.astype(object).map(lambda word: TRUTH.get(str(word).lower(), word))
    values = pd.to_numeric(column, errors="coerce").astype(np.float64).mask(column.isna(), 0)
    if (other := ~values.isin([0, 1])).any():
        raise TableError(
            f"The column '{column.name}' must be true or false, not '{column[other].iloc[0]}'."
        )
    return _numbers(values)


def _agreed(table: pd.DataFrame, pattern: str, role: str) -> Numbers | None:
    """The one column that plays a role. To pick among rivals would be to judge the wrong list."""
    columns = _named(table, pattern)
    values = [(_flags if role == "called" else _probabilities)(column) for column in columns]
    if any(not np.array_equal(values[0], other, equal_nan=True) for other in values[1:]):
        raise TableError(
            f"The columns {some(column.name for column in columns)} differ, and each could be "
            f"'{role}'. Return only the one that you report."
        )
    return values[0] if values else None


def _holds_probabilities(column: pd.Series) -> bool:
    values = pd.to_numeric(column.astype(object), errors="coerce").dropna()
    return len(values) > 0 and bool(values.between(0, 1).all())


def _as_ids(values: pd.Index | pd.Series) -> pd.Index:
    if values.dtype.kind == "f":
        values = pd.Series(values).convert_dtypes()
    return pd.Index(values).astype(str)


def _possible_ids(table: pd.DataFrame) -> Iterator[pd.Index]:
    """Likeliest first. Row numbers can pass for numeric ids, so a named column outranks them."""
    index = _as_ids(table.index)
    if not all(name.isdigit() for name in index):
        yield index
    yield from map(_as_ids, _named(table, FEATURE))
    yield index
    yield from (_as_ids(column) for _, column in table.items() if column.dtype.kind == "O")


def _rule_row(table: pd.DataFrame) -> Numbers:
    """An estimate and its interval. A missing number is no failure: it meets no rule."""
    columns = [_named(table, pattern) for pattern in ("estimate", *INTERVAL.values())]
    if not columns[0]:
        raise TableError(
            "The row 'rule' needs the columns estimate, ci_low and ci_high. "
            f"Its columns are: {some(table.columns, 20) or 'none'}."
        )
    row = np.array([_numbers(found[0])[0] if found else np.nan for found in columns])
    if row[1] > row[2]:
        raise TableError(f"The interval runs backwards, from {row[1]:g} to {row[2]:g}.")
    return row


def _cut_by_significance(p: Numbers, features: int) -> bool:
    """Whether a table leaves out rows, and the rest all have p-values too small for chance."""
    given = p[~np.isnan(p)]
    if not len(given) or len(p) >= features:
        return False
    return bool(given.max() <= LOOSEST_CUT and given.max() ** len(given) <= BY_CHANCE)


class Tables:
    """Reads one method's tables on one study."""

    def __init__(self, study: Study, level: float = 0.05) -> None:
        self._level = level
        self._hypotheses = hypotheses = study.hypotheses
        self._features, self._varying = hypotheses.index, hypotheses.testable
        self._optional: list[str] | None = None

    def _parts(self, table: pd.DataFrame) -> NDArray[np.intp]:
        """The number of each row's part."""
        parts, name = pd.Index(self._hypotheses.parts), self._hypotheses.part_column
        if parts.empty or table.empty:
            return np.zeros(len(table), np.intp)
        columns = [column for key, column in table.items() if key in (name, "part", "level_0")]
        if not columns:
            raise TableError(
                f"The table needs a column '{name}' that says which of {some(parts)} each row is "
                f"for. Its columns are: {some(table.columns, 20) or 'none'}."
            )
        given = _as_ids(columns[0])
        places = parts.str.replace(" ", "").get_indexer(given.str.replace(" ", ""))
        if (places < 0).any():
            raise TableError(
                f"The column '{name}' holds {some(given[places < 0].unique())}, {OTHER_PARTS} "
                f"{some(parts, 20)}."
            )
        return np.asarray(places)

    def _rows(self, table: pd.DataFrame) -> NDArray[np.intp]:
        """Each row's place among the hypotheses; -1 for a counter's summary rows."""
        names, noun, strangers = self._hypotheses.names, self._hypotheses.noun, []
        starts = self._parts(table) * len(names)
        for ids in _possible_ids(table):
            rows: NDArray[np.intp] = names.get_indexer(ids)
            unknown = ids[rows < 0]
            unknown = unknown[~np.asarray(unknown.str.fullmatch(SUMMARY_ROWS), dtype=bool)]
            if len(unknown):
                strangers.append(unknown)
            elif (twice := pd.Index(starts + rows).duplicated() & (rows >= 0)).any():
                column = self._hypotheses.part_column
                raise TableError(
                    f"The table lists {some(ids[twice].unique())} more than once. Return one row "
                    f"per {noun}" + (f" and '{column}'." if column else ", for one contrast.")
                )
            else:
                return np.where(rows < 0, -1, starts + rows)
        raise TableError(
            f"The table has rows for {some(min(strangers, key=len))}, which are not {noun}s of "
            f"the data. Index it by the data's own ids, such as '{names[0]}'."
        )

    def result(self, table: pd.DataFrame) -> Result:
        """One replicate, over the testable hypotheses. Raises TableError if it is malformed."""
        nothing = np.full(self._varying.sum(), np.nan)
        if len(table) == 1 and table.index[0] == "rule" and "rule" not in self._hypotheses.names:
            return Result(nothing, nothing, rule=_rule_row(table))
        if len(table) == 1 and (given := _named(table, "auc")):
            (auc,) = _probabilities(given[0])
            if np.isnan(auc):
                raise TableError("The AUC is missing.")
            return Result(nothing, nothing, auc=auc)
        rows = self._rows(table)
        table = table[rows >= 0].set_axis(self._features[rows[rows >= 0]])

        def spread(values: Numbers) -> Numbers:
            full = np.full(len(self._features), np.nan)
            full[rows[rows >= 0]] = values
            return full[self._varying]

        p = _agreed(table, PVALUE, "pvalue")
        if p is None:
            raise TableError(
                "The table has no column of unadjusted p-values. Name it 'pvalue'. "
                f"Its columns are: {some(table.columns, 20) or 'none'}."
            )
        if len(p) and np.isnan(p).all():
            raise TableError(NO_PVALUE)
        padj, called = _agreed(table, PADJ, "padj"), _agreed(table, CALLED, "called")
        alike = list(filter(_holds_probabilities, _named(table, LIKE_PADJ)))
        if padj is None and called is None and alike:
            raise TableError(
                f"The column '{alike[0].name}' looks like adjusted p-values. If it is, name it "
                "'padj'; if not, leave it out."
            )
        estimates = [column for pattern in ESTIMATES for column in _named(table, pattern)]
        with np.errstate(divide="ignore"):
            log_p = np.log(spread(p))
        estimate = spread(_numbers(estimates[0])) if estimates else np.full_like(log_p, np.nan)
        untested = np.isnan(log_p)
        listed = None if called is None else spread(called) == 1
        if listed is not None and (hidden := listed & untested).any():
            names = some(self._features[self._varying][hidden])
            raise TableError(f"The table calls {names} but gives no p-value for them.")
        adjusted = None if padj is None else np.where(untested, np.nan, spread(padj))
        if listed is None and padj is not None and _cut_by_significance(p, len(log_p)):
            listed = ~untested  # A reader takes a file of hits for the list, whatever its padj.
        ends = {name: _named(table, pattern) for name, pattern in INTERVAL.items()}
        interval = {name: spread(_numbers(found[0])) for name, found in ends.items() if found}
        return Result(log_p, estimate, padj=adjusted, called=listed, **interval)

    def _mismatch(self, result: Result) -> str | None:
        """Every table must make its list in the way that the first one did."""
        if np.isnan(result.log_p).all() and result.auc is None and result.rule is None:
            return None
        given = [name for name in Result._fields[2:] if getattr(result, name) is not None]
        if "padj" in given and "called" in given:  # One table may be cut, and the next whole.
            given.remove("called")
        if self._optional is None:
            self._optional = given
        if given == self._optional:
            return None
        return (
            f"The table has {some(['pvalue', *given])} in this run, and had "
            f"{some(['pvalue', *self._optional])} before. Return the same columns every time."
        )

    def batch(self, outcomes: Sequence[Result | str]) -> Batch:
        """Stack results. Text in place of one is why that replicate failed: it tests nothing."""
        errors = [each if isinstance(each, str) else self._mismatch(each) for each in outcomes]
        results = [each for each in outcomes if not isinstance(each, str)]
        listing = ["called"] if any(each.called is not None for each in results) else []
        each, shapes = (int(self._varying.sum()),), {"auc": (), "rule": (3,)}
        fields = {
            name: np.full(
                (len(outcomes), *shapes.get(name, each)), False if name == "called" else np.nan
            )
            for name in ("log_p", "estimate", *(self._optional or ()), *listing)
        }
        for index, outcome in enumerate(outcomes):
            if isinstance(outcome, Result) and outcome.called is None and outcome.padj is not None:
                outcome = outcome._replace(called=outcome.padj <= self._level)
            for name, stacked in fields.items():
                if errors[index] is None and (values := getattr(outcome, name)) is not None:
                    stacked[index] = values
        return Batch(Result(**fields), tuple(error and error[-LONGEST_ERROR:] for error in errors))
