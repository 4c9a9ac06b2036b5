"""Rewording a message for a caller in Python, who has keywords where the command has flags.

Every message is written once, with flags. A verb knows its keywords from its signature, so a new
option needs nothing here: `--max-replicates 800` becomes `max_replicates=800`.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Literal

Takes = Literal["nothing", "number", "text"]
Keywords = Mapping[str, Takes]
"""Each keyword, and what its flag takes."""

_RENAMED = {"set": "parameters"}
_LISTS = ("levels", "sizes")
"""Their flags take several values, with commas between them."""
_TABLES = ("where", "within", "parameters")
"""Their flags take NAME=VALUE."""
_PROSE = "and|or|nor|not|to|with|without|instead|too|alone|only|either|is|needs|takes|requires"
_QUOTED = r"""(?:'[^']*'|"'")+"""
_WORD = r"[\w@%+=:,./-]*\w"
_ENDS_CLAUSE = r"(?=$|[.,;)](?:\s|$)| (?:or |and )?--| instead\b)"
_VALUE = (
    rf"{_QUOTED}|(?!--|(?:{_PROSE})(?![\w=:-])){_WORD}{_ENDS_CLAUSE}"
    rf"|(?=\d|[\w.-]+[=,:_]\w){_WORD}"
)
"""The word after a flag is its value if it is quoted, ends a clause, or is no word of English."""
_FLAG = re.compile(rf"--([a-z][a-z-]*)(?: ({_VALUE}))?")
_NAME = r"(?<!\w)'[^']*'(?!\w)"
"""A user's own text, which may look like flags."""
_FLAGS = re.compile(rf"(?P<name>{_NAME})|(?<![\w-]){_FLAG.pattern}(?: {_FLAG.pattern})*")

_caller: ContextVar[Keywords | None] = ContextVar("caller", default=None)


def _value(name: str, takes: Takes, typed: str) -> object:
    def one(text: str) -> object:
        for kind in (int, float) if takes == "number" else ():
            with suppress(ValueError):
                return kind(text)
        return text

    text = "".join(shlex.split(typed))
    column, equals, levels = text.partition("=")
    if equals and name in _TABLES:
        return {column: levels.split(",") if "," in levels else one(levels)}
    return list(map(one, text.split(","))) if name in _LISTS else one(text)


def _arguments(flags: str, keywords: Keywords) -> str:
    """Flags that stand side by side, as the arguments of a call. Another program's are left."""
    values, prose = defaultdict[str, list[object]](list), ""
    for flag, typed in _FLAG.findall(flags):
        name = _RENAMED.get(flag, flag.replace("-", "_"))
        if name not in keywords:
            return flags
        if keywords[name] == "nothing":
            values[name], prose = [True], typed and f" {typed}"
        else:
            values[name] += [_value(name, keywords[name], typed)] if typed else []

    def argument(name: str, given: list[object]) -> str:
        if not given:
            return f"`{name}`"
        if tables := [each for each in given if isinstance(each, dict)]:
            given = [{key: value for each in tables for key, value in each.items()}]
        return f"{name}={given if len(given) > 1 else given[0]!r}"

    return ", ".join(argument(*each) for each in values.items()) + prose


def reworded(message: str, keywords: Keywords) -> str:
    return _FLAGS.sub(lambda found: found["name"] or _arguments(found[0], keywords), message)


def for_caller(message: str) -> str:
    """A message that is printed while a verb runs, in the words of whoever called that."""
    return reworded(message, _caller.get() or {})


@contextmanager
def called_with(keywords: Keywords) -> Iterator[Keywords]:
    """Gives the keywords into which to reword a result: none, unless this is the outermost call."""
    if _caller.get() is not None:
        yield {}
        return
    token = _caller.set(keywords)
    try:
        yield keywords
    finally:
        _caller.reset(token)


@contextmanager
def keeping_flags() -> Iterator[None]:
    """Within this, the verbs' messages name flags, as a command's should."""
    with called_with({}):
        yield
