"""Where bytes come from. This layer does no I/O: `disk/` hands it a `Source`."""

from typing import Protocol

from segments.format.cursor import Buffer

CHUNK = 256 << 10  # stays in the processor's cache between the read and the CRC
_PAGE = 4096


class Source(Protocol):
    """Bytes that can be read at any position. A sparse file may also have `hole_end(position)`: see `Window`."""

    @property
    def size(self) -> int:
        """The size when it was opened. What is appended later is not read."""

    def read_into(self, buffer: memoryview, position: int) -> int:
        """Fill `buffer`, or as much of it as the file has now. May raise `OSError`."""


class BytesSource:
    """A `Source` over bytes in memory."""

    def __init__(self, data: Buffer) -> None:
        self._data = memoryview(data)
        self.size = len(data)

    def read_into(self, buffer: memoryview, position: int) -> int:
        part = self._data[position : position + len(buffer)]
        buffer[: len(part)] = part
        return len(part)


def read_bytes(source: Source, position: int, length: int) -> bytes:
    """Up to `length` bytes from `position`: fewer where the source ends."""
    buffer = memoryview(bytearray(max(0, min(length, source.size - position))))
    return buffer[: source.read_into(buffer, position)].tobytes()


class Window:
    """A reused buffer that slides over a source. A view is good until the next call."""

    def __init__(self, source: Source, chunk: int = CHUNK) -> None:
        self.source = source
        self.size = source.size  # falls if the file turns out to have shrunk
        self.read_errors: dict[int, str] = {}  # by the position of the page
        self._chunk = chunk
        self._buffer = memoryview(b"")
        self._start = self._end = 0
        self._behind = 0

    def keep_behind(self, length: int) -> None:
        """Keep `length` bytes before each view in the buffer, for a reader that goes back and forth."""
        self._behind = length

    def view(self, position: int, length: int) -> memoryview:
        """All that is buffered from `position` on: `length` bytes or more, unless the file ends first."""
        length = min(length, self.size - position)
        if length <= 0:
            return self._buffer[:0]
        if position < self._start or position + length > self._end:
            wanted = min(self.size - position, max(self._chunk, length + min(length, 4 * self._chunk)))
            if wanted <= self._behind and self._start <= position <= self._end:
                self._slide(position, wanted)
            else:
                self._empty(position, wanted)
            self._fill(position + wanted)
        return self._buffer[position - self._start : self._end - self._start]

    def hole_end(self, position: int) -> int:
        """Where the sparse file's hole at `position` ends. The zeros of a preallocated log need not be read."""
        ask = getattr(self.source, "hole_end", None)
        return max(position, min(ask(position), self.size)) if ask else position

    def _empty(self, position: int, length: int) -> None:
        self._start = self._end = position
        if length > len(self._buffer):
            self._buffer = memoryview(b"")  # let the old one go first
            self._buffer = memoryview(bytearray(length))

    def _slide(self, position: int, length: int) -> None:
        if position + length - self._start <= len(self._buffer):
            return
        start = max(self._start, position - self._behind)
        kept, room = self._buffer[start - self._start : self._end - self._start], 2 * self._behind
        if len(self._buffer) < min(room, self.size - start):
            self._buffer = memoryview(bytearray(min(room, self.size - start)))
        self._buffer[: len(kept)] = kept
        self._start = start

    def _fill(self, end: int) -> None:
        target = self._buffer[self._end - self._start : end - self._start]
        try:
            self._end += self.source.read_into(target, self._end)
        except OSError:
            self._end += self._fill_by_page(target, self._end)
        if self._end < end:
            self.size = self._end

    def _fill_by_page(self, target: memoryview, position: int) -> int:
        """Read page by page, so that a bad sector costs only its own page, which reads as zeros."""
        filled = 0
        while filled < len(target):
            at = position + filled
            page = target[filled : filled + _PAGE - at % _PAGE]
            try:
                got = self.source.read_into(page, at)
            except OSError as error:
                self.read_errors[at - at % _PAGE] = error.strerror or str(error)
                page[:], got = bytes(len(page)), len(page)
            filled += got
            if got < len(page):
                break
        return filled

    def read_error(self, start: int, end: int) -> str | None:
        """Why some of the bytes between the two positions could not be read, if any could not."""
        pages = range(start - start % _PAGE, end, _PAGE) if self.read_errors else ()
        return next((self.read_errors[page] for page in pages if page in self.read_errors), None)
