"""A Python function as a method. Its code is the one thing that travels as a pickle."""

import hashlib
import inspect
import io
import pickle
import random
import site
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from operator import attrgetter
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any
from uuid import uuid4

import cloudpickle
import numpy as np

from calibrant.errors import InputError
from calibrant.methods.protocol import Identity
from calibrant.runners.workers.arguments import call_task
from calibrant.runners.workers.method import Form
from calibrant.runners.workers.project import Project, absolute
from calibrant.runners.workers.task import Task
from calibrant.study import Study

_GLOBAL_GENERATOR = attrgetter("random.__self__")


def _own_file(module: Any) -> Path | None:
    """The source of a module of the user's, as opposed to an installed one."""
    installed = (sys.base_prefix + "/lib/", *site.getsitepackages(), site.getusersitepackages())
    file = getattr(module, "__file__", None)
    return Path(file) if file and not file.startswith(installed) else None


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the modules that the pickle draws on."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: set[ModuleType | None] = set()

    def persistent_id(self, value: Any) -> None:
        if isinstance(value, ModuleType):
            self.modules.add(value)
        elif isinstance(value, FunctionType | type):
            self.modules.add(sys.modules.get(value.__module__))

    def reducer_override(self, value: Any) -> Any:
        """What holds a global generator, as SciPy's distributions do, gets the worker's own.

        A copy would never be seeded, and would give every worker the same numbers.
        """
        for module in (np.random, random):
            if value is _GLOBAL_GENERATOR(module):
                return _GLOBAL_GENERATOR, (module,)
        return super().reducer_override(value)


UNPICKLABLE = pickle.PicklingError, TypeError, ValueError, RuntimeError


def _dumped(value: Any, by_value: set[Any]) -> tuple[bytes, set[ModuleType]]:
    """The pickle, which holds the user's modules among `by_value`, and all that it draws on."""
    pickler = _Pickler(code := io.BytesIO())
    with ExitStack() as stack:
        for module in (each for each in by_value if _own_file(each)):
            if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        pickler.dump(value)
    return code.getvalue(), {each for each in pickler.modules if each and _own_file(each)}


def _pickled(function: Callable[..., Any], module: Any) -> tuple[bytes, list[Path]]:
    """The pickle, and the files of the user's other modules, which a worker imports by name.

    The function's own module goes by value, so that the hash covers its code and not its name.
    """
    code, modules = _dumped(function, {module})
    files = filter(None, map(_own_file, modules - {module}))
    return code, sorted(filter(Path.is_file, files))


def by_name(value: Any) -> bytes:
    """A pickle for a process that can import the user's modules."""
    return _dumped(value, set())[0]


def snapshot(value: Any) -> bytes:
    """A pickle with all of the user's code that `value` reaches, as it now is in memory."""
    held: set[ModuleType] = set()
    while True:
        code, modules = _dumped(value, held)
        imported = {each for each in modules if sys.modules.get(each.__name__) is each}
        theirs = {each for each in imported if each.__name__.partition(".")[0] != "calibrant"}
        if theirs <= held:
            return code
        held |= theirs


def _digest(code: bytes, imported: list[Path]) -> str:
    return hashlib.sha256(b"".join([code, *Project.of(imported, False).code.values()])).hexdigest()


def fingerprint(value: Any) -> str:
    """A hash of a function or any other value, and of the user's code that it reaches.

    What cannot be pickled cannot be known again, so its hash equals no other.
    """
    inner = value.func if isinstance(value, partial) else value
    try:
        return _digest(*_pickled(value, sys.modules.get(getattr(inner, "__module__", ""))))
    except UNPICKLABLE:
        return uuid4().hex


def function_form(function: Callable[..., Any]) -> Form:
    inner = function.func if isinstance(function, partial) else function
    name = getattr(inner, "__name__", type(inner).__name__)
    try:
        inspect.signature(function).bind("data", "samples")
    except (TypeError, ValueError) as error:
        raise InputError(f"'{name}' must take (data, samples): {error}.") from error
    try:
        code, imported = _pickled(function, sys.modules.get(inner.__module__))
    except UNPICKLABLE as error:
        raise InputError(
            f"'{name}' uses an object that cannot be sent to a worker: {error}. "
            "Make that object inside the function."
        ) from error

    def task(study: Study, template: Path) -> Task:
        (template / "function").write_bytes(code)
        path = [str(absolute(folder)) for folder in sys.path]
        orders = {"function": [], "path": path, "cwd": ["."], "packages": []}
        return call_task(study, orders, annotate=True)

    description = (inspect.getdoc(inner) or "A Python function.").partition("\n\n")[0]
    return Form(Identity(name, description, _digest(code, imported)), task)
