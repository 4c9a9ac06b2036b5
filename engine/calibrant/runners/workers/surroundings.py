"""What a method can depend on beside its own files: packages, programs and files elsewhere."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

_R_PACKAGES = 'p <- installed.packages(); cat(R.version.string, p[, "Package"], p[, "Version"])'


def _python() -> list[str]:
    installed = (path.name for folder in sys.path for path in Path(folder).glob("*.dist-info"))
    return [sys.version, *sorted(set(installed))]


def _r() -> str:
    if shutil.which("Rscript") is None:
        return ""
    return subprocess.run(["Rscript", "-e", _R_PACKAGES], capture_output=True, text=True).stdout


def surroundings(names: Iterable[str], uses_r: bool) -> tuple[object, ...]:
    """It changes when a package is installed, or one of `names` is a program or file that changes.

    A file that is named by an absolute path may be huge, so its size and time stand for it.
    """
    paths = {
        os.path.expanduser(name) if name.startswith(("/", "~/")) else shutil.which(name)  # noqa: PTH111
        for name in names
        if "\0" not in name
    }
    files = (Path(path) for path in sorted(filter(os.path.isfile, filter(None, paths))))
    stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return _python(), _r() if uses_r else "", stamps
