"""What a worker is to do with each draw of one study."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from numpy.typing import NDArray

from calibrant.methods.sparse_draws import SparseDraw
from calibrant.runners.workers.inside.exchange import Record
from calibrant.study import Study


class Draw(NamedTuple):
    x: NDArray[Any]
    y: NDArray[Any] | SparseDraw | None

    def data(self, study: Study) -> pd.DataFrame:
        """Real fractions pass through float32 as a draw's do, or their digits would tell."""
        fractions = self.y is None and study.dtype.kind == "f"
        return study.data_with(study.y if fractions else self.y)


@dataclass(frozen=True)
class Task:
    orders: Record
    """What the worker reads when it starts."""
    give: Callable[[Draw, Path], None]
    """Puts a draw in a worker's `given` folder."""
    read: Callable[[bytes], pd.DataFrame]
    """Reads a worker's answer. Raises TableError if it is not a table."""
    must_read: tuple[list[Path], ...] = ()
    """Per input, the user's files whose copies hold it. Without any one input, a run must fail."""
    must_spare: tuple[Path, ...] = ()
    """Files of the user's that a run must not write."""
