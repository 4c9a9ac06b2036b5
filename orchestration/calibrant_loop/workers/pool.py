"""Runs batches of draws on a set of workers."""

import time
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import jax
import numpy as np

from calibrant.methods.protocol import Batch, Draws, Result
from calibrant.methods.table import TableError, Tables
from calibrant.study import Study
from calibrant_loop.workers.task import Draw, Task
from calibrant_loop.workers.worker import RunError, Worker

FIRST_SECONDS = 3600
LATER_FACTOR = 10
LATER_SECONDS = 60


class Pool:
    """Without a `timeout`, the first run that succeeds sets the time limit for the rest."""

    def __init__(self, study: Study, task: Task, team: list[Worker], timeout: float | None):
        self._task, self._team, self._timeout = task, team, timeout
        self._tables = Tables(study)
        self._threads = ThreadPoolExecutor(len(team))
        self._idle: SimpleQueue[Worker] = SimpleQueue()
        for worker in team:
            self._idle.put(worker)

    @property
    def workers(self) -> int:
        return len(self._team)

    def _one(self, draw: Draw, seed: int) -> Result | str:
        worker = self._idle.get()
        try:
            self._task.give(draw, worker.given)
            worker.wake()
            began = time.monotonic()
            answer = worker.run(seed, self._timeout or FIRST_SECONDS)
            took = time.monotonic() - began
            self._timeout = self._timeout or max(LATER_SECONDS, LATER_FACTOR * took)
            return self._tables.result(self._task.read(answer))
        except (RunError, TableError) as error:
            return str(error)
        finally:
            self._idle.put(worker)

    def __call__(self, draws: Draws, /) -> Batch:
        xs, ys = np.asarray(draws.x), None if draws.y is None else np.asarray(draws.y)
        keys = np.asarray(jax.random.key_data(draws.key))
        runs = [
            self._threads.submit(
                self._one,
                Draw(xs[index], None if ys is None else ys[index]),
                int(np.random.SeedSequence(key).generate_state(1)[0] >> 1),
            )
            for index, key in enumerate(keys)
        ]
        try:
            return self._tables.batch([run.result() for run in runs])
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._team:
            worker.close()
        self._threads.shutdown()
