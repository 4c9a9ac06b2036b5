"""What a user adds to a trial: nulls to draw from, and losses to hold."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
import pandas as pd

from calibrant.claims import CLAIMS
from calibrant.claims.outcome import OUTCOME
from calibrant.core.cache import Outcomes
from calibrant.core.gate import ErrorRate
from calibrant.core.measures import Loss
from calibrant.errors import InputError, some
from calibrant.methods.defined import defined, file_of
from calibrant.methods.protocol import Batch
from calibrant.numerics.types import Floats
from calibrant.referee.delivered import delivered
from calibrant.referee.own_nulls import OwnNull
from calibrant.referee.settings import Settings
from calibrant.runners.workers.function import fingerprint
from calibrant.study import Study

_TAKEN = {*CLAIMS, "coverage-null", "tail", "missed", "failures"}
"""The names of the referee's own losses."""


def is_own(given: object) -> bool:
    """Whether it is a function or FILE.py:NAME, rather than the name of a built-in."""
    return callable(given) or (isinstance(given, str) and file_of(given) is not None)


def _loaded(given: Any) -> Any:
    return defined(given) if isinstance(given, str) and file_of(given) else given


def _column(at: int, seen: Outcomes) -> Floats:
    return np.asarray(seen["own"][:, at])


def _limits(loss: Loss, level: float) -> tuple[float, float]:
    return loss.nominal, loss.bound


def _value(loss: Loss, result: pd.DataFrame, truth: pd.Series) -> float:
    try:
        value = float(loss(result.copy(), truth.copy()))
    except Exception as error:
        raise InputError(
            f"The loss '{loss.name}' must give one number from a table of {some(result, 9)} and "
            f"the true effects. {type(error).__name__}: {error}"
        ) from error
    if not 0 <= value <= 1:
        raise loss.out_of_range(value)
    return value


@dataclass(frozen=True)
class Own:
    nulls: tuple[OwnNull, ...] = ()
    losses: tuple[Loss, ...] = ()

    @classmethod
    def of(cls, nulls: Iterable[Any] = (), losses: Iterable[Any] = ()) -> "Own":
        """Built-in nulls among `nulls` are passed over."""
        functions = (_loaded(each) for each in nulls if is_own(each))
        own = cls(tuple(map(OwnNull, functions)), tuple(map(_loaded, losses)))
        for loss in (each for each in own.losses if not isinstance(each, Loss)):
            raise InputError(f"{loss!r} is no calibrant.Loss. A built-in loss is chosen by claim.")
        require_free([loss.name for loss in own.losses], _TAKEN, "loss")
        return own

    def __bool__(self) -> bool:
        return bool(self.nulls or self.losses)

    @cached_property
    def rates(self) -> tuple[ErrorRate, ...]:
        return tuple(
            ErrorRate(
                loss.name, f"rate of '{loss.name}'", partial(_column, at), partial(_limits, loss)
            )
            for at, loss in enumerate(self.losses)
        )

    def dtype(self, plain: np.dtype[Any] = OUTCOME) -> np.dtype[Any]:
        """That of an outcome, which without the user's losses is `plain`."""
        more = [("own", "<f8", (len(self.losses),))] if self.losses else []
        return np.dtype([*plain.descr, *more])

    def null(self, name: str) -> OwnNull | None:
        return next((each for each in self.nulls if each.name == name), None)

    def terms(self, null: str) -> object:
        """The user's code that an outcome under this null depends on."""
        functions = (each.function for each in (self.null(null), *self.losses) if each)
        return tuple(map(fingerprint, functions))

    def scored(
        self, seen: Outcomes, batch: Batch, effects: jax.Array, study: Study, settings: Settings
    ) -> Outcomes:
        """The outcomes, with each loss of every run that did not fail."""
        if not self.losses:
            return seen
        extended = np.zeros(len(seen), self.dtype(seen.dtype))
        extended[list(seen.dtype.names or ())], extended["own"] = seen, np.nan
        results, truths = jax.device_get((batch.result, effects))
        hypotheses = study.hypotheses
        features = hypotheses.index[hypotheses.testable]
        for at in np.flatnonzero(seen["failed"] == 0):
            one = jax.tree.map(lambda field, at=at: field[at], results)
            columns = delivered(one, settings, hypotheses.lists)
            scored = ~np.isnan(truths[at])
            result = pd.DataFrame(columns, features)[scored]
            truth = pd.Series(truths[at], features, float)[scored]
            extended["own"][at] = [_value(loss, result, truth) for loss in self.losses]
        return extended

    @property
    def words(self) -> str:
        """A sentence for a verdict that rests on any of them, and else nothing."""
        parts = [f"null '{each.name}'" for each in self.nulls]
        parts += [f"loss '{each.name}'" for each in self.losses]
        if not parts:
            return ""
        return f"It also rests on your own {' and '.join(parts)}, whose code is taken on trust."


def require_free(names: Iterable[str], taken: Iterable[str], what: str) -> None:
    for name, times in Counter([*set(taken), *names]).items():
        if times > 1:
            raise InputError(f"The name '{name}' is taken. Give your own {what} another.")


NOTHING = Own()
