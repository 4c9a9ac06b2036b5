"""Whether a method answers for all the strata in one table, and how it makes its lists."""

from dataclasses import replace

import numpy as np
import pandas as pd

from calibrant.methods.batched import DeviceMethod
from calibrant.methods.custom import JaxMethod
from calibrant.methods.protocol import Method
from calibrant.methods.table import OTHER_PARTS
from calibrant.referee.observed import observe
from calibrant.referee.settings import Settings
from calibrant.study import Study
from calibrant.study.hypotheses import OneTable
from calibrant.study.strata import bars_one_table


def _is_one_family(table: pd.DataFrame) -> bool:
    """Whether the method's adjusted p-values follow one ranking of all the strata's p-values."""
    ranked = table.dropna(subset=["pvalue", "padj"]).sort_values(["pvalue", "padj"])
    return bool(ranked["padj"].nunique() > 1 and (np.diff(ranked["padj"]) > -1e-6).all())


def as_one_table(study: Study, by: str, method: Method, settings: Settings) -> Study | None:
    """The study, to be judged whole. None if the method is to be given one stratum at a time.

    A script shows which it is written for by what it returns for the whole real study.
    """
    on_device = isinstance(method, JaxMethod | DeviceMethod)
    if on_device and not (isinstance(method, DeviceMethod) and method.needs == "by"):
        return None
    if bars_one_table(study) or settings.reports not in ("list", "pvalues"):
        return None
    return with_lists(replace(study, design=replace(study.design, by=by)), method, settings)


def with_lists(study: Study, method: Method, settings: Settings) -> Study | None:
    """A study with strata, and how the method makes its lists. None if it answers for no two."""
    with method.prepare(study, settings.level) as runner:
        observed = observe(study, settings, runner, 1)
    if isinstance(observed, str):  # one that misspells its strata is meant to be one table
        return study if OTHER_PARTS in observed else None
    table = observed.table.dropna(subset="pvalue")
    if table.index.unique("part").size < 2:
        return None
    adjusted = "padj" if settings.reports == "list" else "pvalue"
    called = table["called"] if "called" in table else table[adjusted] <= settings.level
    together = settings.reports == "list" and _is_one_family(table)
    return replace(study, one_table=OneTable(together, tuple(table[called].index.unique("part"))))
