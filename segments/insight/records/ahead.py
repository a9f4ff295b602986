"""Run several readers at once, and give their results as if they had run one after the other."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import copy_context
from itertools import islice
from queue import SimpleQueue
from typing import Generic, TypeVar

from segments.format.large import taking_turns

Item = TypeVar("Item")
# It reports the bytes that it reads through its argument.
Task = Callable[[Callable[[int], object]], Iterable[Item]]

_AHEAD_BYTES = 2 << 20  # of results, for each task
_REPORT_BYTES = 4 << 20
_TASKS_A_THREAD = 2


class _Abandoned(BaseException):
    """Nobody waits for the results any more."""


class _Channel(Generic[Item]):
    """One task's results, passed on in bundles. The worker waits while a bundle lies unread."""

    def __init__(
        self, task: Task[Item], weigh: Callable[[Item], int], borrows: Callable[[Item], bool], shared: "_Shared"
    ) -> None:
        self._task, self._weigh, self._borrows, self._shared = task, weigh, borrows, shared
        self._awaited = False  # the caller is done with all results so far, of this task and of those before
        self._items: list[Item] = []
        self._weight = self._unreported = 0
        self.ready: list[Item] = []
        self.ended = False
        self.error: BaseException | None = None

    def work(self) -> None:
        try:
            with taking_turns(self._await_caller):
                for item in self._task(self._on_read):
                    self._items.append(item)
                    self._weight += self._weigh(item)
                    if self._borrows(item):
                        self._await_caller()
                    elif self._weight > _AHEAD_BYTES:
                        self._hand_over()
                        with self._shared.changed:
                            self._shared.changed.wait_for(lambda: not self.ready or self._shared.abandoned)
                        self._weight = 0
        except BaseException as error:
            self.error = error
        self._hand_over(ended=True)

    def _await_caller(self) -> None:
        self._hand_over()
        with self._shared.changed:
            self._shared.changed.wait_for(lambda: (self._awaited and not self.ready) or self._shared.abandoned)
        if self._shared.abandoned:
            raise _Abandoned
        self._weight = 0

    def _on_read(self, size: int) -> None:
        self._unreported += size
        if self._shared.abandoned:
            raise _Abandoned
        if self._unreported > _REPORT_BYTES:
            self._hand_over()

    def _hand_over(self, *, ended: bool = False) -> None:
        with self._shared.changed:
            self.ready += self._items
            self._shared.unreported += self._unreported
            self._items, self._unreported, self.ended = [], 0, ended
            self._shared.changed.notify_all()

    def results(self, on_read: Callable[[int], object]) -> Iterator[Item]:
        shared, ended = self._shared, False
        while not ended:
            with shared.changed:
                self._awaited = True
                shared.changed.notify_all()
                shared.changed.wait_for(lambda: self.ready or self.ended or shared.unreported, timeout=0.2)
                self._awaited = not self.ready
                items, self.ready, ended = self.ready, [], self.ended
                read, shared.unreported = shared.unreported, 0
                shared.changed.notify_all()
            yield from items
            on_read(read)
        if self.error:
            raise self.error


class _Shared:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.unreported = 0
        self.abandoned = False


def in_order(
    tasks: Iterable[Task[Item]],
    threads: int,
    weigh: Callable[[Item], int],
    borrows: Callable[[Item], bool],
    on_read: Callable[[int], object],
) -> Iterator[Item]:
    """`weigh` gives the memory that an item holds. `on_read` is called in the caller's thread, and may raise.

    A task goes on past an item that `borrows` its buffers, or loads a large batch, only while the caller waits for it.
    """
    shared, waiting = _Shared(), SimpleQueue[_Channel[Item] | None]()

    def serve() -> None:
        while (channel := waiting.get()) and not shared.abandoned:
            channel.work()

    for _ in range(threads):
        threading.Thread(target=copy_context().run, args=(serve,), daemon=True).start()
    channels, started = (_Channel(task, weigh, borrows, shared) for task in tasks), deque[_Channel[Item]]()
    try:
        while True:
            for channel in islice(channels, _TASKS_A_THREAD * threads - len(started)):
                started.append(channel)
                waiting.put(channel)
            if not started:
                return
            yield from started.popleft().results(on_read)
    finally:
        with shared.changed:
            shared.abandoned = True
            shared.changed.notify_all()
        for _ in range(threads):
            waiting.put(None)
