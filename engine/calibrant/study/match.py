"""Joining the matrix to the sheet on sample ids."""

import re
from collections.abc import Callable, Iterator
from itertools import takewhile

import pandas as pd

from calibrant.errors import InputError, some
from calibrant.study.spelling import folded

_ANNOTATION = re.compile(
    r"chr|chromosome|start|end|strand|(effective)?.?length|width|description|tx"
    r"|(gene|transcript).?(ids?|name|symbol|(bio)?type)|symbol|biotype",
    re.IGNORECASE,
)
_ADDED = re.compile(
    r"[bs]am|cram|f(ast)?q|gz|txt|tsv|csv|tab|cel|out|sort(ed)?\w*|aligned|trimmed|dedup|counts?"
    r"|reads\w*|quant|sf|htseq|star|r[12]|001|sample|x"
)
Ids = list[str]
Reading = Callable[[Ids, Ids], tuple[Ids, Ids] | None]
"""From the matrix's ids and the sheet's to keys that are equal for the same sample."""


def samples_among(names: pd.Index) -> Ids:
    return [name for name in names if not _ANNOTATION.fullmatch(name)]


def _each(rename: Callable[[str], str]) -> Reading:
    return lambda theirs, ours: (list(map(rename, theirs)), list(map(rename, ours)))


def _as_r_name(name: str) -> str:
    return re.sub(r"^(?=[\d_])", "X", re.sub(r"[^\w.]", ".", name))


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", f" {name} ")


def _shared_start(ids: Ids) -> int:
    return len(list(takewhile(lambda letters: len(set(letters)) == 1, zip(*ids, strict=False))))


def _cores(ids: Ids) -> Ids:
    start = _shared_start(ids)
    stop = _shared_start([name[start:][::-1] for name in ids])
    return [name[start : len(name) - stop] for name in ids]


def _says_more(ids: Ids, other: str) -> bool:
    """Whether all the ids have a word that is not in `other`, beside those that tools add."""
    start = _shared_start(ids)
    stop = _shared_start([name[start:][::-1] for name in ids])
    words = _words(f"{ids[0][:start]} {ids[0][len(ids[0]) - stop :]}").lower().split()
    return any(word not in other.lower() and not _ADDED.fullmatch(word) for word in words)


def _without_affixes(theirs: Ids, ours: Ids) -> tuple[Ids, Ids] | None:
    """Bare numbers match by chance: s1 to s6 with genes g1 to g6, or GSM11 with SRR21.

    And ids that each have a word of their own, as liver_1a and brain_1a do, are other samples.
    """
    if len(theirs) != len(ours):
        return None
    keys = _cores(theirs), _cores(ours)
    if _says_more(theirs, ours[0]) and _says_more(ours, theirs[0]):
        return None
    if all(map(str.isdigit, keys[1])) and keys[1][0] in keys[0]:
        pair = (_words(name).strip() for name in (ours[0], theirs[keys[0].index(keys[1][0])]))
        short, long = sorted(pair, key=len)
        if short not in long:
            return None
    return keys


def _within_names(theirs: Ids, ours: Ids) -> tuple[Ids, Ids] | None:
    """For a sheet of some of the files, or paths that hold the id twice."""
    if len(theirs) > 5000 or set(theirs) & set(ours) or any(map(str.isdigit, ours)):
        return None
    keys, names = list(theirs), list(map(_words, theirs))
    for sample, words in zip(ours, map(_words, ours), strict=True):
        holders = [at for at, name in enumerate(names) if words in name]
        if len(holders) != 1:
            return None
        keys[holders[0]] = sample
    return keys, ours


_READINGS: dict[str, Reading] = {
    "": _each(str),
    "apart from letter case and spaces": _each(folded),
    "as R would rename them": _each(_as_r_name),
    "without their common prefix and suffix": _without_affixes,
    "as parts of the matrix's names": _within_names,
}


