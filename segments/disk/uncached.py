"""Reading terabytes beside a live broker: at a set pace, and without disturbing the page cache.

What is cached is read from the cache. What is not is read around it, with `O_DIRECT`. So a scan neither fills the
cache nor drops what others put there. A read that may not wait (`RWF_NOWAIT`) tells the two apart without any
privilege. It sends for what is missing, though, and on a busy machine that can arrive in time: so the thread's count of
disk reads is watched too. Where the cache cannot be asked, everything is read around it. Where there is no `O_DIRECT`,
reads are ordinary and marked as not worth keeping.

Each call is looked for by name: which of them Python has depends on how it was built, not only on the system.
"""

import errno
import fcntl
import mmap
import os
import resource
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Self

from segments.disk.files import File
from segments.disk.source import FilePart, FileSource, pacer
from segments.parallel import pause
from segments.progress import OnRead, Progress

_PAGE = 4096
_SMALL = 16 << 10  # a file that costs the cache no more than finding out would
BUFFERED_PREFIX_BYTES = 512 << 10
_BLOCK = 2 << 20  # there is no read-ahead around the cache, so each read is large
_STRETCH = 8 << 20  # how far to read before asking the cache again
_NO_CACHE: int | None = getattr(fcntl, "F_NOCACHE", None)  # of macOS


class Throttler:
    """Counts the bytes that all threads read, and holds them to `rate` bytes a second."""

    def __init__(self, rate: int | None = None) -> None:
        self.bytes_read = 0
        self.rate = rate
        self._lock = threading.Lock()
        self._free_at = time.monotonic()

    def spend(self, count: int) -> None:
        with self._lock:
            self.bytes_read += count
            now = time.monotonic()
            if self.rate:
                # Time spent on other work counts, but saves up no more than a short burst.
                self._free_at = max(self._free_at, now - 0.05) + count / self.rate
            wait = self._free_at - now
        if wait > 0:
            pause(wait)


