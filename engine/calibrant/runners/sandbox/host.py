"""Running a job on the host with no isolation, so that none of its processes outlives us."""

import os
import signal
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT, Popen

import psutil

from calibrant.errors import InputError
from calibrant.runners.sandbox.interface import Job
from calibrant.runners.sandbox.process import Process


class ProcessGroup:
    """A command in a process group of its own, which Ctrl-C does not reach.

    The group's leader is a shell that kills the group when its input closes, as it does however
    this program ends.
    """

    def __init__(self, command: Sequence[str], folder: Path, environment: Mapping[str, str]):
        self._lock = threading.Lock()
        self._leader = Popen(
            ["/bin/sh", "-c", "read _; kill -s KILL 0"],
            stdin=PIPE,
            stdout=DEVNULL,
            stderr=DEVNULL,
            process_group=0,
        )
        try:
            self.child = Popen(
                command,
                bufsize=0,
                stdin=PIPE,
                stdout=PIPE,
                stderr=STDOUT,
                cwd=folder,
                env=environment,
                process_group=self._leader.pid,
            )
        except OSError as error:
            self._leader.communicate()
            raise InputError(f"Cannot start '{command[0]}': {error.strerror}.") from error
        assert self.child.stdin and self.child.stdout
        self._input, self._output = self.child.stdin, self.child.stdout

    def descendants(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            if self.child.returncode is None:
                return list(psutil.Process(self.child.pid).children(recursive=True))
        return []

    def output(self) -> Iterator[bytes]:
        with self._output:
            yield from iter(lambda: self._output.read(2**14), b"")

    def send(self, data: bytes) -> None:
        self._input.write(data)

    def close_input(self) -> None:
        self._input.close()

    def kill(self) -> None:
        with self._lock:
            if self._leader.returncode is not None:
                return
            descendants = self.descendants()  # Some may have left the group.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._leader.pid, signal.SIGKILL)
            for process in descendants:
                with suppress(psutil.Error):
                    process.kill()
            self._leader.communicate()

    def finish(self) -> tuple[int, str | None]:
        status = self.child.wait()
        self.kill()
        self.close_input()
        return status if status >= 0 else 128 - status, None


class Host:
    """The user's own environment. Only time and printed output are capped."""

    name = "host"
    python = sys.executable

    def start(self, job: Job) -> Process:
        group = ProcessGroup(job.command, job.folder, {**os.environ, **job.environment})
        return Process(group, job.limits.printed)
