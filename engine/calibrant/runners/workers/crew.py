"""A set of workers, and the threads that hand them work."""

import shutil
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from queue import SimpleQueue

from calibrant.device import cores
from calibrant.runners.sandbox import Place
from calibrant.runners.workers.inside import exchange
from calibrant.runners.workers.worker import Worker

INSIDE = Path(exchange.__file__).parent
THREAD_SETTINGS = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("NUMBA_NUM_THREADS", "NUMEXPR_NUM_THREADS", "LOKY_MAX_CPU_COUNT", "POLARS_MAX_THREADS"),
    *("MC_CORES", "BIOCPARALLEL_WORKER_NUMBER"),
)
SETTINGS = {
    "MPLBACKEND": "agg",
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}


class Crew:
    def __init__(self, workers: list[Worker]) -> None:
        self._workers, self.threads = workers, ThreadPoolExecutor(len(workers))
        self._idle: SimpleQueue[Worker] = SimpleQueue()
        for worker in workers:
            self._idle.put(worker)

    def __len__(self) -> int:
        return len(self._workers)

    @contextmanager
    def idle(self) -> Iterator[Worker]:
        """A worker that nothing else uses, for as long as the context lasts."""
        worker = self._idle.get()
        try:
            yield worker
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        self.threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.close()
        self.threads.shutdown()


@contextmanager
def started(
    place: Place,
    template: Path,
    orders: exchange.Record,
    count: int,
    environment: Mapping[str, str],
    in_r: bool = False,
) -> Iterator[Crew]:
    """Each worker gets a copy of the folder `template` beside it, and its share of the cores."""
    (template / "task").write_bytes(exchange.encode(orders))
    interpreter, program = ("Rscript", "worker.R") if in_r else (place.python, "worker.py")
    shutil.copyfile(INSIDE / program, template / program)
    shutil.copyfile(INSIDE / "exchange.py", template / "calibrant_exchange.py")
    threads = dict.fromkeys(THREAD_SETTINGS, str(max(1, cores() // count)))
    with ExitStack() as stack:
        workers = []
        for folder in (template.parent / str(number) for number in range(count)):
            command = (interpreter, str(folder / "given" / program))
            worker = Worker(
                place, command, {**SETTINGS, **threads, **environment}, template, folder
            )
            workers.append(stack.enter_context(closing(worker)))
        yield stack.enter_context(closing(Crew(workers)))
