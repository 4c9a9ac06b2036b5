"""Sets of features, such as pathways, matched to a study's matrix."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from calibrant.errors import InputError, some
from calibrant.study.formats import gmt

FEWEST = 3
"""A set with fewer features that vary cannot be tested."""
_LEAST_FOUND = 0.1
"""Ids of different kinds, or of different species, agree in fewer by accident."""
_VERSION = r"(?<=\d{6})\.\d+$"
"""That of an id from Ensembl or RefSeq."""


@dataclass(frozen=True, eq=False)
class FeatureSets:
    names: pd.Index
    """All those of the file, in its order."""
    testable: NDArray[np.bool_]
    members: sparse.csr_array
    """Testable sets by varying features: 1 where a set holds a feature."""

    @cached_property
    def sizes(self) -> NDArray[np.intp]:
        return np.asarray(np.diff(self.members.indptr))

    def of(self, number: int) -> NDArray[np.intp]:
        """A testable set's places among the varying features."""
        first, last = self.members.indptr[number : number + 2]
        return np.asarray(self.members.indices[first:last], np.intp)

    def means(self, values: NDArray[np.floating]) -> NDArray[np.float64]:
        """Each testable set's mean. The features lie along the last axis, and then the sets do."""
        return np.asarray((self.members @ values.T).T / self.sizes)

    @cached_property
    def sha256(self) -> str:
        digest = hashlib.sha256("\0".join(self.names).encode())
        for numbers in (self.testable, self.sizes, self.members.indices):
            digest.update(numbers.astype("<i8").tobytes())
        return digest.hexdigest()


def _membership(listed: list[tuple[str, ...]], features: pd.Index, path: Path) -> sparse.csr_array:
    """Sets by features. An id matches whatever its version."""
    codes, ids = pd.Index([name for members in listed for name in members]).factorize()
    bare = ids.append(features).str.replace(_VERSION, "", regex=True)
    keys, distinct = bare.factorize()
    theirs, ours = keys[: len(ids)], keys[len(ids) :]
    found, enough = np.isin(theirs, ours), _LEAST_FOUND * min(len(ids), len(features))
    if found.sum() < enough:
        by_case = ids.str.upper().isin(features.str.upper()).sum() >= enough
        raise InputError(
            f"Only {found.sum():,} of the {len(ids):,} ids in {path} are features of the matrix. "
            f"The sets have ids like {some(ids[~found][:3])}, and the matrix like "
            f"{some(features[:3])}. "
            + "More would match but for their case, as between human and mouse. " * int(by_case)
            + "Use sets with the matrix's kind of id."
        )
    rows = np.repeat(np.arange(len(listed)), list(map(len, listed)))
    by_key = sparse.csr_array(
        (np.ones(len(rows)), (rows, theirs[codes])), shape=(len(listed), len(distinct))
    )
    return (by_key[:, ours] > 0).astype(np.float32)


def read_sets(
    path: Path, features: pd.Index, varying: NDArray[np.bool_]
) -> tuple[FeatureSets, list[str]]:
    """The sets of a GMT file, and notes on how they were read."""
    lines, notes = gmt.read(path), []
    listed = [line.members for line in lines.values()]
    seconds = pd.Series({name: line.description for name, line in lines.items()})
    if (seconds.isin(features) & (seconds != seconds.index)).mean() > 0.5:
        listed = [(line.description, *line.members) for line in lines.values()]
        notes.append(f"{path.name} has no descriptions, so its second column holds members.")
    members = _membership(listed, features, path)[:, np.flatnonzero(varying)]
    sizes = np.diff(members.indptr)
    if not (testable := sizes >= FEWEST).any():
        raise InputError(
            f"No set of {path} has {FEWEST} features that vary in the matrix, so none can be "
            f"tested. The sets have ids like {some(max(listed, key=len)[:3])}, and the matrix "
            f"like {some(features[:3])}."
        )
    members = members[np.flatnonzero(testable)].sorted_indices()
    sets = FeatureSets(pd.Index(list(lines)), testable, members)
    note = (
        f"Of the {len(lines):,} sets in {path.name}, {testable.sum():,} have {FEWEST} or more "
        f"features that vary, and are tested. They hold {len(np.unique(members.indices)):,} "
        f"features in all, and the largest has {sets.sizes.max():,}."
    )
    return sets, [*notes, note]
