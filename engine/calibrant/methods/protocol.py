"""The one protocol for a method: prepare once, then run a batch.

Built-in methods, users' JAX functions and scripts all implement it. A method never scores or
stops, and nothing that it is handed reveals the truth of a replicate.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import jax
from numpy.typing import NDArray

from calibrant.methods.sparse_draws import SparseDraw
from calibrant.study import Study

AnyArray: TypeAlias = jax.Array | NDArray[Any]


class Draws(NamedTuple):
    """A batch of studies. Every field leads with the replicate axis."""

    x: jax.Array
    """The tested variable of each sample, coded as `Study.x`."""
    y: jax.Array | tuple[SparseDraw, ...] | None
    """Samples by varying features, as `Study.y`, or sparse. None stands for the real matrix."""
    key: jax.Array
    """A random key for the method's own use."""


class Result(NamedTuple):
    """What a method reports per varying feature, for one replicate or stacked for a batch."""

    log_p: AnyArray
    """Natural log, since float32 ends at 1e-38. NaN means not tested."""
    estimate: AnyArray
    kept: AnyArray | None = None
    """The features that the correction for multiplicity is to cover, if not all tested ones."""
    padj: AnyArray | None = None
    """The method's own adjusted p-values. NaN is never a discovery."""
    called: AnyArray | None = None
    """The method's own list. It takes precedence over `padj`."""
    error: AnyArray | None = None
    """The estimate's standard error, which with `df` gives an interval at any level."""
    df: AnyArray | None = None
    ci_low: AnyArray | None = None
    """The method's own interval."""
    ci_high: AnyArray | None = None
    auc: AnyArray | None = None
    """The one number of a classifier, which tests no feature."""
    rule: AnyArray | None = None
    """What a decision rule is applied to: one estimate, and the two ends of its interval."""


class Batch(NamedTuple):
    result: Result
    errors: tuple[str | None, ...] = ()
    """Per replicate, why the method failed on it. Empty if it cannot fail."""


@dataclass(frozen=True)
class Identity:
    """What a verdict records of the method."""

    name: str
    description: str
    sha256: str
    """Of the code and its parameters."""


class Runner(Protocol):
    @property
    def workers(self) -> int | None:
        """How many replicates it runs at once on the host. None if it runs on the device."""

    def __call__(self, draws: Draws, /) -> Batch: ...


@runtime_checkable
class Method(Protocol):
    @property
    def identity(self) -> Identity: ...

    def prepare(self, study: Study, level: float) -> AbstractContextManager[Runner]:
        """Get ready for draws of `study`. Raises InputError if the method does not apply to it."""
