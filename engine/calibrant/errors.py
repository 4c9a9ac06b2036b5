"""The one error that users are meant to see."""

import re
import shlex
from collections.abc import Iterable
from difflib import get_close_matches

from calibrant.flags import Keywords, reworded

_CONTROLS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class InputError(ValueError):
    """Bad input. The message names the place and the cure; the command exits with status 2."""

    keywords: Keywords | None = None
    """The parameters of the Python function that raised it. It names them in place of flags."""

    @property
    def for_command(self) -> str:
        """A file's control characters are shown, where a terminal would obey or hide them."""
        return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], super().__str__())

    def __str__(self) -> str:
        return reworded(self.for_command, self.keywords or {})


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
