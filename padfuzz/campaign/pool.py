"""Processes that work through one backend's tasks, on as many cores as there are tasks for."""

import queue
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

from padfuzz.campaign.messages import Opened, Setup
from padfuzz.campaign.places import SearcherLost, SearcherProcess
from padfuzz.execute.budget import Stop, most_resident
from padfuzz.model.errors import OutOfTime

_POLL = 0.1  # seconds


class ConformerPool:
    """Raises BackendUnavailable or BadInput if the backend does not open.

    Its waits raise OutOfTime once `stop` is set.
    """

    def __init__(self, setup: Setup, jobs: int, stop: Stop) -> None:
        self._setup = setup
        self._stop = stop
        self._threads = ThreadPoolExecutor(min(jobs, most_resident()))
        self._all: list[SearcherProcess] = []
        self._idle: queue.LifoQueue[SearcherProcess] = queue.LifoQueue()
        self._closed = False
        self.opened: Opened

    def __enter__(self) -> "ConformerPool":
        try:
            for _ in self._completed([self._threads.submit(lambda: self._idle.put(self._open()))]):
                pass
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in self._all:
            process.close()

    def results(self, tasks: Sequence[object]) -> Iterator[Any]:
        """The replies as they come, and None every so often while none does."""
        return self._completed([self._threads.submit(self._call, task) for task in tasks])

    def _completed(self, futures: Sequence[Future[Any]]) -> Iterator[Any]:
        waiting = set(futures)
        while waiting:
            done, waiting = wait(waiting, _POLL, FIRST_COMPLETED)
            yield from [future.result() for future in done] or [None]
            if self._stop.is_set():
                raise OutOfTime

    def _open(self) -> SearcherProcess:
        if self._closed:
            raise OutOfTime
        process = SearcherProcess()
        self._all.append(process)
        self.opened = process.call(self._setup)
        return process

    def _call(self, task: object) -> Any:
        try:
            process = self._idle.get_nowait()
        except queue.Empty:
            process = self._open()
        try:
            reply = process.call(task)
        except SearcherLost:  # it may have been killed from outside
            process = self._open()
            reply = process.call(task)
        self._idle.put(process)
        return reply
