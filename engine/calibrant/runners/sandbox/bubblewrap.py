"""The bubblewrap back end: the host's own Python and R, in fresh Linux namespaces."""

import shutil
import sys
from contextlib import suppress
from pathlib import Path
from subprocess import TimeoutExpired
from tempfile import TemporaryDirectory

import psutil

from calibrant.errors import InputError
from calibrant.runners.sandbox.host import ProcessGroup
from calibrant.runners.sandbox.interface import Job, run
from calibrant.runners.sandbox.process import Process

SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib64", "/opt/R"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/R", "/etc/fonts", "/etc/localtime"),
)
PATH = f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin"
WATCH_SECONDS = 0.1


def _command(program: str, job: Job) -> list[str]:
    limits = job.limits
    # --die-with-parent follows the thread that started bwrap. A shell outlasts any thread of ours.
    words = ["/bin/sh", "-c", '"$@"; exit $?', "sh", program, "--die-with-parent"]
    words += ["--unshare-all", "--unshare-user", "--new-session", "--cap-drop", "ALL"]
    words += ["--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]
    for private in ("/tmp", "/dev/shm"):
        words += ["--size", str(limits.memory // 4), "--tmpfs", private]
    for path in (*SYSTEM, sys.base_prefix, sys.prefix):
        words += ["--ro-bind-try", path, path]
    mounts = [(job.folder, "--bind"), *((path, "--ro-bind") for path in job.inputs)]
    for folder, option in sorted(mounts):  # A folder must be mounted before what lies in it.
        words += [option, str(folder), str(folder)]
    words += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", str(job.folder)]
    for name, value in {"PATH": PATH, **job.whole_environment}.items():
        words += ["--setenv", name, value]
    words += ["--", "/usr/bin/prlimit", "--core=0", f"--data={limits.memory}"]
    words += [f"--nproc={limits.processes}", f"--fsize={limits.file_size}"]
    return [*words, "--", *job.command]


class _Watched(ProcessGroup):
    """The kernel caps memory per process, and root's processes not at all. This caps the totals."""

    def __init__(self, program: str, job: Job) -> None:
        # The environment of bwrap itself can be read from inside, in /proc.
        super().__init__(_command(program, job), job.folder, {})
        self._limits = job.limits

    def _exceeded(self) -> str | None:
        threads = memory = 0
        for process in self.descendants():
            with suppress(psutil.Error):
                threads += process.num_threads()
                memory += process.memory_info().rss
        if threads > self._limits.processes:
            return "processes"
        return "memory" if memory > self._limits.memory else None

    def finish(self) -> tuple[int, str | None]:
        exceeded = None
        while self.child.returncode is None and not exceeded:
            try:
                self.child.wait(WATCH_SECONDS)
            except TimeoutExpired:
                exceeded = self._exceeded()
        self.kill()
        return super().finish()[0], exceeded


class Bubblewrap:
    name = "bubblewrap"
    python = sys.executable

    def __init__(self) -> None:
        """Raises InputError unless it works here."""
        program = shutil.which("bwrap")
        if program is None:
            raise InputError("bubblewrap is not installed. On Debian: apt install bubblewrap.")
        self._program = program
        with TemporaryDirectory() as folder:
            trial = run(self, Job(("true",), Path(folder)), seconds=30)
        if trial.status != 0:
            raise InputError(f"bubblewrap cannot make a sandbox here: {trial.output.strip()}")

    def start(self, job: Job) -> Process:
        return Process(_Watched(self._program, job), job.limits.printed)
