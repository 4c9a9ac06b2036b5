"""An outside method: its workers, from their start to their end."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from calibrant.device import cores
from calibrant.errors import InputError, some
from calibrant.methods.batched import with_params
from calibrant.methods.protocol import Identity
from calibrant.methods.table import Tables
from calibrant.runners.sandbox import Host, Place, require, scratch_folder
from calibrant.runners.workers.crew import started
from calibrant.runners.workers.parameters import bound
from calibrant.runners.workers.pool import Pool
from calibrant.runners.workers.surroundings import surroundings
from calibrant.runners.workers.task import Draw, Task
from calibrant.study import Study

Fingerprint = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Form:
    """One way to bring a method."""

    identity: Identity
    task: Callable[[Study, Path], Task]
    """Fills the folder that each worker is given a copy of, and says what to do with it."""
    in_r: bool = False
    names: frozenset[str] = frozenset()
    """The strings in its code or its command, of which any may name a file or a program."""


@dataclass(frozen=True)
class ExternalMethod:
    form: Form
    place: Place
    timeout: float | None
    workers: int | None
    """None means one per core of the machine that it runs on."""
    params: Mapping[str, Any] = field(default_factory=dict)
    recipe: Mapping[str, str | None] | None = None
    """For a verdict's `origin`: see `recipe_of`."""

    def __reduce__(self) -> tuple[Any, ...]:
        """On another machine it uses that machine's sandbox of the same kind."""
        return _arrived, (self.form, self.place.name, self.timeout, self.workers, self.params)

    @property
    def identity(self) -> Identity:
        plain = self.form.identity
        if not self.params:
            return plain
        name = with_params(plain.name, self.params)
        digest = hashlib.sha256(f"{plain.sha256} {name}".encode()).hexdigest()
        return Identity(name, plain.description, digest)

    def bind(self, **params: Any) -> Self:
        """The same method with values for its parameters."""
        return replace(self, params={**self.params, **params})

    @contextmanager
    def _laid_out(self, study: Study) -> Iterator[tuple[Path, Task]]:
        """A scratch folder's template, of which each worker is given a copy, and their task."""
        with scratch_folder() as root:
            template = root / "template"
            (template / "tree").mkdir(parents=True)
            task = self.form.task(study, template)
            if self.params:
                orders = bound(task.orders, template, self.params, self.form.in_r)
                task = replace(task, orders=orders)
            yield template, task

    def fingerprint(self, study: Study) -> Fingerprint:
        """Its identity, the limits that it runs under, and the hash of each file that it gets."""
        found = [(self.identity.name, f"{self.identity.sha256} {self.place.name} {self.timeout}")]
        with self._laid_out(study) as (template, _):
            for path in sorted(filter(Path.is_file, template.rglob("*"))):
                with path.open("rb") as file:
                    found.append((path.name, hashlib.file_digest(file, "sha256").hexdigest()))
        return tuple(found)

    def surroundings(self) -> object:
        """What is installed on this machine, and the files elsewhere that it names."""
        names = self.form.names
        uses_r = self.form.in_r or any(name.lower().endswith((".r", "rscript")) for name in names)
        return surroundings(names, uses_r)

    def require_same(self, study: Study, then: Fingerprint) -> None:
        if names := {name for name, _ in set(then) ^ set(self.fingerprint(study))}:
            raise InputError(
                f"{self.identity.name} names {some(sorted(names))}, which has changed during the "
                "run or differs on a worker. Keep its files fixed, where every node can read them."
            )

    @contextmanager
    def prepare(self, study: Study, level: float) -> Iterator[Pool]:
        count, environment = self.workers or cores(), {"CALIBRANT_LEVEL": repr(float(level))}
        with (
            self._laid_out(study) as (template, task),
            started(self.place, template, task.orders, count, environment, self.form.in_r) as crew,
        ):
            pool = Pool(Tables(study, level), task, crew, self.timeout)
            pool.require_reading(Draw(study.x, None))
            yield pool


def _arrived(form: Form, place: str, *terms: Any) -> ExternalMethod:
    return ExternalMethod(form, Host() if place == Host.name else require(place), *terms)
