"""A draw of sparse counts. It is thinned when a method asks, and in the form that it asks for."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from calibrant.numerics.samplers import thin
from calibrant.study.sparse import SparseTable

_CHUNK = 2**20

_thin = jax.jit(thin)


@jax.jit
def _thin_chunk(
    key: jax.Array, number: int, counts: jax.Array, log_kept: jax.Array, *places: jax.Array
) -> jax.Array:
    # Fused with the gather, the thinning would not vectorise.
    return thin(jax.random.fold_in(key, number), counts, lax.optimization_barrier(log_kept[places]))


@dataclass(frozen=True, eq=False)
class Thinned:
    """It holds the truth of the replicate, so a method gets only what its functions return."""

    table: SparseTable
    of_sample: NDArray[np.intp]
    real_sums: jax.Array
    log_kept: jax.Array
    """Units by varying features."""
    key: jax.Array

    def matrix(self) -> sparse.csc_array:
        """As `SparseTable.counts`, whose structure it shares: some entries are now zero."""
        real, varying = self.table.counts, self.table.varying
        kept, size = np.empty_like(real.data), min(_CHUNK, 1 << int(real.nnz).bit_length())
        unit, feature = self.of_sample.astype(np.int32), np.cumsum(varying, dtype=np.int32) - 1
        for number, start in enumerate(range(0, real.nnz, size)):
            part = slice(start, min(start + size, real.nnz))
            lengths = np.diff(np.clip(real.indptr, part.start, part.stop))
            entries = real.data[part], unit[real.indices[part]], np.repeat(feature, lengths)
            counts, *places = (np.pad(each, (0, size - len(each))) for each in entries)
            drawn = _thin_chunk(self.key, number, counts, self.log_kept, *places)
            kept[part] = np.asarray(drawn)[: part.stop - start]
        for constant in np.flatnonzero(~varying & (np.diff(real.indptr) > 0)):
            part = slice(*real.indptr[constant : constant + 2])
            kept[part] = real.data[part]
        return sparse.csc_array((kept, real.indices, real.indptr), shape=real.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """As `Study.y`, if that fits."""
        return np.asarray(self.table.dense(self.matrix()), dtype)

    def sums(self, of_sample: NDArray[np.intp]) -> jax.Array:
        """Units by varying features.

        The whole reads of one unit are all kept at one rate, so thinning their sum gives the
        distribution that adding up thinned cells does.
        """
        if self.table.dtype.kind == "i" and np.array_equal(of_sample, self.of_sample):
            return jnp.asarray(_thin(self.key, self.real_sums, self.log_kept))
        return jnp.asarray(self.table.sums(self.matrix(), of_sample))
