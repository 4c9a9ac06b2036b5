"""What the referee needs of a family of nulls."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import jax
import numpy as np
from numpy.typing import NDArray

from calibrant.methods.protocol import Draws, Method
from calibrant.nulls import signal
from calibrant.nulls.relabel import Tie
from calibrant.study import Study


class Family(ABC):
    """The nulls that one study calls for, built on one fit."""

    study: Study
    names: tuple[str, ...]
    """The nulls that a method must pass under. The first also serves the positive control."""
    reference: Method
    """A method known to be sound under them: the negative control."""
    claims: tuple[str, ...] = ("fdr", "fwer", "pvalue")
    """The claims that its truth can judge."""
    follows_sheet = False
    """Whether declaring another column of the sheet would change the draws."""
    noise_ratio: tuple[float, ...] = (1.0,)
    """The typical variance in each level but the reference, over that in the reference."""
    curved: tuple[str, ...] = ()
    """The continuous adjustments that act on a curve in the draws."""

    def operating(self, found: bool) -> signal.Name:
        """What to plant for the gates, given whether the method found anything in the real data."""
        return "matched" if found else "standard"

    def correlated(self) -> "Family | None":
        """If these draws lack a correlation that the real features have, the draws with it."""
        return None

    def tie(self, tie: Tie) -> None:
        """Make its draws those of one stratum: for one key, a unit moves alike in all of them."""
        raise NotImplementedError

    @abstractmethod
    def draw(
        self, null: str, planting: signal.Name, key: jax.Array, indices: NDArray[np.int32]
    ) -> tuple[Draws, jax.Array]:
        """The draws at `indices`, each of which depends on `key` and its index alone.

        Beside them come the true effects, replicates by features, on the scale that methods report
        (log2 for counts). Zero marks a null feature, and NaN one that is not scored.
        """

    @abstractmethod
    def describe(self, names: Sequence[str], planting: signal.Name) -> list[str]:
        """Plain sentences on how the draws were made."""
