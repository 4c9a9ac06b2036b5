"""Choosing where each cell of a simulation study runs. A cell is one value of each parameter."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeAlias

import jax
import numpy as np

from calibrant.core.edits import forget_edited
from calibrant.core.functions import Params, SimulationStudy
from calibrant.core.on_device import Compiled, OnDevice, UntraceableError
from calibrant.core.on_host import OnHost
from calibrant.core.team import Team
from calibrant.errors import InputError

Runnable: TypeAlias = OnDevice | OnHost
Serving: TypeAlias = Callable[[Callable[[], Any]], AbstractContextManager[Team]]
"""Sends workers a way to open their work, for as long as the context lasts."""


def _traceable(value: object) -> bool:
    """Whole numbers, texts and the like often set a shape or choose a branch, so are not traced."""
    array = isinstance(value, np.ndarray | jax.Array) and value.dtype.kind in "biuf"
    return array or isinstance(value, float)


def _signature(static: Params, traced: Params) -> Hashable:
    plain = int | float | str | None
    return (
        *((n, type(v), v if isinstance(v, plain) else id(v)) for n, v in static.items()),
        *((n, np.shape(v), str(getattr(v, "dtype", ""))) for n, v in traced.items()),
    )


class Cells:
    """Cells that differ only in floats or in the values of arrays share one compiled program."""

    def __init__(
        self,
        study: SimulationStudy,
        seed: int,
        device: Any,
        fingerprint: Callable[[object], str],
        note: Callable[[str], None],
        serving: Serving,
        on_cluster: bool,
    ) -> None:
        """`note` is told once if the study has to run on the host, and why."""
        self.study, self._seed, self._device = study, seed, device
        self._fingerprint, self._note, self._noted = fingerprint, note, False
        self._serving, self._on_cluster = serving, on_cluster
        self._compiled: dict[Hashable, Compiled | str] = {}
        """A program, or why there is none."""

    def _compile(self, params: Params, traced: Params, key: jax.Array) -> Compiled | str:
        static = {name: value for name, value in params.items() if name not in traced}
        if (signature := _signature(static, traced)) not in self._compiled:
            try:
                self._compiled[signature] = Compiled(self.study, static, traced, key)
            except UntraceableError as error:
                self._compiled[signature] = str(error)
        return self._compiled[signature]

    def _cell(self, params: Params, purpose: str) -> Runnable:
        forget_edited(dict(params), *(each.function for each in self.study.functions))
        key = self.study.key(self._seed, purpose, params)
        floats = {name: value for name, value in params.items() if _traceable(value)}
        # A function that branches on a float needs its value, and so a program for each.
        for traced in (floats, {}):
            if isinstance(compiled := self._compile(params, traced, key), Compiled):
                return OnDevice(compiled, traced, key, self._device)
        cell = OnHost(self.study, params, key, self._device, self._fingerprint)
        if not self._noted:
            self._noted = True
            self._note(f"Running on the host, since JAX cannot trace the study ({compiled}).")
        return cell

    @contextmanager
    def prepared(self, params: Params, purpose: str) -> Iterator[Runnable]:
        """Each `purpose` has draws of its own: what an estimate picked out is certified afresh."""
        cell = self._cell(params, purpose)
        if isinstance(cell, OnHost):
            # A cluster's machines may round differently from this one.
            opener = cell.opener(exact=not self._on_cluster)
            cell.place = "a Dask cluster" if self._on_cluster else cell.place
            with self._serving(lambda: nullcontext(opener())) as team, cell.served_by(team):
                yield cell
        elif self._on_cluster:
            raise InputError(
                "--scheduler is for functions that run on the host, and JAX runs this study on "
                "this machine's devices. Leave it out."
            )
        else:
            yield cell
