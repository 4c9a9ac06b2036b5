"""The methods of a grid, one for each combination of parameters."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from calibrant.errors import InputError
from calibrant.grids import fingerprints
from calibrant.grids.entries import combinations, swept
from calibrant.grids.schema import MethodEntry
from calibrant.grids.work import Hosted
from calibrant.methods.batched import with_params
from calibrant.methods.custom import as_run_on
from calibrant.methods.protocol import Method
from calibrant.runners.resolve import HOSTING, resolve_all
from calibrant.study import Study

_OPTIONS = {"formula", "command", *HOSTING}


@dataclass(frozen=True)
class GridMethod:
    name: str
    method: Method
    source: str | None

    @property
    def hosted(self) -> bool:
        return isinstance(self.method, Hosted)

    @cached_property
    def surroundings(self) -> object:
        return self.method.surroundings() if isinstance(self.method, Hosted) else None

    def fingerprint(self, study: Study, level: float) -> object:
        """Raises InputError if the method does not apply to the study."""
        method = self.method
        if isinstance(method, Hosted):
            return method.fingerprint(study)
        with method.prepare(study, level):
            return as_run_on(method, study, level).identity.sha256, self.source


def methods_of(entry: MethodEntry) -> Iterator[GridMethod]:
    if (entry.method is None) == (entry.command is None):
        raise InputError("Give either 'method' or 'command'.")
    named = [] if entry.method is None else [entry.method]
    method: Any = resolve_all(named, entry.model_dump(include=_OPTIONS))[0]
    if entry.parameters and not hasattr(method, "bind"):
        raise InputError(f"{method.identity.name} takes no parameters.")
    for values in combinations(entry.parameters):
        bound = method.bind(**values) if values else method
        name = bound.identity.name + (f" {entry.formula}" if entry.formula else "")
        if entry.name:
            name = with_params(entry.name, swept(values, entry.parameters))
        yield GridMethod(name, bound, fingerprints.source(entry.method))
