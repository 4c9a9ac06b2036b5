"""What a run has at hand: its record, device, sandbox and agents."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import jax
from rich.console import Console

from calibrant import device as devices
from calibrant.runners.sandbox import require
from calibrant.toolkit import outputs
from calibrant.toolkit.referee import Watcher
from calibrant_loop.agents import Agents, Model
from calibrant_loop.blocks.packages import Stocked
from calibrant_loop.runs.driver import Ending, Table, drive
from calibrant_loop.runs.record import Event, Run


@dataclass(frozen=True)
class Means:
    """What a run works with. Unlike its terms, these may change when it is resumed."""

    model: Model
    device: str | None = None
    sandbox: str | None = None
    allow_install: tuple[str, ...] = ()
    """The packages that the user permits."""
    quiet: bool = False

    @classmethod
    def take(cls, options: dict[str, Any]) -> "Means":
        """Takes its own options, and the model's, out of `options`."""

        def taken(kind: Any) -> dict[str, Any]:
            given = {each.name: options.pop(each.name, None) for each in fields(kind)}
            return {name: value for name, value in given.items() if value is not None}

        return cls(Model(**taken(Model)), **taken(cls))


@dataclass
class Runtime:
    run: Run
    means: Means
    device: Any
    console: Console
    watcher: Watcher

    @cached_property
    def agents(self) -> Agents:
        return Agents(self.run, self.means.model)

    @cached_property
    def sandbox(self) -> Stocked:
        return Stocked(require(self.means.sandbox), self.run, self.means.allow_install)

    def drive(self, table: Table, scope: str, backs: int | None = None) -> Ending:
        return drive(self.run, table, scope, backs, self._tell)

    def _tell(self, done: Event) -> None:
        first = done["reason"].partition("\n")[0][:300]
        line = f"{done['scope']} {done['phase']} {done['number']}: {done['decision']}. {first}"
        self.console.print(outputs.text(line), soft_wrap=True)


@contextmanager
def runtime_for(opening: AbstractContextManager[Run], means: Means) -> Iterator[Runtime]:
    """`opening` is `record.started(...)` or `record.opened(...)`. Bad means are refused first."""
    device, console = devices.choose(means.device), Console(stderr=True, quiet=means.quiet)
    if means.model.given:
        require(means.sandbox)
    with opening as run, jax.default_device(device), outputs.progress_bar(console) as watcher:
        yield Runtime(run, means, device, console, watcher)
