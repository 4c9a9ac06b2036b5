"""The one error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the place and the cure; the command exits with status 2."""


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
