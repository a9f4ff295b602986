"""The three indexes of a segment. Offsets in the first two are stored relative to the segment's base.

    .index      relativeOffset (4) position (4)
    .timeindex  timestamp (8) relativeOffset (4)
    .txnindex   version (2) producerId (8) firstOffset (8) lastOffset (8) lastStableOffset (8)

The first two are preallocated with zeros while their segment is active, and stay so after a crash.
"""

import struct
from bisect import bisect_left
from collections.abc import Iterator
from typing import ClassVar, Generic, NamedTuple, TypeVar

from segments.errors import FormatError
from segments.format.source import Source, read_bytes

OFFSET_ENTRY = struct.Struct(">ii")
TIME_ENTRY = struct.Struct(">qi")
TXN_ENTRY = struct.Struct(">hqqqq")
_AT_ONCE = 8192
_NEAR = 1024  # bytes that are read together, since a search ends on neighbouring slots


class OffsetEntry(NamedTuple):
    """An entry of an `.index`: an offset, and the position in the log from which to look for it."""

    offset: int
    position: int


class TimeEntry(NamedTuple):
    """An entry of a `.timeindex`: the largest timestamp up to an offset."""

    timestamp: int
    offset: int


class AbortedTxn(NamedTuple):
    """An entry of a `.txnindex`: the offsets of one aborted transaction."""

    producer_id: int
    first_offset: int
    last_offset: int
    last_stable_offset: int

    def encode(self) -> bytes:
        return TXN_ENTRY.pack(0, *self)


Entry = TypeVar("Entry")


class Index(Generic[Entry]):
    """A sequence of entries, read on demand, so `bisect` works on it. Its length leaves out the zero padding."""

    layout: ClassVar[struct.Struct]

    def __init__(self, source: Source, base_offset: int) -> None:
        self.source = source
        self.base_offset = base_offset
        # Kafka itself takes every slot for an entry.
        self.slots, self.spare_bytes = divmod(source.size, self.layout.size)
        self._read_at, self._read = 0, b""
        self._used: int | None = None

    def _entry(self, fields: tuple[int, ...], slot: int) -> Entry:
        raise NotImplementedError

    def _bytes(self, slot: int, count: int = 1) -> bytes:
        start, size = slot * self.layout.size, count * self.layout.size
        if not 0 <= start - self._read_at <= len(self._read) - size:
            self._read_at, self._read = start - start % _NEAR, b""
            self._read = read_bytes(self.source, self._read_at, max(_NEAR, start % _NEAR + size))
        # A live broker trims the file when it rolls; what went was padding.
        return self._read[start - self._read_at :][:size].ljust(size, b"\0")

    def _count_used(self) -> int:
        if self.slots and any(self._bytes(self.slots - 1)):
            return self.slots
        return bisect_left(range(self.slots), True, key=lambda slot: not any(self._bytes(slot)))

    def __len__(self) -> int:
        if self._used is None:
            self._used = self._count_used()
        return self._used

    def __getitem__(self, slot: int) -> Entry:
        return self.slot(range(len(self))[slot])

    def __iter__(self) -> Iterator[Entry]:
        return self.entries()

    def slot(self, slot: int) -> Entry:
        """The entry in a slot, even if that is padding."""
        return self._entry(self.layout.unpack(self._bytes(slot)), slot)

    def entries(self, start: int = 0, stop: int | None = None) -> Iterator[Entry]:
        """Yield entries in order. Give `stop=index.slots` to read the padding as well."""
        stop = len(self) if stop is None else min(stop, self.slots)
        for first in range(start, stop, _AT_ONCE):
            rows = self.layout.iter_unpack(self._bytes(first, min(_AT_ONCE, stop - first)))
            yield from (self._entry(fields, slot) for slot, fields in enumerate(rows, first))


class OffsetIndex(Index[OffsetEntry]):
    """An `.index` file."""

    layout = OFFSET_ENTRY

    def _entry(self, fields: tuple[int, ...], slot: int) -> OffsetEntry:
        return OffsetEntry(self.base_offset + fields[0], fields[1])


class TimeIndex(Index[TimeEntry]):
    """A `.timeindex` file."""

    layout = TIME_ENTRY

    def _entry(self, fields: tuple[int, ...], slot: int) -> TimeEntry:
        return TimeEntry(fields[0], self.base_offset + fields[1])


class TransactionIndex(Index[AbortedTxn]):
    """A `.txnindex` file."""

    layout = TXN_ENTRY

    def __len__(self) -> int:
        """The number of slots: this index is never padded."""
        return self.slots

    def entries(self, start: int = 0, stop: int | None = None) -> Iterator[AbortedTxn]:
        """Yield entries in order. Kafka takes zeros for entries; of a long tail of them, only the first are read."""
        if stop is None and self.slots > _AT_ONCE:
            stop = max(start, self._count_used()) + _AT_ONCE
        return super().entries(start, stop)

    def _entry(self, fields: tuple[int, ...], slot: int) -> AbortedTxn:
        version, *entry = fields
        if version != 0:
            cause = f"an aborted transaction has version {version}; only 0 exists"
            raise FormatError(cause, position=slot * TXN_ENTRY.size)
        return AbortedTxn(*entry)
