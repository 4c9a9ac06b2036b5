"""Values for an outside method's parameters, written as its own language has them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from calibrant.errors import InputError
from calibrant.runners.workers.inside.exchange import Record


def _in_r(value: Any) -> str:
    return str(value).upper() if isinstance(value, bool) else json.dumps(value, ensure_ascii=False)


def _binding(values: Mapping[str, Any], in_r: bool) -> str:
    if not in_r:
        return f"analyze = __import__('functools').partial(analyze, **{dict(values)!r})"
    given = ", ".join(f"{_in_r(name)} = {_in_r(value)}" for name, value in values.items())
    call = f"function(data, samples) unbound(data, samples, {given})"
    return f"analyze <- local({{ unbound <- analyze; {call} }})"


def bound(orders: Record, template: Path, values: Mapping[str, Any], in_r: bool) -> Record:
    """The orders of a method that is given `values`.

    A command has them in place of {name}. A script's copy gains a line that passes them to its
    `analyze`.
    """
    if words := orders.get("command"):
        for name, value in values.items():
            if not any(f"{{{name}}}" in word for word in words):
                raise InputError(f"The command has no {{{name}}} to take that parameter.")
            words = [word.replace(f"{{{name}}}", str(value)) for word in words]
        return {**orders, "command": words}
    if orders["outputs"] or "script" not in orders:
        raise InputError(
            "Parameters go to a script's analyze(data, samples, ...) or to a command's {name}. "
            "For a Python function, use functools.partial."
        )
    with (template / "tree" / orders["script"][0]).open("a", encoding="utf-8") as script:
        script.write(f"\n{_binding(values, in_r)}\n")
    return orders
