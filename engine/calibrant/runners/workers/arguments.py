"""The task of calling `analyze(data, samples)`."""

import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from calibrant.methods.sparse_draws import SparseDraw
from calibrant.methods.table import TableError
from calibrant.runners.workers.inside import exchange
from calibrant.runners.workers.inside.exchange import Record
from calibrant.runners.workers.task import Draw, Task
from calibrant.study import Study


def _holds(matrix: Any, study: Study) -> bool:
    if study.sparse:
        counts = study.sparse.counts
        alike = sparse.issparse(matrix) and matrix.shape == counts.shape
        return alike and not (counts != sparse.csc_array(matrix, dtype=counts.dtype)).nnz
    values = study.data.to_numpy().T
    if matrix is None or matrix.shape != values.shape:
        return False
    dense = matrix.toarray() if sparse.issparse(matrix) else matrix
    return np.array_equal(dense, values, equal_nan=True)


def _annotated(study: Study) -> Record:
    """The form of the user's AnnData. Whatever else it holds would show the real data."""
    source = study.source.annotated
    layers = [name for name, layer in source.layers.items() if name and _holds(layer, study)]
    matrix = source.layers[layers[0]] if layers else source.X
    same = source.var_names.equals(study.data.index)
    return {
        "annotated": {
            "sparse": [f"{matrix.format}_matrix"] if sparse.issparse(matrix) else [],
            "layers": layers,
        },
        "dtype": [np.dtype(matrix.dtype).name],
        **({"features": exchange.from_table(source.var)} if same else {}),
    }


def _values(study: Study, draw: Draw, annotated: bool) -> Any:
    if not (study.sparse and annotated) or isinstance(draw.y, np.ndarray):
        return draw.data(study).to_numpy().T
    counts = study.sparse.counts
    if isinstance(draw.y, SparseDraw):
        counts = draw.y.matrix().copy()
        counts.eliminate_zeros()  # They would show where the real reads are.
    whole = study.dtype.kind == "i" and counts.data.max(initial=0) < 2**31
    data = counts.data.astype(np.int32) if whole else counts.data
    return {"data": data, "indices": counts.indices, "indptr": counts.indptr}


def _sets(study: Study) -> Record:
    """The testable ones, with their members as places among all the features."""
    if not (sets := study.sets):
        return {}
    members = np.flatnonzero(study.varying)[sets.members.indices]
    names = list(sets.names[sets.testable])
    return {"sets": {"names": names, "sizes": sets.sizes, "members": members}}


def arguments(study: Study, annotate: bool) -> Callable[[Draw], Record]:
    """The records that `exchange.to_arguments` reads. All have one form, the real data's too."""
    design, annotate = study.design, annotate and study.source.annotated is not None
    if study.sparse and not annotate:
        study.sparse.require_room()
    fixed = {
        "features": exchange.from_table(pd.DataFrame(index=study.data.index)),
        "dtype": [study.dtype.name],
        "design": {
            "test": [design.test],
            "adjust": list(design.adjust),
            "unit": [design.unit] if design.unit else [],
            "event": [design.event] if design.event else [],
            "levels": list(design.levels or ()),
            "contrast": list(design.contrast),
        },
        **_sets(study),
        **(_annotated(study) if annotate else {}),
    }
    return lambda draw: {
        **fixed,
        "samples": exchange.from_table(study.sheet_with(draw.x)),
        "values": _values(study, draw, annotate),
    }


def _read(answer: bytes) -> pd.DataFrame:
    try:
        return exchange.to_table(exchange.decode(answer))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, struct.error) as e:
        raise TableError(f"What the method returned cannot be read as a table: {e}.") from e


def call_task(study: Study, orders: Record, annotate: bool) -> Task:
    record = arguments(study, annotate)

    def give(draw: Draw, given: Path) -> None:
        (given / "draw").write_bytes(exchange.encode(record(draw)))

    return Task({**orders, "outputs": []}, give, _read)
