"""Reading a column of events, as people code them."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from calibrant.errors import InputError, some
from calibrant.study.spelling import folded

_EVENT = "dead|deceased|died|death|event|failed|failure|relapsed?|recur(red|rence)|progress(ed|ion)"
_CENSORED = "censor(ed)?|alive|living|survived|no (event|relapse|recurrence|progression)|.*free"
_TRUTH = {"true": 1, "t": 1, "yes": 1, "y": 1, "false": 0, "f": 0, "no": 0, "n": 0}
_REVERSED = "(?<!un)cens|cnsr|alive|living|survived"
"""In a column with such a name, 1 is an event to some people and a censored time to others."""
_RECODE = "Write 1 or 'event' where the event happened, and 0 or 'censored' where it did not."


def typed_events(text: pd.Series) -> pd.Series:
    """As `read.csv` would give them to a script: numbers, truth values, or else a factor."""
    numbers = pd.to_numeric(text, errors="coerce")
    if numbers.count() == text.count():
        return numbers
    if text.str.lower().isin(["true", "false"]).all():
        return text.str.lower() == "true"
    return text.astype("category")


def _by_words(value: str) -> int | None:
    word = folded(value)
    if numbered := re.match("([01]):", word):  # cBioPortal's 1:DECEASED
        return int(numbered[1])
    return 1 if re.fullmatch(_EVENT, word) else 0 if re.fullmatch(_CENSORED, word) else None


def _meanings(name: str, values: list[object]) -> list[int | None]:
    texts = [f"{value:g}" if isinstance(value, float) else str(value) for value in values]
    words = list(map(_by_words, texts))
    if any(word is not None for word in words):
        beside_censored = any(folded(text).startswith("censor") for text in texts)
        return [1 if word is None and beside_censored else word for word in words]
    if re.search(_REVERSED, name.lower()):
        raise InputError(
            f"By its name, '{name}' may mark the censored times and not the events. Write 'event' "
            "and 'censored' in it, or call it 'event' if it marks the events."
        )
    # R's Surv reads 1 and 2 as censored and event.
    numbers = {"1": 0, "2": 1} if "2" in texts else {"0": 0, "1": 1}
    return [(numbers | _TRUTH).get(folded(text)) for text in texts]


def happened(column: pd.Series) -> NDArray[np.bool_]:
    """Whether each sample's time is that of its event. Raises InputError if that is in doubt."""
    name, (place, found) = str(column.name), column.factorize()
    values = found.tolist()
    listed = some(sorted(f"'{value}'" for value in values))
    if len(values) > 2:
        raise InputError(
            f"'{name}' has {len(values)} values, and --event needs two: {listed}. {_RECODE} For "
            "the hazard of one cause, the other causes count as censored."
        )
    meanings = _meanings(name, values)
    if None in meanings:
        raise InputError(f"It is not clear which of {listed} in '{name}' is an event. {_RECODE}")
    if not any(meanings):
        raise InputError(f"'{name}' has no event: every time is censored ({listed}).")
    return np.asarray(np.array(meanings, bool)[place])


def coding(column: pd.Series) -> str:
    """How the column was read, as a note."""
    event = happened(column)
    events, censored = (
        f"{len(part):,} {what}" + (f" ('{part.iloc[0]}')" if len(part) else "")
        for what, part in (("event(s)", column[event]), ("censored time(s)", column[~event]))
    )
    return f"'{column.name}' marks {events} and {censored}."
