"""The built-in model, set by a few parameters where there are no data to fit it to."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from math import inf, log
from numbers import Real
from typing import Any, Self

import jax
import numpy as np

from calibrant.errors import InputError, unknown
from calibrant.simulate.model import Hierarchical

_RANGES = {
    "reads": (1e-3, 1e7),
    "noise": (1e-3, 10),
    "cell_noise": (1e-3, 10),
    "donor_noise": (1e-3, 10),
    "outliers": (0, 0.5),
    "batches": (1, 100),
    "hidden": (0, 100),
    "paired": (0, 1),
}


@dataclass(frozen=True)
class Parameters:
    """Every size is a standard deviation, in natural logs for counts."""

    reads: float = 100.0
    """The median feature's expected count in one sample."""
    noise: float = 0.25
    """The typical feature's, between units."""
    cell_noise: float = 0.7
    depth: float = 0.2
    cell_depth: float = 0.4
    batches: int = 1
    batch_effect: float = 0.3
    hidden: int = 0
    hidden_effect: float = 0.1
    outliers: float = 0.0
    paired: bool = False
    donor_noise: float = 0.3

    def given(self, values: Mapping[str, Any]) -> Self:
        known = asdict(self)
        for name, value in values.items():
            if name not in known:
                raise unknown("parameter", name, known)
            low, high = _RANGES.get(name, (0, 10))
            whole = not isinstance(known[name], float)
            number = float(value) if isinstance(value, Real) else inf
            if not low <= number <= high or (whole and number % 1):
                kind = "a whole number" if whole else "a number"
                raise InputError(f"'{name}' takes {kind} from {low:g} to {high:g}, not {value!r}.")
        return replace(self, **{name: type(known[name])(value) for name, value in values.items()})

    def model(self, features: int, counts: bool, seed: int) -> Hierarchical:
        """Abundances are log-normal, and variances inverse chi-square on 8 degrees of freedom."""
        rng = np.random.default_rng(seed)
        arrays = (
            rng.normal(log(self.reads), 1.7, features),
            self.noise * np.sqrt(8 / rng.chisquare(8, features)),
            np.full(features, self.cell_noise),
            rng.normal(0, self.batch_effect, (self.batches, features)),
            rng.normal(0, self.hidden_effect, (self.hidden, features)),
            np.array([self.depth, self.cell_depth]),
            np.array(self.outliers),
            np.array(self.donor_noise) if self.paired else None,
        )
        return Hierarchical(counts, *jax.device_put(arrays))


PRESETS = {
    "bulk": (Parameters(), 1),
    "single-cell": (Parameters(reads=0.3), 50),
    "log": (Parameters(noise=0.4, depth=0.0, cell_depth=0.0), 1),
}
"""Each model's parameters, and its samples per unit."""
