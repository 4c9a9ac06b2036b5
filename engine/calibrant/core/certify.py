"""Whether one method keeps each of its losses below its bound, by sequential gates."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from calibrant.core.cells import Runnable
from calibrant.core.functions import Column
from calibrant.core.gate import FAILURES, TOLERANCE, ErrorRate, Gate
from calibrant.core.measures import Loss
from calibrant.core.monitor import Monitor
from calibrant.core.sequential import budget

Decision = Literal["CERTIFY", "REVISE", "ESCALATE"]

_STRIDES = 32, 4096


class Judged(NamedTuple):
    verdict: Decision
    decisive: Gate[None]
    """The gate that failed first or, if none did, the one that is nearest to failing."""
    gates: list[Gate[None]]
    failures: Gate[None]


def _rate(at: int, column: Column) -> ErrorRate:
    loss = column.measure
    assert isinstance(loss, Loss)
    limits = loss.nominal, loss.bound
    words = f"mean of '{column.name}'"
    return ErrorRate(column.name, words, lambda seen: seen["values"][:, 0, at], lambda _: limits)


def certify_cell(
    cell: Runnable,
    risk: float,
    most: int | None,
    saving: tuple[Path, object] | None,
    watch: Callable[[int, int], None],
) -> Judged:
    """`watch` is told how many replicates are done, and how many are expected."""
    # Passing needs every gate, so needs no correction. Failing needs only one.
    risks = risk, risk / (len(cell.columns) + 1)
    gates = [Gate(_rate(*each), None, True, 0, risks) for each in enumerate(cell.columns)]
    # A failure counts as a full loss, so more of them than the narrowest margin can never pass.
    margin = min(gate.bound - gate.nominal for gate in gates)
    failures = Gate(FAILURES, None, True, margin / (TOLERANCE - 1), risks)
    limit = most or max(budget(gate.nominal, gate.bound, risk) for gate in gates)

    def show(*_: object) -> None:
        watch(failures.replicates, round(min(max(gate.expected for gate in gates), limit)))

    monitor = Monitor(gates, failures, lambda _: cell.replicates(saving), _STRIDES, show)
    if failed := monitor.pursue(gates, limit):
        return Judged("REVISE", failed[0], gates, failures)
    waiting = [gate for gate in gates if gate.status != "pass"]
    nearest = max(waiting or gates, key=lambda gate: gate.high / gate.bound)
    return Judged("ESCALATE" if waiting else "CERTIFY", nearest, gates, failures)
