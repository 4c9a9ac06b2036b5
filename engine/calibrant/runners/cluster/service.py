"""What a Dask worker holds for one run. Every worker gets it, even one that joins late."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any

import cloudpickle
from distributed import Reschedule, SchedulerPlugin, Status, WorkerPlugin, get_worker

from calibrant.runners.workers.function import by_name

Opener = Callable[[], AbstractContextManager[Callable[[Any], Any]]]

_GRACE_SECONDS = 1


class Service(WorkerPlugin):  # type: ignore[misc]
    """It is opened by its first task: that is slow, and would hold up the worker's heartbeat."""

    def __init__(self, opener: Opener) -> None:
        self._pickled = by_name(opener)

    def setup(self, worker: Any) -> None:
        self._lock, self._stack = threading.Lock(), ExitStack()
        self._work: Callable[[Any], Any] | None = None
        self._closed = False

    def opened(self) -> Callable[[Any], Any]:
        with self._lock:
            if self._closed:
                raise Reschedule
            if self._work is None:
                self._work = self._stack.enter_context(cloudpickle.loads(self._pickled)())
            return self._work

    def _close(self) -> None:
        with self._lock:
            self._closed = True
            self._stack.close()

    async def teardown(self, worker: Any) -> None:
        await asyncio.to_thread(self._close)


class Sweeper(SchedulerPlugin):  # type: ignore[misc]
    """Removes a service when its client leaves, so that a killed one leaves no process behind."""

    def __init__(self, client: str) -> None:
        self.name = client

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.name:
            scheduler.remove_plugin(client)
            self._sweep = asyncio.create_task(scheduler.unregister_worker_plugin(None, client))


def serve(name: str, job: Any, failed: Callable[[Any], bool]) -> Any:
    """Run one job. A failure is believed only if the worker outlives it.

    A node that is shut down may end a script a moment before its worker, and that is no fault of
    the script's.
    """
    worker = get_worker()
    try:
        result = worker.plugins[name].opened()(job)
        if failed(result):
            time.sleep(_GRACE_SECONDS)
        return result
    finally:
        if worker.status in (Status.closing, Status.closed):
            raise Reschedule
