"""A Python function as a method. Its code is the one thing that travels as a pickle."""

import hashlib
import inspect
import pickle
import site
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle

from calibrant.errors import InputError
from calibrant.methods.protocol import Identity
from calibrant.study import Study
from calibrant_loop.workers.arguments import call_task
from calibrant_loop.workers.method import Form
from calibrant_loop.workers.project import absolute
from calibrant_loop.workers.task import Task


def _pickled(function: Callable[..., Any], module: Any) -> bytes:
    """The user's own module goes by value, so that the hash covers its code and not its name."""
    installed = (sys.base_prefix + "/lib/", *site.getsitepackages(), site.getusersitepackages())
    file = getattr(module, "__file__", None)
    if not file or file.startswith(installed):
        return bytes(cloudpickle.dumps(function))
    registered = module.__name__ in cloudpickle.list_registry_pickle_by_value()
    cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(function))
    finally:
        if not registered:
            cloudpickle.unregister_pickle_by_value(module)


def function_form(function: Callable[..., Any]) -> Form:
    inner = function.func if isinstance(function, partial) else function
    name = getattr(inner, "__name__", type(inner).__name__)
    try:
        inspect.signature(function).bind("data", "samples")
    except (TypeError, ValueError) as error:
        raise InputError(f"'{name}' must take (data, samples): {error}.") from error
    try:
        code = _pickled(function, sys.modules.get(inner.__module__))
    except (pickle.PicklingError, TypeError, ValueError, RuntimeError) as error:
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
    return Form(Identity(name, description, hashlib.sha256(code).hexdigest()), task)
