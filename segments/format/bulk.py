"""Bytes that are too many to hold twice. They are moved instead: a piece at a time, its memory given back behind it."""

import mmap
from collections.abc import Iterable, Iterator, Sequence

from segments.format.batch import LARGE
from segments.format.cursor import Buffer, encode_varint

PIECE = 1 << 20
LONG_FIELD = 64 << 10  # a shorter part of something large is simply copied


def is_large(size: int) -> bool:
    return size >= LARGE


def pages(size: int) -> mmap.mmap:
    """Zeros that cost nothing until they are written."""
    return mmap.mmap(-1, max(size, 1), mmap.MAP_PRIVATE)


def give_back(memory: mmap.mmap, start: int, end: int) -> None:
    """Free the whole pages between the two positions. What they held is lost."""
    start, end = start + -start % mmap.PAGESIZE, end - end % mmap.PAGESIZE
    if start < end:
        memory.madvise(mmap.MADV_DONTNEED, start, end - start)


class Bulk:
    """A stretch of `pages`. It starts empty, and grows by `write`."""

    def __init__(self, memory: mmap.mmap, start: int = 0, end: int = 0) -> None:
        self._memory, self._start, self._end = memory, start, end

    def __len__(self) -> int:
        return self._end - self._start

    @property
    def view(self) -> memoryview:
        return memoryview(self._memory)[self._start : self._end]

    def write(self, data: Buffer) -> None:
        self._memory[self._end : self._end + len(data)] = data
        self._end += len(data)

    def partition(self, separator: bytes) -> "tuple[Field, bytes, Field]":
        """As `bytes.partition` does."""
        at = self._memory.find(separator, self._start, self._end)
        if at < 0:
            return self, b"", b""
        return self._part(self._start, at), separator, self._part(at + len(separator), self._end)

    def split(self, separator: bytes) -> "Iterator[Field]":
        start = self._start
        while (at := self._memory.find(separator, start, self._end)) >= 0:
            yield self._part(start, at)
            start = at + len(separator)
        yield self._part(start, self._end)

    def pieces(self) -> Iterator[bytes]:
        return (self._memory[at : min(at + PIECE, self._end)] for at in range(self._start, self._end, PIECE))

    def drain(self) -> Iterator[bytes]:
        """The pieces, for the last time."""
        at = self._start
        for piece in self.pieces():
            give_back(self._memory, max(self._start, at - mmap.PAGESIZE), at + len(piece))
            at += len(piece)
            yield piece

    def _part(self, start: int, end: int) -> "Field":
        return Bulk(self._memory, start, end) if end - start >= LONG_FIELD else self._memory[start:end]


Field = bytes | Bulk


def view_of(field: Field) -> bytes | memoryview:
    return field.view if isinstance(field, Bulk) else field


def move(fields: Iterable[Field], out: bytearray) -> None:
    for field in fields:
        if isinstance(field, bytes):
            out += field
        else:
            for piece in field.drain():
                out += piece


def record_parts(
    timestamp_delta: int,
    offset_delta: int,
    key: Field | None,
    value: Field | None,
    headers: Sequence[tuple[Field, Field | None]],
) -> list[Field]:
    """What `record_layout.encode_record` joins."""
    parts = [b"\0", encode_varint(timestamp_delta), encode_varint(offset_delta), *_sized(key), *_sized(value)]
    parts.append(encode_varint(len(headers)))
    for name, content in headers:
        parts += *_sized(name), *_sized(content)
    return [encode_varint(sum(map(len, parts))), *parts]


def _sized(field: Field | None) -> tuple[Field, ...]:
    return (encode_varint(-1),) if field is None else (encode_varint(len(field)), field)
