"""A pair of study and method, and its true error rates. Nothing here uses Calibrant."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.stats import false_discovery_control

LEVEL = 0.05

Data = pd.DataFrame | AnnData


class Pair(NamedTuple):
    name: str
    study: Callable[[np.random.Generator], tuple[Data, pd.DataFrame | None, np.ndarray]]
    """A fresh study: features by samples, the sheet, and which features truly change.

    An AnnData holds its own sheet. If the hypotheses are not the features, the last is a Series
    with the index of a result.
    """
    method: Callable[[Data, pd.DataFrame], pd.Series | pd.DataFrame]
    """`analyze(data, samples)`: p-values by feature, or a table with `pvalue` and maybe `padj`."""
    options: dict[str, Any]
    """The design, as `calibrant.check` takes it."""
    built_in: str | None = None
    """The same method as one of Calibrant's own, to be judged too."""
    studies: int = 400
    """How many fresh studies measure the true rates."""


class Rates(NamedTuple):
    false_positive: float
    false_discovery: float

    @property
    def truth(self) -> str:
        """Sound is within a fifth of nominal, and flawed is over the bound."""
        worst = max(self) / LEVEL
        return "flawed" if worst > 1.5 else "sound" if worst <= 1.2 else "between"


def errors(result: pd.Series | pd.DataFrame, changed: pd.Series) -> tuple[float, float]:
    """One study's false positive rate, and the share of its list that is false."""
    table = result.to_frame("pvalue") if isinstance(result, pd.Series) else result
    table = table.dropna(subset="pvalue")
    null = ~changed[table.index].to_numpy()
    p = table["pvalue"].to_numpy(float)
    listed = np.asarray(table["padj"] if "padj" in table else false_discovery_control(p)) <= LEVEL
    return np.mean(p[null] <= LEVEL), np.sum(listed & null) / max(listed.sum(), 1)


def true_rates(pair: Pair, studies: int | None = None) -> Rates:
    """From fresh studies, none of which the referee judges."""
    found = []
    for index in range(studies or pair.studies):
        data, samples, changed = pair.study(np.random.default_rng([1, index]))
        samples, ids = (
            (data.obs, data.var_names) if isinstance(data, AnnData) else (samples, data.index)
        )
        truth = changed if isinstance(changed, pd.Series) else pd.Series(changed, ids)
        found.append(errors(pair.method(data, samples), truth))
    return Rates(*np.nanmean(found, axis=0))