def indexings(sheet: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """The sheet as it is, and then by each other column that could hold the ids."""
    yield sheet
    for name, column in sheet.select_dtypes(exclude=["number", "bool"]).items():
        if column.is_unique and column.notna().all():
            ids = pd.Index(column.astype(str).str.strip(), name=name)
            first = {} if sheet.index.name in (None, *sheet) else {sheet.index.name: sheet.index}
            if not ids.str.isdigit().all():  # replicate numbers would match s1, s2, s3
                yield sheet.drop(columns=name).assign(**first).set_axis(ids)


def _rows(reading: Reading, names: Ids, sheet: pd.DataFrame) -> dict[str, int] | None:
    """The sheet's row for each name that has one, if that leaves no row over."""
    keys = reading(names, list(sheet.index)) if len(sheet) <= len(names) else None
    if keys is None:
        return None
    theirs, ours = map(pd.Index, keys)
    if not (theirs.is_unique and ours.is_unique and ours.isin(theirs).all()):
        return None
    return {name: at for name, at in zip(names, ours.get_indexer(theirs), strict=True) if at >= 0}


def _join(
    reading: Reading, names: Ids, sheet: pd.DataFrame
) -> tuple[pd.DataFrame, dict[str, int]] | None:
    """The sheet by its column of ids, and its rows. The first column wins, unless it is numbers."""
    found = []
    for indexed in indexings(sheet):
        if rows := _rows(reading, names, indexed):
            found.append((indexed, rows))
            if indexed is sheet and not all(map(str.isdigit, sheet.index)):
                break
    if any(rows != found[0][1] for _, rows in found):
        columns = some(f"'{indexed.index.name or 'the first'}'" for indexed, _ in found)
        raise InputError(
            f"Several columns of the sheet could name the samples, and they disagree: {columns}. "
            "Make the right one its first column."
        )
    return found[0] if found else None


def _families(columns: pd.Index, ids: Ids) -> dict[str, str]:
    """What goes with every id in the names of columns, such as 'LFQ intensity'; and an example."""
    first, present = ids[0], set(columns)
    around = (name.partition(first) for name in columns if first and first in name)
    return {
        f"{before} {after}".strip(" ._-"): before + first + after
        for before, _, after in around
        if all(before + each + after in present for each in ids)
    }


def _mismatch(data: pd.DataFrame, sheet: pd.DataFrame) -> InputError:
    if sheet.index.has_duplicates:
        twice = some(
            name or "an empty id" for name in sheet.index[sheet.index.duplicated()].unique()
        )
        return InputError(f"The sheet lists {twice} more than once. Give each sample one row.")
    if data.index.name in sheet.index:
        return InputError(
            f"The matrix's first column must hold the ids of the features, but is the sample "
            f"'{data.index.name}'."
        )
    if len(families := _families(data.columns, list(sheet.index))) > 1:
        example = families.get("LFQ intensity") or next(iter(families.values()))
        return InputError(
            f"The matrix has several columns for each sample: {some(families, 12)}. Choose one "
            f"kind by naming the samples in the sheet as those columns are, such as '{example}'."
        )
    theirs = max(data.columns, data.index, key=lambda ids: sheet.index.isin(ids).sum())
    repeated = some(theirs[theirs.duplicated()].unique())
    titled = list(sheet.index.difference(theirs)) == [sheet.index[0]]
    return InputError(
        "A column of the sheet, best the first, must name the matrix's samples. Only in the sheet: "
        f"{some(name or 'an empty id' for name in sheet.index.difference(theirs)) or 'none'}. "
        f"Only in the matrix: {some(theirs.difference(sheet.index)) or 'none'}."
        + (f" Repeated in the matrix: {repeated}." if repeated else "")
        + (f" If '{sheet.index[0]}' starts the header, remove what is above it." if titled else "")
    )


def match(data: pd.DataFrame, sheet: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Return features by samples, the sheet in the same order, and what had to be assumed.

    Every row of the sheet needs its sample in the matrix; samples keep the matrix's order. The
    plainest reading wins, so row numbers never displace a column of the real ids.
    """
    for how, reading in _READINGS.items():
        for turned, names in ((False, data.columns), (True, data.index)):
            if (found := _join(reading, samples_among(names), sheet)) is None:
                continue
            indexed, rows = found
            notes = [f"Sample ids were matched {how}."] if how else []
            if indexed is not sheet:
                notes.append(f"Sample ids are in the sheet's column '{indexed.index.name}'.")
            if turned:
                notes.append("The matrix has its samples in rows.")
            if len(left := names.difference(list(rows), sort=False)):
                notes.append(f"Not in the sheet, so left out: {some(left)}.")
            table = (data.loc[list(rows)].T if turned else data[list(rows)]).infer_objects()
            indexed = indexed.iloc[list(rows.values())]
            return table.set_axis(indexed.index, axis="columns"), indexed, notes
    raise _mismatch(data, sheet)
