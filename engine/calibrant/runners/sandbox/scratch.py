"""A temporary folder that does not outlive this program, however that ends."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from tempfile import TemporaryDirectory

# A scheduler signals all the processes of a job. The second try follows the workers' last writes.
_SWEEP = 'trap "" HUP INT TERM; read _ && exit; rm -rf "$1"; sleep 1; rm -rf "$1"'


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """It holds copies of the user's data. A shell removes it if its input closes with no word."""
    folder = TemporaryDirectory(prefix="calibrant-", ignore_cleanup_errors=True)
    command = "/bin/sh", "-c", _SWEEP, "sweep", folder.name
    with Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, process_group=0) as sweeper:
        try:
            yield Path(folder.name).resolve()
        finally:
            folder.cleanup()
            sweeper.communicate(b"\n")


def without_folders(printed: str, scratch: Path) -> str:
    """What a job printed stands in pages that are sent on, so it names files by name alone."""
    text = re.sub(rf"""(?<=File ")/[^"\n]*/|{re.escape(str(scratch))}[^\s"']*/""", "", printed)
    return text.replace(f"{Path.home()}/", "~/") if Path.home().name else text
