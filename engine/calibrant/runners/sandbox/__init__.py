"""Where outside code runs: in a sandbox, or on the host if it is the user's own."""

from collections.abc import Callable

from calibrant.errors import InputError, unknown
from calibrant.runners.sandbox.bubblewrap import Bubblewrap
from calibrant.runners.sandbox.docker import Docker
from calibrant.runners.sandbox.files import collect
from calibrant.runners.sandbox.host import Host
from calibrant.runners.sandbox.interface import Job, Limits, Place, run
from calibrant.runners.sandbox.process import Outcome, Process
from calibrant.runners.sandbox.scratch import scratch_folder, without_folders

__all__ = [
    "Host",
    "Job",
    "Limits",
    "Outcome",
    "Place",
    "Process",
    "collect",
    "require",
    "run",
    "scratch_folder",
    "without_folders",
]

BACK_ENDS: dict[str, Callable[[], Place]] = {"bubblewrap": Bubblewrap, "docker": Docker}


def require(name: str | None = None) -> Place:
    """The named sandbox, or the first that works. Never the host: without one, InputError."""
    if name in BACK_ENDS:
        return BACK_ENDS[name]()
    if name not in (None, "auto"):
        raise unknown("sandbox", str(name), ["auto", *BACK_ENDS])
    reasons = []
    for back_end in BACK_ENDS.values():
        try:
            return back_end()
        except InputError as error:
            reasons.append(str(error))
    raise InputError(" ".join(["This code must run in a sandbox, and none works here.", *reasons]))
