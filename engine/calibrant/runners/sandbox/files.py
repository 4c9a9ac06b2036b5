"""Taking a file back from a job that is not trusted."""

import os
import stat
from pathlib import Path


def collect(folder: Path, name: str, most: int = 2**30) -> bytes:
    """Read a plain file that lies directly in a job's folder. Raises OSError for anything else.

    A job could leave a link to one of the host's files there, or a pipe that never ends.
    """
    descriptor = os.open(folder / Path(name).name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        found = os.fstat(descriptor)
        if not stat.S_ISREG(found.st_mode) or found.st_size > most:
            raise OSError(f"'{name}' is not a plain file of at most {most:,} bytes")
        with os.fdopen(descriptor, "rb", closefd=False) as file:
            return file.read(found.st_size)
    finally:
        os.close(descriptor)
