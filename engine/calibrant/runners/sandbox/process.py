"""A running job: its caps on time and output, whichever back end started it."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol, Self

TAIL = 2**16


class Handle(Protocol):
    """What a back end provides of a job that it has started."""

    def output(self) -> Iterator[bytes]:
        """Standard output and error together, as they come."""

    def send(self, data: bytes) -> None: ...

    def close_input(self) -> None: ...

    def kill(self) -> None:
        """End every process of the job. Harmless once it has ended."""

    def finish(self) -> tuple[int, str | None]:
        """Wait for the end and clean up. Returns the exit status, and any cap that was broken."""


@dataclass(frozen=True)
class Outcome:
    output: str
    """The last of what was printed."""
    status: int | None
    """The exit status, which is 128 + n after signal n. None if the job is still running."""
    exceeded: str | None = None
    """The cap that ended the job: time, output, memory or processes."""


class Process:
    def __init__(self, handle: Handle, most_printed: int) -> None:
        self._handle, self._most_printed = handle, most_printed
        self._changed = threading.Condition()
        self._tail, self._printed = b"", 0
        self._status: int | None = None
        self._exceeded: str | None = None
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._reader.start()
        self._watcher.start()

    def _read(self) -> None:
        for chunk in self._handle.output():
            with self._changed:
                self._tail = (self._tail + chunk)[-TAIL:]
                self._printed += len(chunk)
                if self._printed > self._most_printed and not self._exceeded:
                    self._exceeded = "output"
                    self._handle.kill()
                self._changed.notify_all()

    def _watch(self) -> None:
        status, exceeded = 255, None
        try:
            status, exceeded = self._handle.finish()
            self._reader.join(2)  # A daemon that left the job can hold its output open.
        finally:
            with self._changed:
                self._status, self._exceeded = status, self._exceeded or exceeded
                self._changed.notify_all()

    @property
    def running(self) -> bool:
        return self._status is None

    def send(self, line: str) -> None:
        """Write a short line to the job's input. If the job has ended, `wait` says how."""
        with suppress(OSError, ValueError):
            self._handle.send(f"{line}\n".encode())

    def close_input(self) -> None:
        with suppress(OSError):
            self._handle.close_input()

    def wait(self, seconds: float, until: str | None = None) -> Outcome:
        """Wait until the job ends or prints `until`. If time runs out first, end it.

        Each call reports, and caps, what was printed since the one before.
        """
        mark = until.encode() if until else None

        def over() -> bool:
            marked = mark is not None and mark in self._tail and not self._exceeded
            return marked or not self.running

        with self._changed:
            if late := not self._changed.wait_for(over, seconds):
                self._exceeded = self._exceeded or "time"
        if late:
            self.stop()
        with self._changed:
            output = self._tail.partition(mark)[0] if mark else self._tail
            self._tail, self._printed = b"", 0
            return Outcome(output.decode(errors="replace"), self._status, self._exceeded)

    def stop(self) -> None:
        """End the job and all that it started."""
        if self.running:
            self._handle.kill()
        self._watcher.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
