"""Stopping the command on Ctrl-C, or at a scheduler's signal, whatever it is doing.

Python raises KeyboardInterrupt wherever it happens to be. In an import, that can leave a native
library half made, and in a callback it is dropped. Here it waits for the import, and is raised
again until it takes effect.
"""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from traceback import walk_stack
from types import FrameType
from typing import Any, NoReturn

_RETRY_SECONDS = 0.05
_QUIET_SECONDS = 1
_GRACE_SECONDS = 20
"""After this long the command ends without tidying up. Its files are safe against a kill."""
_SHOW_CURSOR = b"\x1b[?25h"
"""The progress display hides it."""


def _importing(frame: FrameType | None) -> bool:
    return any("importlib._bootstrap" in each.f_code.co_filename for each, _ in walk_stack(frame))


def _under_way() -> bool:
    error = sys.exception()
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


class _Stop:
    def __init__(self) -> None:
        self.number, self._since, self._told = 0, 0.0, False

    def ask(self, number: int, frame: FrameType | None) -> None:
        """A second signal ends the command at once."""
        if self.number:
            self.leave()
        self.number, self._since = number, time.monotonic()
        sys.unraisablehook = self._dropped
        signal.signal(signal.SIGALRM, self._insist)
        signal.setitimer(signal.ITIMER_REAL, _RETRY_SECONDS, _RETRY_SECONDS)
        self._insist(number, frame)

    def _insist(self, _: int, frame: FrameType | None) -> None:
        waited = time.monotonic() - self._since
        if waited > _GRACE_SECONDS:
            self.leave()
        if waited > _QUIET_SECONDS and not self._told and os.isatty(2):
            self._told = True
            os.write(2, b"\nStopping. Press Ctrl-C again to leave at once.\n")
        if not (_under_way() or _importing(frame)):
            raise KeyboardInterrupt

    def _dropped(self, _: Any) -> None:
        """Says nothing of an interrupt that a callback dropped."""

    def leave(self) -> NoReturn:
        """Python's own shutdown would pull JAX from under a thread that is still compiling."""
        signal.setitimer(signal.ITIMER_REAL, 0)
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError, RuntimeError):
                stream.flush()
        if os.isatty(2):
            os.write(2, _SHOW_CURSOR)
        os._exit(128 + self.number)


@contextmanager
def stoppable() -> Iterator[None]:
    """A signal that was ignored on entry, as under nohup, stays ignored."""
    stop = _Stop()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop.ask)
    try:
        yield
    finally:
        if stop.number:
            stop.leave()
