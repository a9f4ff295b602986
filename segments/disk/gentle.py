"""Reading terabytes beside a live broker: at a set pace, and without disturbing the page cache.

What is cached is read from the cache. What is not is read around it, with `O_DIRECT`. So a scan neither fills the
cache nor has to drop anything from it. A read that may not wait (`RWF_NOWAIT`) tells the two apart without any
privilege. Where the system or the file system has neither, reads are ordinary and marked as not worth keeping.
"""

import errno
import fcntl
import mmap
import os
import sys
import threading
import time
from contextlib import suppress
from typing import Self

from segments.disk.files import FileSource

_PAGE = 4096
_SMALL = 64 << 10  # a file that costs the cache no more than finding out would
_BLOCK = 2 << 20  # there is no read-ahead around the cache, so each read is large
_STRETCH = 16 << 20  # how far to read around the cache before asking it again


class Stopped(BaseException):
    """Ends a worker's reading once the scan has been given up."""


class Meter:
    """Counts the bytes that all threads read, and holds them to `rate` bytes a second."""

    def __init__(self, rate: int | None = None) -> None:
        self.bytes_read = 0
        self.stopped = threading.Event()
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
        if self.stopped.wait(wait) if wait > 0 else self.stopped.is_set():
            raise Stopped


class GentleSource:
    """A `format.source.Source` for one thread, which closes `plain`. Lower `size` to stop short of the file's end."""

    def __init__(self, plain: FileSource, meter: Meter, block: int = _BLOCK) -> None:
        self.plain = plain
        self._block_size = -(-block // _PAGE) * _PAGE
        self.size = self.plain.size
        self._meter = meter
        self._careful = self.size > _SMALL and sys.platform == "linux"
        self._warm = False
        self._cold_until = 0
        self._block: memoryview | None = None
        self._block_range = range(0)
        with suppress(OSError):
            if sys.platform == "darwin":
                fcntl.fcntl(self.plain.fd, fcntl.F_NOCACHE, 1)
            elif self._careful:  # else asking for one page would bring in many
                os.posix_fadvise(self.plain.fd, 0, 0, os.POSIX_FADV_RANDOM)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.plain.close()

    def read_into(self, buffer: memoryview, position: int) -> int:
        filled = 0
        while filled < len(buffer) and (got := self._read(buffer[filled:], position + filled)):
            filled += got
        self._meter.spend(filled)
        return filled

    def _read(self, buffer: memoryview, position: int) -> int:
        if self._careful and sys.platform == "linux":
            try:
                if position >= self._cold_until:
                    wanted = buffer if self._warm else buffer[:_PAGE]
                    with suppress(BlockingIOError):
                        got = os.preadv(self.plain.fd, [wanted], position, os.RWF_NOWAIT)
                        self._warm = got == len(wanted)
                        if self._warm:
                            return got
                    self._warm, self._cold_until = False, position + _STRETCH
                return self._read_around_cache(buffer, position)
            except OSError as error:
                # An ordinary read finds a bad sector again, and narrows it down to a page.
                if error.errno != errno.EIO:
                    self._careful = False
                    os.posix_fadvise(self.plain.fd, 0, 0, os.POSIX_FADV_SEQUENTIAL)
                    os.posix_fadvise(self.plain.fd, 0, 0, os.POSIX_FADV_NOREUSE)
        return self.plain.read_into(buffer, position)

    if sys.platform == "linux":

        def _read_around_cache(self, buffer: memoryview, position: int) -> int:
            self._block = self._block or memoryview(mmap.mmap(-1, self._block_size))  # aligned, as O_DIRECT demands
            if position not in self._block_range:
                start, fd = position - position % _PAGE, self.plain.fd
                self._block_range = range(0)
                fcntl.fcntl(fd, fcntl.F_SETFL, os.O_DIRECT)
                try:
                    self._block_range = range(start, start + os.preadv(fd, [self._block], start))
                finally:
                    fcntl.fcntl(fd, fcntl.F_SETFL, 0)
            held = self._block[position - self._block_range.start : len(self._block_range)][: len(buffer)]
            buffer[: len(held)] = held
            return len(held)
