"""The messages within a verb's result, reworded for a caller in Python."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from types import GeneratorType
from typing import Any

from calibrant.errors import InputError
from calibrant.flags import Keywords, reworded
from calibrant.referee.parts import Parts

_MESSAGES = {"reason", "message", "fix", "notes", "failure", "skipped", "nulls", "assumptions"}
"""The fields whose texts are the engine's own sentences, in any kind of result."""


@contextmanager
def rewording_errors(keywords: Keywords) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.keywords = keywords
        raise


def _yielding(values: Iterator[Any], keywords: Keywords) -> Iterator[Any]:
    with rewording_errors(keywords):
        yield from values


def in_python(value: Any, keywords: Keywords, is_message: bool = False) -> Any:
    """`value` with keywords for flags in all its messages. What holds none is not copied."""
    if isinstance(value, str) and is_message:
        sentence, gap, quoted = value.partition("\n")  # what a script printed stays as it is
        said = reworded(sentence, keywords)
        return value if said == sentence else said + gap + quoted
    if isinstance(value, GeneratorType):  # it can raise after its verb has returned
        return _yielding(value, keywords)
    if isinstance(value, Parts):  # its reason is made of those of its parts
        parts = value.parts, value.skipped, value.study
        together = tuple(check for check in value.checks if not check.part)
        named, skipped, study = (in_python(each, keywords, True) for each in parts)
        return Parts.of(named, skipped, study, together)
    if is_dataclass(value) and not isinstance(value, type):
        old = {each.name: getattr(value, each.name) for each in fields(value) if each.init}
        new = {name: in_python(each, keywords, name in _MESSAGES) for name, each in old.items()}
        return value if all(new[name] is old[name] for name in old) else replace(value, **new)
    if type(value) in (dict, tuple, list):
        before = list(value.values() if isinstance(value, dict) else value)
        after = [in_python(each, keywords, is_message) for each in before]
        if any(one is not other for one, other in zip(before, after, strict=True)):
            return type(value)(zip(value, after, strict=True) if isinstance(value, dict) else after)
    return value
