"""What a result has rows for. A draw's truth has one value for each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray


@dataclass(frozen=True)
class OneTable:
    """How a method that answers for all the strata at once made its real list."""

    together: bool
    """Whether it adjusts over all the strata as one family."""
    listed: tuple[str, ...]
    """The strata in which it has discoveries."""


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """One for each name: a feature, a set of features or a cell type. Or one in each part.

    Results and truths hold only the testable ones, part after part.
    """

    names: pd.Index
    testable_names: NDArray[np.bool_]
    noun: str = "feature"
    """What a name is of, for messages."""
    parts: tuple[str, ...] = ()
    """Contrasts or strata, if one table answers for several."""
    part_column: str = ""
    """The column in which a script's table names the part."""
    apart: bool = False
    """Whether each part is a list with its own promise. Otherwise all are one family."""

    @cached_property
    def index(self) -> pd.Index:
        if not self.parts:
            return self.names.rename("feature")
        return pd.MultiIndex.from_product([self.parts, self.names], names=["part", "feature"])

    @cached_property
    def testable(self) -> NDArray[np.bool_]:
        """Which rows of `index` are."""
        return np.tile(self.testable_names, len(self.parts) or 1)

    @property
    def count(self) -> int:
        """The length of a result."""
        return int(self.testable.sum())

    @property
    def lists(self) -> int:
        """How many equal runs of a result are each adjusted on their own."""
        return len(self.parts) if self.apart else 1
