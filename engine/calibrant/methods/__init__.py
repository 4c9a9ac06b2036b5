"""Methods. Each file that defines `METHODS` adds those to the built-in ones."""

import pkgutil
from functools import cache
from importlib import import_module

from calibrant.methods.batched import DeviceMethod


@cache
def built_in() -> dict[str, DeviceMethod]:
    modules = [import_module(f"{__name__}.{file.name}") for file in pkgutil.iter_modules(__path__)]
    return {method.name: method for module in modules for method in getattr(module, "METHODS", ())}
