"""Many machines, through Dask: a grid's jobs, and the replicates of an outside method.

Dask is optional and slow to import, so it is imported only when an address is given.
"""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from calibrant.errors import InputError
from calibrant.methods.protocol import Method
from calibrant.runners.workers.method import ExternalMethod

if TYPE_CHECKING:
    from calibrant.runners.cluster.scheduler import Scheduler

__all__ = ["connect", "spread"]


def connect(address: str) -> "Scheduler":
    """The cluster whose scheduler is at `address`. It is reached when there is work for it."""
    if not address.strip():
        raise InputError("--scheduler is empty. Give the address that `dask scheduler` prints.")
    if find_spec("distributed") is None:
        raise InputError(
            "--scheduler needs Dask. Install the cluster extra: pip install '.[cluster]' in "
            "Calibrant's folder."
        )
    from calibrant.runners.cluster.scheduler import Scheduler

    return Scheduler(address)


def spread(method: Method, address: str) -> Method:
    """An outside method, with its replicates run by the cluster's workers."""
    scheduler = connect(address)
    if not isinstance(method, ExternalMethod):
        raise InputError(
            f"--scheduler applies to a script or a command, and {method.identity.name} runs on "
            "this machine's devices."
        )
    from calibrant.runners.cluster.method import ClusterMethod

    return ClusterMethod(method, scheduler)
