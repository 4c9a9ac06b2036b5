"""Tab-separated tables at full precision, in which a name is never a spreadsheet's formula."""

import io
import re

import pandas as pd

# A name that already starts with the guard gets another, so that guarding can be undone.
_FORMULA = r"(?='*[=+\-@\t\n])"


def dumps(table: pd.DataFrame, index: str) -> str:
    names = table.index.map(str).str.replace("\r", "\n")  # a bare return would go unquoted
    guarded = table.set_axis(names.str.replace(f"^{_FORMULA}", "'", regex=True))
    return str(guarded.to_csv(sep="\t", na_rep="NA", index_label=index, lineterminator="\n"))


def _value(text: str) -> float | bool:
    return text == "True" if text in ("True", "False") else float(text.replace("NA", "nan"))


def loads(content: bytes) -> pd.DataFrame:
    text = pd.read_csv(io.BytesIO(content), sep="\t", dtype=str, na_filter=False)
    names = [re.sub(f"^'{_FORMULA}", "", name) for name in text.iloc[:, 0]]
    return text.iloc[:, 1:].map(_value).set_axis(pd.Index(names, name=text.columns[0]))
