"""A user's own null: `null(rng, data, samples)` returns `(data, samples, truth)`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.core.functions import name_of, replicate_keys
from calibrant.errors import InputError
from calibrant.methods.protocol import Draws
from calibrant.numerics.types import Floats
from calibrant.study import Study

_TO_VARY = 100


def _matrix(study: Study, data: Any) -> Floats:
    real = study.data
    if np.shape(data) != (len(real.index), len(real.columns)):
        raise ValueError(f"its data has the shape {np.shape(data)}, which is not the study's")
    labelled = isinstance(data, pd.DataFrame)
    if labelled and not (data.index.equals(real.index) and data.columns.equals(real.columns)):
        raise ValueError("its data must keep the study's features and samples, in their order")
    y = np.asarray(data, np.float32)[study.varying].T
    if np.isinf(y).any() or (np.isnan(y).any() and not study.has_gaps):
        raise ValueError("its data holds missing or infinite values, and the study does not")
    if study.kind != "continuous" and (y < 0).any():
        raise ValueError(f"its data holds negative values, which {study.kind} cannot be")
    return y


def _labels(study: Study, samples: Any) -> Floats:
    """A method is prepared for the real design, so only the tested column may be rearranged."""
    sheet, test = study.sheet, study.design.test
    others = [name for name in sheet if name not in study.design.labels]
    if not isinstance(samples, pd.DataFrame) or not samples[others].equals(sheet[others]):
        raise ValueError(f"its samples must be the sheet that it was given, but for '{test}'")
    drawn = replace(study, sheet=samples)
    real = np.sort(study.x)
    x: Floats = real[np.argsort(np.argsort(drawn.x))]
    close = np.allclose(drawn.x, x, atol=1e-6 * np.abs(real).max())
    if not close or not np.array_equal(drawn.compared, study.compared):
        raise ValueError(f"it may rearrange '{test}' among the compared samples, and no more")
    return x


def _truth(study: Study, truth: Any) -> Floats:
    features, testable = study.hypotheses.index, study.hypotheses.testable
    if isinstance(truth, pd.Series):
        truth = truth.loc[features]
    if truth is None or np.shape(truth) not in ((), (len(features),)):
        raise ValueError("its truth must be an effect for each feature, or 0 if none has one")
    effects = np.broadcast_to(np.asarray(truth, np.float32), len(features))[testable]
    if np.isnan(effects).all():
        raise ValueError("its truth is NaN for every feature, so nothing could be scored")
    return effects


@dataclass(frozen=True)
class OwnNull:
    function: Callable[..., Any]

    @property
    def name(self) -> str:
        return name_of(self.function)

    @property
    def description(self) -> str:
        return f"Your own null '{self.name}' made draws too, and its truth was taken as given."

    def require_fitting(self, study: Study) -> None:
        if study.sparse or study.kind == "genotypes":
            raise InputError(
                f"Your own null '{self.name}' needs a dense matrix of counts or values. For cells "
                "or genotypes, write the study as a simulator for calibrant.certify."
            )
        drawn = (
            b"".join(part.tobytes() for part in self._one(study, [at])) for at in range(_TO_VARY)
        )
        first = next(drawn)
        if all(each == first for each in drawn):
            raise InputError(
                f"Your own null '{self.name}' gives the same draw each of {_TO_VARY} times. Take "
                "its random numbers from its first argument, and set no seed inside it."
            )

    def _one(self, study: Study, seed: list[int]) -> tuple[Floats, Floats, Floats]:
        try:
            given = np.random.default_rng(seed), study.data_with(None), study.sheet.copy()
            drawn = self.function(*given)
            if not isinstance(drawn, tuple) or len(drawn) != 3:
                raise ValueError("it must return (data, samples, truth)")
            return _labels(study, drawn[1]), _matrix(study, drawn[0]), _truth(study, drawn[2])
        except Exception as error:
            raise InputError(
                f"Your own null '{self.name}' gave no usable draw, which is no fault of the "
                f"method. {type(error).__name__}: {error}."
            ) from error

    def draw(
        self, study: Study, key: jax.Array, indices: NDArray[np.int32]
    ) -> tuple[Draws, jax.Array]:
        words = jax.random.key_data(key).tolist()
        each = (self._one(study, [*words, index]) for index in indices.tolist())
        x, y, effects = (jax.device_put(np.stack(part)) for part in zip(*each, strict=True))
        return Draws(x, y, jax.vmap(replicate_keys, (None, 0))(key, indices)[:, 1]), effects
