"""The one loop that draws replicates until gates decide."""

from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

from calibrant.core.cache import Outcomes
from calibrant.core.gate import Gate
from calibrant.core.replicates import Reader

S = TypeVar("S")


class Monitor(Generic[S]):
    """Evidence is weighed after every replicate, but drawing stops only at fixed counts.

    So a decision does not depend on the batch size, the device's memory or the number of workers.
    """

    def __init__(
        self,
        gates: Sequence[Gate[S]],
        failures: Gate[S],
        open_reader: Callable[[S], Reader],
        strides: tuple[int, int],
        watch: Callable[[S, Outcomes], None],
    ) -> None:
        """Each of the `gates` gets the outcomes of its own scenario, and `failures` gets them all.

        `strides` are the fewest and the most replicates between two chances to stop. `watch` is
        shown the outcomes once they are weighed.
        """
        self._gates, self._failures = gates, failures
        self._open_reader, self._strides, self._watch = open_reader, strides, watch
        self._readers: dict[S, Reader] = {}

    @property
    def replicates(self) -> int:
        return sum(reader.taken for reader in self._readers.values())

    @property
    def error(self) -> str | None:
        """The text of the method's first failure."""
        return next(filter(None, (reader.error for reader in self._readers.values())), None)

    @property
    def failures(self) -> Gate[S]:
        """The gate on failed runs."""
        return self._failures

    def step(self, scenario: S, most: int) -> bool:
        """Draw up to the next fixed count, or to `most`. False if it is there already."""
        if scenario not in self._readers:
            self._readers[scenario] = self._open_reader(scenario)
        reader, (least, longest) = self._readers[scenario], self._strides
        stride = min(max(least, least * (reader.taken // (16 * least))), longest)
        count = min(stride, most - reader.taken)
        if count <= 0:
            return False
        outcomes = reader.take(count)
        for gate in (self._failures, *(each for each in self._gates if each.scenario == scenario)):
            gate.add(outcomes)
        self._watch(scenario, outcomes)
        return True

    def extend(self, scenario: S, count: int) -> None:
        while self.step(scenario, count):
            pass

    def pursue(self, gates: Iterable[Gate[S]], most: int) -> list[Gate[S]]:
        """Draw until an open gate fails, all have passed, or each has had `most` replicates.

        Returns those that failed, the earliest first. Frequent failure of the method ends it too.
        """
        watched = [gate for gate in gates if gate.status != "fail"]
        while True:
            waiting = dict.fromkeys(gate.scenario for gate in watched if gate.status == "undecided")
            moved = [self.step(scenario, most) for scenario in waiting]
            if self.failures.status == "fail":
                return [self.failures]
            failed = [gate for gate in watched if gate.status == "fail"]
            if failed or not any(moved):
                return sorted(failed, key=lambda gate: gate.decided_at)