class ReportingThrottler(Throttler):
    """Passes a task's reads on to a shared throttler and to `report`, which raises once the work is cancelled."""

    def __init__(self, shared: Throttler, report: OnRead) -> None:
        super().__init__()
        self._shared, self._report = shared, report

    def spend(self, count: int) -> None:
        step = max(1, self._shared.rate // 10 if self._shared.rate else count)  # so that no wait is long
        for done in range(0, count, step):
            self._shared.spend(size := min(step, count - done))
            self._report(size)


_throttler: ContextVar[Throttler | None] = ContextVar("throttler", default=None)


@contextmanager
def throttled(throttler: Throttler) -> Iterator[None]:
    """Count the reads from every file that this thread opens against `throttler`, for the length of a `with`."""
    before, pacer_before = _throttler.set(throttler), pacer.set(throttler.spend)
    try:
        yield
    finally:
        _throttler.reset(before)
        pacer.reset(pacer_before)


def current_throttler() -> Throttler:
    return _throttler.get() or Throttler()


def counting_all(progress: Progress) -> OnRead:
    """Like `counting`, inside `throttled`. It reports every byte read, so that work on small files shows too."""
    throttler = current_throttler()
    return lambda _: progress(throttler.bytes_read, None, "")


def open_uncached(file: File, *, whole: bool = False) -> "UncachedSource":
    """Open a file so that reading it leaves the page cache alone. Raises `OSError`.

    The first bytes go through the cache, unless the caller says that it will read the `whole` file.
    """
    buffered_prefix = 0 if whole else BUFFERED_PREFIX_BYTES
    return UncachedSource(file.open(), current_throttler(), buffered_prefix=buffered_prefix)


class UncachedSource:
    """A file that is read around the page cache, by one thread. Lower `size` to stop short of the file's end."""

    def __init__(self, plain: FileSource, throttler: Throttler, block: int = _BLOCK, buffered_prefix: int = 0) -> None:
        """The first `buffered_prefix` bytes are read the ordinary way, for readers that mostly want just a few."""
        self._buffered_prefix = buffered_prefix
        self.plain = plain
        plain.on_read = None  # or its reads would count twice
        self.size = self.plain.size
        # The system pages in all of the block for a read, however little the file holds.
        self._block_size = -(-min(block, self.size) // _PAGE) * _PAGE
        self._throttler = throttler
        self._careful = self.size > _SMALL and hasattr(os, "O_DIRECT") and hasattr(os, "preadv")
        self._careful &= not isinstance(plain, FilePart)  # its positions are not those of its file
        self._warm = False
        self._stretch = range(0)  # what `_warm` is about
        self._asked_for: int | None = None
        self._block: memoryview | None = None
        self._block_range = range(0)
        if _NO_CACHE:
            with suppress(OSError):
                fcntl.fcntl(self.plain.fd, _NO_CACHE, 1)
        if self._careful:  # else asking for one page would bring in many
            self._advise("POSIX_FADV_RANDOM")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.plain.close()

    def read_into(self, buffer: memoryview, position: int) -> int:
        filled = 0
        while filled < len(buffer) and (got := self._read(buffer[filled:], position + filled)):
            filled += got
        self._throttler.spend(filled)
        return filled

    def hole_end(self, position: int) -> int:
        return self.plain.hole_end(position)

    def _read(self, buffer: memoryview, position: int) -> int:
        self._buffered_prefix -= len(buffer)
        if self._careful and position < self.size and self._buffered_prefix < 0:
            try:
                if position not in self._stretch:
                    self._stretch = range(position, min(position + _STRETCH, self.size))
                    # Not the same page every time: an earlier scan may have left the one that it asked for.
                    near_end = max(position, self._stretch[-1] - time.monotonic_ns() // 1000 % 128 * _PAGE)
                    self._warm = self._is_cached(position) and (near_end == position or self._is_cached(near_end))
                buffer = buffer[: self._stretch.stop - position]
                if self._warm:
                    got, fetched = 0, self._fetched()
                    with suppress(BlockingIOError):
                        got = os.preadv(self.plain.fd, [buffer], position, os.RWF_NOWAIT)
                    self._warm = got == len(buffer) and self._fetched() == fetched
                    if got:
                        return got
                return self._read_around_cache(buffer, position)
            except OSError as error:
                # An ordinary read finds a bad sector again, and narrows it down to a page.
                if error.errno != errno.EIO:
                    self._careful = False
                    self._advise("POSIX_FADV_SEQUENTIAL")
                    self._advise("POSIX_FADV_NOREUSE")
        return self.plain.read_into(buffer, position)

    def _advise(self, advice: str, position: int = 0, length: int = 0) -> None:
        """Give the system a hint about this file, if it takes such hints. `advice` names a constant of `os`."""
        if hasattr(os, "posix_fadvise") and hasattr(os, advice):
            with suppress(OSError):
                os.posix_fadvise(self.plain.fd, position, length, getattr(os, advice))

    @staticmethod
    def _fetched() -> int:
        return resource.getrusage(resource.RUSAGE_THREAD).ru_inblock

    def _is_cached(self, position: int) -> bool:
        if not (hasattr(os, "RWF_NOWAIT") and hasattr(resource, "RUSAGE_THREAD")):
            return False
        fetched = self._fetched()
        try:
            os.preadv(self.plain.fd, [bytearray(1)], position, os.RWF_NOWAIT)
        except BlockingIOError:
            self._asked_for = position - position % _PAGE
            return False
        return self._fetched() == fetched

    def _read_around_cache(self, buffer: memoryview, position: int) -> int:
        # A mapping is aligned, as O_DIRECT demands.
        self._block = self._block or memoryview(mmap.mmap(-1, self._block_size, mmap.MAP_PRIVATE))
        if position not in self._block_range:
            start, fd = position - position % _PAGE, self.plain.fd
            self._block_range = range(0)
            fcntl.fcntl(fd, fcntl.F_SETFL, os.O_DIRECT)
            try:
                self._block_range = range(start, start + os.preadv(fd, [self._block], start))
            finally:
                fcntl.fcntl(fd, fcntl.F_SETFL, 0)
            if self._asked_for is not None:  # asking has fetched that page, which would mislead the next scan
                self._advise("POSIX_FADV_DONTNEED", self._asked_for, _PAGE)
                self._asked_for = None
        held = self._block[position - self._block_range.start : len(self._block_range)][: len(buffer)]
        buffer[: len(held)] = held
        return len(held)
