"""The lines of a stream, however it was saved: UTF-8 or UTF-16, with or without a mark, with any line end."""

import codecs
import os
import select
from collections.abc import Callable, Iterator

from segments.engine.long_json import LongJson
from segments.errors import FormatError
from segments.format import bulk, limits
from segments.format.bulk import Bulk
from segments.format.text import wide_encoding

_CHUNK = 256 << 10
_PAUSE_SECONDS = 0.25

Line = bytes | Bulk | LongJson


def long_text() -> Bulk:
    return Bulk(bulk.pages(limits.max_batch_bytes() + bulk.PIECE))


class _Unfinished:
    """A line that is still arriving. Once it is large, it goes into what `long_line` makes."""

    def __init__(self, long_line: Callable[[], Bulk | LongJson]) -> None:
        self.size = 0
        self._long_line = long_line
        self._parts: list[bytes] = []
        self._long: Bulk | LongJson | None = None

    def add(self, part: bytes) -> None:
        self.size += len(part)
        if self._long is not None:
            self._long.write(part)
            return
        self._parts.append(part)
        if bulk.is_large(self.size):
            self._long = self._long_line()
            self._long.write(self._joined())

    def take(self) -> Line:
        line = self._joined() if self._long is None else self._long
        self.size, self._long = 0, None
        return line

    def _joined(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts).removeprefix(codecs.BOM_UTF8)


def read_lines(file: int, long_line: Callable[[], Bulk | LongJson] = long_text) -> Iterator[Line | None]:
    """Lines without their ends. None says that the writer has paused, as a person at a terminal does."""
    unfinished, after_return = _Unfinished(long_line), False
    for chunk in _as_utf8(_chunks(file)):
        if chunk is None:
            yield None
            continue
        if not chunk:
            continue
        text, after_return = chunk.removeprefix(b"\n") if after_return else chunk, chunk.endswith(b"\r")
        lines = text.splitlines()
        rest = lines.pop() if lines and not text.endswith((b"\n", b"\r")) else b""
        if lines:
            unfinished.add(lines[0])
            yield unfinished.take()
        # Files that were joined bring their marks along.
        yield from (line.removeprefix(codecs.BOM_UTF8) for line in lines[1:])
        unfinished.add(rest)
        if unfinished.size > limits.max_batch_bytes():
            raise limits.over_batch_limit("a line of the input")
    if last := unfinished.take():
        yield last


def _chunks(file: int) -> Iterator[bytes | None]:
    while chunk := os.read(file, _CHUNK):
        yield chunk
        if not select.select([file], [], [], _PAUSE_SECONDS)[0]:
            yield None


def _as_utf8(chunks: Iterator[bytes | None]) -> Iterator[bytes | None]:
    first = next(chunks, None) or b""
    encoding = wide_encoding(first)
    if encoding is None:
        yield first
        yield from chunks
        return
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        yield decoder.decode(first).encode()
        for chunk in chunks:
            yield chunk and decoder.decode(chunk).encode()
        decoder.decode(b"", final=True)
    except UnicodeError:
        raise FormatError(f"the input looks like {encoding.upper()}, but is not; save it as UTF-8") from None
