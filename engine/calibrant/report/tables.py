"""Tab-separated tables at full precision, in which a name is never a spreadsheet's formula."""

import io
import re

import pandas as pd

# A name that already starts with the guard gets another, so that guarding can be undone.
_FORMULA = r"(?='*[=+\-@\t\n])"
_PART = "part"


def _guarded(name: object) -> str:
    return re.sub(f"^{_FORMULA}", "'", str(name).replace("\r", "\n"))  # a return goes unquoted


def dumps(table: pd.DataFrame, index: str, contrast: str = "") -> str:
    """The `contrast` is a last column, so that it stays with rows that are copied elsewhere."""
    if isinstance(table.index, pd.MultiIndex):
        table, index = table.reset_index(1), _PART
        table = table.assign(feature=table["feature"].map(_guarded))
    guarded = table.set_axis(table.index.map(_guarded))
    if contrast:
        guarded = guarded.assign(contrast=_guarded(contrast))
    return str(guarded.to_csv(sep="\t", na_rep="NA", index_label=index, lineterminator="\n"))


def _value(text: str) -> float | bool:
    return text == "True" if text in ("True", "False") else float(text.replace("NA", "nan"))


def loads(content: bytes) -> pd.DataFrame:
    text = pd.read_csv(io.BytesIO(content), sep="\t", dtype=str, na_filter=False)
    text = text.drop(columns="contrast", errors="ignore")
    keys = list(text.columns[: 2 if text.columns[0] == _PART else 1])
    text[keys] = text[keys].map(lambda name: re.sub(f"^'{_FORMULA}", "", name))
    return text.set_index(keys).map(_value)
