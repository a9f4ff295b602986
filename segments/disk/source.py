"""A file, opened for reading only.

Reads use `pread`, never `mmap`: a live broker truncates files, and that kills a process that has them mapped.
"""

import errno
import os
import stat
from contextvars import ContextVar
from typing import Self

from segments.errors import SegscopeError
from segments.progress import OnRead

# Is told of every read from the files that are opened meanwhile, and may delay it: see `uncached.throttled`.
pacer: ContextVar[OnRead | None] = ContextVar("pacer", default=None)


class FileSource:
    """An open regular file, as a `format.source.Source`. Use it in a `with`."""

    def __init__(self, path: os.PathLike[str] | str, *, follow: bool = False) -> None:
        # O_NONBLOCK: opening a pipe would wait for a writer.
        self.fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | (0 if follow else os.O_NOFOLLOW))
        status = os.fstat(self.fd)
        if not stat.S_ISREG(status.st_mode):
            self.close()
            raise OSError(errno.EINVAL, "Not a regular file", str(path))
        self.size = status.st_size
        self.on_read = pacer.get()

    def read_into(self, buffer: memoryview, position: int) -> int:
        filled = 0
        while filled < len(buffer) and (got := self._read_once(buffer[filled:], position + filled)):
            filled += got
        if self.on_read:
            self.on_read(filled)
        return filled

    def _read_once(self, buffer: memoryview, position: int) -> int:
        if hasattr(os, "preadv"):
            return os.preadv(self.fd, [buffer], position)
        data = os.pread(self.fd, len(buffer), position)
        buffer[: len(data)] = data
        return len(data)

    def hole_end(self, position: int) -> int:
        if not hasattr(os, "SEEK_DATA"):
            return position
        try:
            return os.lseek(self.fd, position, os.SEEK_DATA)
        except OSError as error:  # ENXIO: no data follows
            return max(position, os.fstat(self.fd).st_size) if error.errno == errno.ENXIO else position

    def close(self) -> None:
        os.close(self.fd)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class FilePart(FileSource):
    """Some bytes of a file, read as if they were all of it."""

    def __init__(self, path: os.PathLike[str], start: int, size: int) -> None:
        super().__init__(path)
        self._start, self.size = start, max(0, min(size, self.size - start))

    def read_into(self, buffer: memoryview, position: int) -> int:
        return super().read_into(buffer[: max(0, self.size - position)], self._start + position)

    def hole_end(self, position: int) -> int:
        return position


def unreadable(path: os.PathLike[str] | str, error: OSError) -> SegscopeError:
    code = "not-found" if isinstance(error, FileNotFoundError) else "unreadable"
    return SegscopeError(code, f"{path}: cannot be read: {error.strerror or error}")
