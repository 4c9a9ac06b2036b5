"""Removing damaged programs from JAX's cache on disk.

JAX writes an entry in place, and never writes one that exists. So an entry that a kill or a full
disk cut short would be warned of, and compiled again, in every later run.
"""

import os
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from jax._src.compilation_cache import decompress_executable

_MARGIN = 60
"""Seconds by which the clock of a file server may differ from ours."""


def remove_damaged(folder: Path) -> None:
    """Only the entries that were written since the last call are read."""
    mark, began = folder / ".checked", time.time() - _MARGIN
    with suppress(OSError):  # The cache may be absent, remote or read-only.
        since = mark.stat().st_mtime if mark.exists() else 0
        for entry in folder.glob("*-cache"):
            with suppress(FileNotFoundError):
                if entry.stat().st_ctime >= since and not _whole(entry.read_bytes()):
                    entry.unlink()
        mark.touch()
        os.utime(mark, (began, began))


def _whole(content: bytes) -> bool:
    try:
        return bool(decompress_executable(content))
    except Exception:  # Each library that JAX may compress with has its own class of error.
        return False


@cache
def repair(folder: str) -> None:
    """Once in a process."""
    remove_damaged(Path(folder))
