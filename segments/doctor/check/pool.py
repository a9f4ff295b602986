"""A few threads for the scan. `concurrent.futures` would do, but importing it takes as long as checking 100 MiB."""

import threading
from _queue import SimpleQueue
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

from segments.disk.cores import cores
from segments.format.large import one_at_a_time

MOST_THREADS = 6  # by default: more than any disk can feed, and among damage each holds up to 11 MB

Result = TypeVar("Result")


def default_threads() -> int:
    return min(cores(), MOST_THREADS)


class Task(Generic[Result]):
    def __init__(self, work: Callable[[], Result]) -> None:
        self._work = work
        self._done = threading.Event()
        self._result: Result
        self._failure: BaseException | None = None

    def run(self) -> None:
        try:
            with one_at_a_time():
                self._result = self._work()
        except BaseException as failure:
            self._failure = failure
        self._done.set()

    def result(self, waiting: Callable[[], object]) -> Result:
        """Calls `waiting` now and then, which may raise to give up."""
        while not self._done.wait(0.1):
            waiting()
        if self._failure:
            raise self._failure
        return self._result


class Pool:
    """Threads start as work comes. Leaving the `with` sets `stopped`, at which that work must end soon."""

    def __init__(self, size: int, stopped: threading.Event) -> None:
        self.size = size
        self._stopped = stopped
        self._queue: SimpleQueue[Task[Any] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []

    def submit(self, work: Callable[[], Result]) -> Task[Result]:
        task = Task(work)
        self._queue.put(task)
        if len(self._threads) < self.size:
            thread = threading.Thread(target=self._serve, name="check", daemon=True)
            try:
                thread.start()
                self._threads.append(thread)
            except RuntimeError:  # a limit on threads or on address space
                self.size = len(self._threads)
        if not self._threads and self._queue.get():
            task.run()
        return task

    def _serve(self) -> None:
        while (task := self._queue.get()) and not self._stopped.is_set():
            task.run()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopped.set()
        for _ in self._threads:
            self._queue.put(None)
        for thread in self._threads:
            thread.join()
