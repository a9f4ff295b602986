"""Work on several threads, with the results in the order of the input.

Threads help only where the work releases the GIL: reading files, the C kernel, and decompression.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from contextvars import ContextVar, copy_context
from functools import partial
from itertools import chain
from typing import TypeVar

from segments.progress import Cancelled, OnRead

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 8  # by default: each has buffers of its own, which must fit the bound on memory together
MAX_BYTES_PER_THREAD = 4 << 20  # every thread may hold a buffer of this size within the bound on memory
WORTH_A_THREAD = 512 << 10  # with fewer bytes to read, the work is mostly Python's, which threads only slow down
_TASKS_PER_THREAD = 2
_MAX_WAITING = 256  # small items, behind a large one
_PREFETCH_BYTES = 2 << 20
_REPORT_SECONDS = 0.1

_turn: ContextVar[Callable[[], None] | None] = ContextVar("turn", default=None)  # set in worker threads only
_report: ContextVar[OnRead | None] = ContextVar("report", default=None)  # likewise


def default_threads() -> int:
    """The number of cores that this process may use, up to `MAX_THREADS`."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MAX_THREADS)


def wait_for_memory(size: int) -> None:
    """Call before allocating `size` bytes. If that is much, a task waits until all earlier results have been used.

    So the threads of one `ordered_map` hold one large batch at a time, not one each.
    """
    if size > MAX_BYTES_PER_THREAD and (wait_for_turn := _turn.get()):
        wait_for_turn()


def pause(seconds: float) -> None:
    """Sleep. A task that is cancelled meanwhile ends, so that a low read rate does not hold up Ctrl-C."""
    report = _report.get()
    while report and seconds > _REPORT_SECONDS:
        time.sleep(_REPORT_SECONDS)
        report(0)
        seconds -= _REPORT_SECONDS
    time.sleep(seconds)


def ordered_map(
    work: Callable[[Item, OnRead], Result],
    items: Iterable[Item],
    threads: int,
    on_read: OnRead | None = None,
    size_of: Callable[[Item], int] = lambda _: WORTH_A_THREAD,
) -> Generator[Result, None, None]:
    """Yield `work(item, report)` for each item, in order. An exception, of `items` too, is raised in its place.

    `items` is read lazily, a few for each thread ahead. What the tasks `report` reaches `on_read` in the caller's
    thread. If that raises, or the generator is closed, each running task ends at its next `report`.
    `size_of` gives the bytes that an item's work reads. The caller's thread does the small items itself.
    """
    on_read = on_read or (lambda _: None)
    sized = ((item, threads > 1 and size_of(item) >= WORTH_A_THREAD) for item in items)
    for item, is_large in sized:
        if is_large:
            yield from _on_threads(work, chain([(item, True)], sized), threads, on_read)
        else:
            yield work(item, on_read)


def _on_threads(
    work: Callable[[Item, OnRead], Result], items: Iterator[tuple[Item, bool]], threads: int, on_read: OnRead
) -> Iterator[Result]:
    from concurrent.futures import Future, ThreadPoolExecutor, wait  # a tenth of a small command's start

    cancelled, reported = threading.Event(), deque[int]()
    results, turns = deque[Callable[[], Result]](), deque[threading.Event]()  # only a large item has a turn

    def report(size: int) -> None:
        if cancelled.is_set():
            raise Cancelled
        reported.append(size)
        if threading.get_ident() == caller:
            pass_on_reports()

    def pass_on_reports() -> None:
        on_read(sum(reported.popleft() for _ in range(len(reported))))

    def run(item: Item, turn: threading.Event) -> Result:
        def wait_for_turn() -> None:
            turn.wait()
            report(0)

        _turn.set(wait_for_turn)
        _report.set(report)
        return work(item, report)

    def result_of(future: Future[Result]) -> Result:
        turns.popleft().set()
        while wait([future], _REPORT_SECONDS).not_done:
            pass_on_reports()
        pass_on_reports()
        return future.result()

    caller, pool = threading.get_ident(), ThreadPoolExecutor(threads)
    failure: Exception | None = None
    try:
        while True:
            try:
                item, is_large = next(items)
            except Exception as error:
                failure = None if isinstance(error, StopIteration) else error
                break
            if is_large:
                turns.append(threading.Event())
                results.append(partial(result_of, pool.submit(copy_context().run, run, item, turns[-1])))
            else:
                results.append(partial(work, item, report))
            while results and (not 0 < len(turns) < _TASKS_PER_THREAD * threads or len(results) > _MAX_WAITING):
                yield results.popleft()()
        while results:
            yield results.popleft()()
        if failure:
            raise failure
    finally:
        cancelled.set()
        for turn in turns:
            turn.set()
        pool.shutdown(cancel_futures=True)


def ordered_flat_map(
    work: Callable[[Item, OnRead], Iterable[Result]],
    items: Iterable[Item],
    threads: int,
    size_of: Callable[[Result], int],
    on_read: OnRead | None = None,
) -> Generator[Result, None, None]:
    """Like `ordered_map`, for work that yields any number of results. `size_of` gives the bytes that one holds.

    A thread computes a task's first 2 MiB of results. The caller's thread computes the rest as it needs them.
    """

    def prefetch(item: Item, report: OnRead) -> Iterator[Result]:
        ready, size, rest = deque[Result](), 0, iter(work(item, report))
        try:
            while threads > 1 and size < _PREFETCH_BYTES:
                ready.append(next(rest))
                size += size_of(ready[-1])
        except StopIteration:
            pass
        except Exception as error:
            return _resume(ready, rest, error)
        return _resume(ready, rest, None)

    with closing(ordered_map(prefetch, items, threads, on_read)) as tasks:
        for results in tasks:
            yield from results


def _resume(ready: deque[Result], rest: Iterator[Result], failure: Exception | None) -> Iterator[Result]:
    while ready:
        yield ready.popleft()
    if failure:
        raise failure
    yield from rest
