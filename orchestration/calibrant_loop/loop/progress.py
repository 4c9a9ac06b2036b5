"""Whether a round has shrunk the set of open findings."""

from collections.abc import Sequence

from calibrant.toolkit.referee import catalogue


def _in_turn() -> list[str]:
    """What a revision can mend, in the order in which the referee can see it."""
    causes = [fault for fault, _ in catalogue().values() if fault.turn]
    middle = [fault.code for fault in sorted(causes, key=lambda fault: fault.turn or 0)]
    middle.remove("uncorrected-multiplicity")  # It shows only once the p-values are sound.
    middle.insert(-1, "uncorrected-multiplicity")
    return ["method-fails", "blind-to-signal", *middle, "special-cased"]


def after_critic(codes: Sequence[str]) -> list[str]:
    """The referee has not seen the code, so all that it could find is open too."""
    return [*sorted({f"critic: {code}" for code in codes}), *_in_turn()]


def after_referee(code: str) -> list[str]:
    """The referee stops at the first fault, which may hide any later one."""
    order = _in_turn()
    return order[order.index(code) :]


def shrunk(before: Sequence[str] | None, after: Sequence[str]) -> bool:
    return before is None or set(after) < set(before)
