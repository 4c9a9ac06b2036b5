"""One run at a time in a folder, on file systems with and without `flock`."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any

import psutil

from calibrant.errors import InputError

LOCK, HOLDER = ".lock", ".holder"


def _has_ended(holder: Path) -> bool:
    """Only a process of this machine can be known to have ended."""
    with suppress(OSError, ValueError):
        machine, number = holder.read_text("utf-8").split()
        return machine == os.uname().nodename and not psutil.pid_exists(int(number))
    return False


@contextmanager
def _held_by_name(folder: Path) -> Iterator[None]:
    """Creating a file is atomic everywhere, but unlike a lock the file outlives a killed run."""
    holder = folder / HOLDER
    if _has_ended(holder):
        holder.unlink(missing_ok=True)
    try:
        holder.touch(exist_ok=False)
    except FileExistsError as error:
        raise InputError(
            f"Another process is working in {folder}. Wait for it, or give another --out. If it "
            f"was killed, delete {holder}."
        ) from error
    try:
        holder.write_text(f"{os.uname().nodename} {os.getpid()}\n", "utf-8")
        yield
    finally:
        holder.unlink(missing_ok=True)


def exclusive(file: IO[Any], folder: Path) -> AbstractContextManager[None]:
    """A context in which `folder` is this run's alone. `file` lies in it, and stays open."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        raise InputError(
            f"Another process is working in {folder}. Wait for it, or give another --out."
        ) from error
    except OSError:
        return _held_by_name(folder)
    return nullcontext()
