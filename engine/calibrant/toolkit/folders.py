"""Keeping a folder to one run, and naming files so that a project can be moved. It loads no JAX."""

from calibrant.paths import located, relative
from calibrant.report import lock
from calibrant.report.lock import exclusive

__all__ = ["LOCK_FILES", "exclusive", "located", "relative"]

LOCK_FILES = (lock.LOCK, lock.HOLDER)
"""What locking leaves in a folder. They are no part of its results."""
