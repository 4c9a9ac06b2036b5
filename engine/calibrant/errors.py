"""The one error that users are meant to see."""

import re
import shlex
from collections.abc import Iterable
from difflib import get_close_matches

_CONTROLS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_FLAG = re.compile(
    r"(?<![\w-])--([a-z][a-z-]*)(?: ('[^']*'|[\w=,-]*\w)(?=$|[.,;)](?:\s|$)| or --))?"
)
"""A flag, with the word after it if that ends a clause and so is its value."""
_RENAMED = {"set": "parameters"}


class InputError(ValueError):
    """Bad input. The message names the place and the cure; the command exits with status 2."""

    keywords: frozenset[str] = frozenset()
    """The parameters of the Python function that raised it. It names them in place of flags."""

    @property
    def for_command(self) -> str:
        """A file's control characters are shown, where a terminal would obey or hide them."""
        return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], super().__str__())

    def _as_keyword(self, found: re.Match[str]) -> str:
        name, value = _RENAMED.get(found[1], found[1].replace("-", "_")), found[2]
        if name not in self.keywords:
            return found[0]
        if value is None:
            return f"`{name}`"
        text = "".join(shlex.split(value))
        column, equals, levels = text.partition("=")
        if equals:
            return f"{name}={ {column: levels.split(',') if ',' in levels else levels}!r}"
        return f"{name}={text.split(',') if name == 'levels' else text!r}"

    def __str__(self) -> str:
        return _FLAG.sub(self._as_keyword, self.for_command)


def printable(text: str) -> str:
    """Without colour codes and control characters, which a script's error text often holds."""
    return _CONTROLS.sub("", text)


def option(name: str, value: str) -> str:
    """An option for a message to suggest, safe to paste into a shell."""
    return f"--{name} {shlex.quote(value)}"


def some(names: Iterable[object], most: int = 5) -> str:
    """List the first few names for a message."""
    names = [str(name) for name in names]
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def unknown(what: str, name: str, choices: Iterable[object]) -> InputError:
    """The error for a mistyped name, with the likeliest correction."""
    known = {str(choice).lower(): str(choice) for choice in choices}
    close = get_close_matches(name.lower(), known, n=1)
    hint = f" Did you mean '{known[close[0]]}'?" if close else ""
    return InputError(
        f"There is no {what} '{name}'.{hint} Choose from: {some(known.values(), 20)}."
    )
