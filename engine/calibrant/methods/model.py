"""The design of one replicate, as a method on the device gets it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from calibrant.errors import InputError
from calibrant.methods.membership import Membership, membership_of
from calibrant.methods.pooling import Pooling, pooling_of
from calibrant.study import Study
from calibrant.study.covariates import Matrix, covariates, independent
from calibrant.study.units import units_of


class _Outcomes(NamedTuple):
    """For survival: every possible `x` in order, and what it stands for."""

    x: jax.Array
    time: jax.Array
    time_rank: jax.Array
    event: jax.Array


def _outcomes_of(study: Study) -> _Outcomes:
    x = np.sort(study.outcomes.scores, axis=None)
    rank, event = study.outcomes.behind(x)
    return _Outcomes(*jax.device_put((x, np.float32(study.outcomes.times[rank]), rank, event)))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Model:
    """The design of one replicate, as arrays over samples."""

    x: jax.Array
    """The number of each sample's level, the reference being 0; or the centred tested value. For
    survival it is the log-rank score, and `time` and `event` give the outcome."""
    compared: jax.Array
    """False for samples whose level is outside the contrast."""
    covariates: jax.Array
    """Samples by columns, of full rank: the intercept, then the rest in treatment coding."""
    basis: jax.Array
    """Orthonormal columns that span `covariates`."""
    unit: jax.Array
    """Samples with the same number here are not independent."""
    pooling: Pooling
    counts: bool = field(metadata={"static": True})
    level: float = field(metadata={"static": True})
    sizes: tuple[int, ...] | None = field(metadata={"static": True})
    """The real study's group sizes, or None if the tested variable is continuous."""
    single_cell: bool = field(default=False, metadata={"static": True})
    gaps: bool = field(default=False, metadata={"static": True})
    """Whether values may be missing. They are NaN, or zero if `zeros_missing`."""
    zeros_missing: bool = field(default=False, metadata={"static": True})
    log_offset: jax.Array | None = None
    """For intensities, what to add before taking logs. None for other kinds."""
    joint: bool = field(default=False, metadata={"static": True})
    """Whether the hypothesis is that all the levels are alike."""
    contrasts: tuple[tuple[int, int], ...] = field(default=(), metadata={"static": True})
    """For a family of contrasts, the numbers of each one's reference and alternative."""
    aliased: tuple[int, int] = field(default=(0, 0), metadata={"static": True})
    """How many of its levels the covariates determine, as a batch with its own control does: among
    the samples, and among the units."""
    threshold: float = field(default=0.0, metadata={"static": True})
    """The largest effect that is null."""
    outcomes: _Outcomes | None = None
    sets: Membership | None = None
    """The sets of features, if those are the hypotheses."""
    abundance: bool = field(default=False, metadata={"static": True})
    """Whether the features are types of cells, and their shares of each sample are tested."""

    def measured(self, y: jax.Array) -> jax.Array:
        """Values as the built-ins take them: intensities as log2, and NaN for every gap."""
        if self.zeros_missing:
            y = jnp.where(y == 0, jnp.nan, y)
        if self.log_offset is None:
            return y
        return jnp.log2(jnp.maximum(y + self.log_offset, np.finfo(np.float32).tiny))

    @property
    def _outcome(self) -> _Outcomes:
        if self.outcomes is None:
            raise InputError("A design has times and events only with --event.")
        place = jnp.searchsorted(self.outcomes.x, self.x)
        return _Outcomes(*(each[place] for each in self.outcomes))

    @property
    def time(self) -> jax.Array:
        return self._outcome.time

    @property
    def time_rank(self) -> jax.Array:
        """The number of each time among the distinct ones, which float32 might merge."""
        return self._outcome.time_rank

    @property
    def event(self) -> jax.Array:
        """1 for an event, and 0 for a censored time."""
        return self._outcome.event

    @property
    def tested_df(self) -> int:
        return len(self.sizes) - 1 if self.sizes else 1

    @property
    def tested(self) -> jax.Array:
        """The tested columns: one for each level but the reference, or else `x`."""
        x = self.x[:, None]
        return x if self.tested_df == 1 else 1.0 * (x == jnp.arange(1, self.tested_df + 1))

    @property
    def matrix(self) -> jax.Array:
        """The model matrix, with the tested columns last."""
        return jnp.column_stack([self.covariates, self.tested])

    @property
    def residual_df(self) -> int:
        return self.basis.shape[0] - self.basis.shape[1] - self.tested_df + self.aliased[0]


def _aliased(fixed: Matrix, tested: Matrix) -> int:
    both = np.column_stack([fixed, tested])
    return int(both.shape[1] - independent(both).shape[1])


def model_of(study: Study, level: float, formula: str | None = None) -> Model:
    fixed, design = covariates(study, formula), study.design
    unit, levels = design.unit, design.levels or ()
    sizes = (int(np.sum(study.x[study.compared] == at)) for at in range(len(levels)))
    units = units_of(study, formula)
    views = (fixed, study.tested), (units.covariates, units.tested)
    return Model(
        x=jax.device_put(study.x),
        compared=jax.device_put(study.compared),
        covariates=jax.device_put(fixed),
        basis=jax.device_put(np.linalg.qr(fixed)[0]),
        unit=jax.device_put(study.sheet[unit].factorize()[0] if unit else np.arange(len(fixed))),
        pooling=pooling_of(units),
        counts=study.kind == "counts",
        level=level,
        sizes=tuple(sizes) or None,
        single_cell=study.single_cell,
        gaps=study.has_gaps,
        zeros_missing=study.zeros_missing,
        log_offset=jax.device_put(np.float32(study.log_offset))
        if study.kind == "intensities"
        else None,
        joint=design.joint,
        contrasts=design.numbered_contrasts,
        aliased=(_aliased(*views[0]), _aliased(*views[1])) if design.contrast else (0, 0),
        threshold=float(design.threshold or 0),
        abundance=bool(design.abundance),
        outcomes=_outcomes_of(study) if design.event else None,
        sets=membership_of(study.sets) if study.sets else None,
    )
