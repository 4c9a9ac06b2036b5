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


def loads(content: bytes) -> pd.DataFrame:
    table = pd.read_csv(
        io.BytesIO(content),
        sep="\t",
        converters={0: lambda name: re.sub(f"^'{_FORMULA}", "", name)},
        float_precision="round_trip",
        keep_default_na=False,
        na_values={"estimate": "NA", "pvalue": "NA", "padj": "NA"},
    )
    return table.set_index(table.columns[0])
