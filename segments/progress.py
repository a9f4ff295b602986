"""How long work reports its progress. Whoever watches may raise to stop the work."""

from collections.abc import Callable

# Called with the amount done, the total if it is known, and a detail such as the file that is being read.
Progress = Callable[[int, int | None, str], object]
# What `counting` returns: a reader calls it with the size of each stretch of bytes that it has finished.
OnRead = Callable[[int], object]


class Cancelled(BaseException):
    """What a watcher raises to stop work whose result nobody waits for. It passes through `except Exception`."""


def counting(progress: Progress, total: int | None = None) -> OnRead:
    """A counter that adds up the bytes of many readers, and reports the sum to `progress`."""
    done = 0

    def add(size: int) -> None:
        nonlocal done
        done += size
        progress(done, total, "")

    return add
