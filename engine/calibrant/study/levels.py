"""Which level of a factor is the reference, told from the levels' names."""

import re
from collections.abc import Sequence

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
    r"|metasta(sis|tic)|relapse|hypoxia"
)
_NEGATION = re.compile(r"(un|non|not|no)(?=[a-z]{3})")


def _words(level: str) -> list[str]:
    """siControl, A549 WT and CD8- are two words or more each."""
    level = re.sub(r"^(si|sh|sg)[-_]?WT\d", "kd", level)  # a gene, and no wild type
    level = re.sub(r"^NO$", "nitric oxide", level)
    level = re.sub(r"(?<=[a-z])(?=[A-Z])|^(si|sh|sg)(?=ctrl|control|scr|nt|nc)", r"\g<0> ", level)
    level = re.sub(r"[-\u2212]/[-\u2212]", " ko ", level).replace("+/+", " wt ")
    level = re.sub(r"[-\u2212]$", " minus", level).replace("+", " plus ")
    return re.findall(r"[^\W\d_]+|\d+(?:\.\d+)?", level.lower())


def _rank(own: list[str], others: set[str]) -> int:
    """From 0 for a control to 3 for a treatment. Names that say neither have 2."""
    if any(map(_CONTROL.fullmatch, own)):
        return int(any(map(_CHANGED.fullmatch, own)))
    negated = (word[found.end() :] for word in own if (found := _NEGATION.match(word)))
    if any(map(_LOWER.fullmatch, own)) or any(
        w in others or _CHANGED.fullmatch(w) for w in negated
    ):
        return 1
    return 2 + any(map(_CHANGED.fullmatch, own))


def _keys(levels: Sequence[str]) -> list[tuple[int, list[float]]]:
    words = list(map(_words, levels))
    anywhere, shared = set().union(*words), set(words[0]).intersection(*words)
    own = [[word for word in each if word not in shared] for each in words]
    # Day 2 comes before day 10, where the names differ in their numbers alone.
    texts = {re.sub(r"-?\d+(\.\d+)?", "", level) for level in levels}
    numbers = (re.findall(r"(?:^-)?\d+(?:\.\d+)?", level) for level in levels)
    return [
        (_rank(each, anywhere), list(map(float, found)) if len(texts) == 1 else [])
        for each, found in zip(own, numbers, strict=True)
    ]


def reference_first(levels: Sequence[str]) -> list[str]:
    """Controls, then what is earlier, lower or negated; treatments last. Ties keep their order."""
    keys = dict(zip(levels, _keys(levels), strict=True))
    return sorted(levels, key=keys.__getitem__)


def names_control(level: str) -> bool:
    """Two letters, but for WT, may be a place or initials, and a solvent may be a buffer."""
    words = set(_words(level)) - {"dmso", "pbs", "saline"}
    return any(_CONTROL.fullmatch(w) for w in words if len(w) > 2 or w == "wt")


def names_tell_reference(levels: Sequence[str]) -> bool:
    first, second = sorted(_keys(levels))[:2]
    # The hyphen in day-1 may be a minus sign, if day0 has none.
    unclear = first[0] == second[0] and len({bool(re.search(r".-\d", each)) for each in levels}) > 1
    return first < second and not unclear
