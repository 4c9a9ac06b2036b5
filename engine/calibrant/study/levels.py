"""Which level of a factor is the reference, told from the levels' names.

Any known word puts the levels in order. But `poor_control` is no control and `ConA` is a stimulus,
so the order is only trusted if the deciding name holds no word that could change its meaning.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

_CONTROL = re.compile(
    r"controls?|ctrl|ctl|ctr|cont?|untreated|untrt|unstim(ulated)?|wt|wild(type)?|normal|healthy"
    r"|mock|veh(icle)?|dmso|pbs|saline|placebo|baseline|ref(erence)?|sham|naive|parental|scr"
    r"|scrambled?|ntc?|nc|ev|empty|igg"
)
_LOWER = re.compile(
    r"pre(treatment|op)?|before|basal|rest(ing)?|early|young|low|neg(ative)?|no|non|not|none"
    r"|without|false|off|absent|minus|benign|adjacent|primary|sensitive|lean|chow|normoxia|input"
    r"|gfp|luc"
)
_CHANGED = re.compile(
    r"treat(ed|ment)?|trt|stim(ulated)?|cases?|patients?|diseased?|tumou?r|cancer|ko|kd|oe"
    r"|knock(out|down)?|mut(ant)?|infected|lesion(al)?|injur(ed|y)|post(treatment|op)?|after|late"
    r"|old|aged|high|pos(itive)?|plus|yes|true|drug|exposed|induced|activated|resistant"
    r"|metasta(sis|tic)|relapse|hypoxia|(af|trans)fected|transduced|vaccinated|irradiated"
)
_HEALTHY = re.compile(r"controlled|stable|favou?rable|well")
"""States whose absence is the change, as with a control."""
_FILLER = re.compile(
    r"\d+(\.\d+)?|si|sh|sg|rna|group|sample|rep(licate)?|cells?|tissue|type|donor|subject|vector"
    r"|mouse|mice|only|day|week|hr?|d"
)
_NEGATION = re.compile(r"(un|non|not|no)(?=[a-z]{3})")
_NOT = "not "
_CONTROLS, _LOWER_LEVELS, _OTHERS, _TREATMENTS = range(4)


class _Reading(NamedTuple):
    rank: int
    plain: bool
    """Whether every word of the name is known, and they agree."""


def _words(level: str) -> list[str]:
    """siControl, A549 WT and CD8- are two words or more each."""
    level = re.sub(r"^(si|sh|sg)[-_]?WT\d", "kd", level)  # a gene, and no wild type
    level = re.sub(r"^NO$", "nitric oxide", level)
    level = re.sub(r"(?<=[a-z])(?=[A-Z])|^(si|sh|sg)(?=ctrl|control|scr|nt|nc)", r"\g<0> ", level)
    level = re.sub(r"[-\u2212]/[-\u2212]", " ko ", level).replace("+/+", " wt ")
    level = re.sub(r"[-\u2212]$", " minus", level).replace("+", " plus ")
    text = " ".join(re.findall(r"[^\W\d_]+|\d+(?:\.\d+)?", level.lower()))
    # A negation stays with its word, which the other level may share: non-WT is not "non".
    text = re.sub(r"\b(?:un|non?|not|without) (\w+)|(\w+) free\b", r"not_\1\2", text)
    return [word.replace("not_", _NOT) for word in text.split()]


def _read_word(word: str, anywhere: set[str]) -> _Reading:
    """`anywhere` holds the words of all the levels."""
    for rank, known in ((_CONTROLS, _CONTROL), (_LOWER_LEVELS, _LOWER), (_TREATMENTS, _CHANGED)):
        if known.fullmatch(word):
            return _Reading(rank, True)
    if negated := re.match(_NOT, word) or _NEGATION.match(word):
        rest = word[negated.end() :]
        if _CONTROL.fullmatch(rest) or _HEALTHY.fullmatch(rest):
            return _Reading(_TREATMENTS, True)
        if _CHANGED.fullmatch(rest) or rest in anywhere:
            # Unlike "no X", "unX" is as often the change as its absence: unmethylated, unfit.
            return _Reading(_LOWER_LEVELS, negated[0] != "un" or bool(_CHANGED.fullmatch(rest)))
        if negated[0] == _NOT:
            return _Reading(_LOWER_LEVELS, False)
    return _Reading(_OTHERS, False)


def _read_name(own: list[str], anywhere: set[str]) -> _Reading:
    words = [_read_word(word, anywhere) for word in own if not _FILLER.fullmatch(word)]
    ranks, known = {word.rank for word in words}, all(word.plain for word in words)
    if min(ranks, default=_OTHERS) >= _OTHERS:
        return _Reading(max(ranks, default=_OTHERS), known)
    mixed = _TREATMENTS in ranks
    return _Reading(_LOWER_LEVELS if mixed else min(ranks), known and not mixed)


def _readings(levels: Sequence[str]) -> list[_Reading]:
    """Of the words that tell the levels apart."""
    words = list(map(_words, levels))
    anywhere, shared = set().union(*words), set(words[0]).intersection(*words)
    return [_read_name([word for word in each if word not in shared], anywhere) for each in words]


def _keys(levels: Sequence[str]) -> list[tuple[int, list[float]]]:
    # Day 2 comes before day 10, where the names differ in their numbers alone.
    texts = {re.sub(r"-?\d+(\.\d+)?", "", level) for level in levels}
    numbers = (re.findall(r"(?:^-)?\d+(?:\.\d+)?", level) for level in levels)
    return [
        (reading.rank, list(map(float, found)) if len(texts) == 1 else [])
        for reading, found in zip(_readings(levels), numbers, strict=True)
    ]


def reference_first(levels: Sequence[str]) -> list[str]:
    """Controls, then what is earlier, lower or negated; treatments last. Ties keep their order."""
    keys = dict(zip(levels, _keys(levels), strict=True))
    return sorted(levels, key=keys.__getitem__)


def names_control(levels: Sequence[str]) -> bool:
    """Whether one of the levels is plainly a control, as `Reference Lab` is not.

    Two letters, but for WT, may be a place or initials, and a solvent may be a buffer.
    """
    return any(
        _CONTROL.fullmatch(word) and word not in ("dmso", "pbs", "saline")
        for level, reading in zip(levels, _readings(levels), strict=True)
        if reading == (_CONTROLS, True)
        for word in _words(level)
        if len(word) > 2 or word == "wt"
    )


def names_tell_reference(levels: Sequence[str]) -> bool:
    """Whether the names leave no doubt about the first level of `reference_first`."""
    first, second = sorted(_readings(levels))[:2]
    if first.rank == second.rank:
        # The hyphen in day-1 may be a minus sign, if day0 has none.
        unclear = len({bool(re.search(r".-\d", each)) for each in levels}) > 1
        lowest, next_lowest = sorted(_keys(levels))[:2]
        return lowest < next_lowest and not unclear
    if second.rank < _OTHERS:  # both could be the reference
        return False
    return first.plain if first.rank < _OTHERS else second.plain
