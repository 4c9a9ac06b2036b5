"""The page on building on the engine lists every public name, and its example runs."""

import pkgutil
import re
from importlib import import_module
from pathlib import Path

from calibrant import toolkit

PAGE = (Path(__file__).parents[1] / "docs" / "toolkit.md").read_text()


def test_the_page_lists_every_name():
    for file in pkgutil.iter_modules(toolkit.__path__):
        names = import_module(f"calibrant.toolkit.{file.name}").__all__
        assert [name for name in (file.name, *names) if f"`{name}`" not in PAGE] == []


def test_the_example_certifies():
    made = {}
    exec(re.search(r"(?s)```python\n(.*?)```", PAGE)[1], made)
    assert made["verdict"].verdict == "CERTIFY"
