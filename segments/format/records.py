"""The records of a batch, in any magic and codec."""

from collections.abc import Iterator
from typing import NamedTuple, cast

from segments.errors import FormatError
from segments.format import codecs
from segments.format.batch import HEADER_SIZE, Batch, header_size, iter_batches, stored_crc_matches
from segments.format.cursor import Cursor, wrap64
from segments.format.kernel import kernel
from segments.format.record_layout import Header, StoredRecord, read_headers, read_record

LONG_RECORD = 1 << 20  # beyond this size, a record may be borrowed, and its text is made in pieces
_AT_ONCE = 4096
_SHORTEST_VIEW = 256  # a view takes about as much memory itself


class Record(NamedTuple):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: tuple[Header, ...]
    position: int  # within `records_bytes(batch)`
    size: int


class Borrowing(Cursor):
    """Takes all but short fields as views of a `memoryview`. `format.pieces` reads those; they are no `bytes`."""

    __slots__ = ()

    def take(self, size: int, what: str) -> bytes:
        field = self.data[self.skip(size, what) : self.position]
        return bytes(field) if size < _SHORTEST_VIEW else cast(bytes, field)


def crc_matches(batch: Batch) -> bool:
    """For a batch that did not come from the walk, which verifies all that it yields."""
    return stored_crc_matches(batch, kernel.crc32c)


def records_bytes(batch: Batch) -> memoryview:
    """The bytes that hold the records, decompressed. A plain magic 0 or 1 entry is its own single record."""
    data = memoryview(batch.data)
    try:
        if batch.magic >= 2:
            # A batch that compaction emptied has no stream to open.
            return codecs.decompress(batch.codec_id if len(data) > HEADER_SIZE else 0, data[HEADER_SIZE:])
        if not batch.is_wrapper:
            return data
        value = _legacy_key_value(batch, borrow=True)[1]
        if value is None:
            raise FormatError("a compressed wrapper has no value")
        return codecs.decompress(batch.codec_id, value, magic=batch.magic)
    except FormatError as error:
        raise FormatError(error.cause, position=batch.position, code=error.code) from None


def iter_records(batch: Batch, body: memoryview | None = None, *, borrow: bool = False) -> Iterator[Record]:
    """Raises `FormatError`, with the batch's position, after the last record that can be read.

    Pass `body` if `records_bytes(batch)` is at hand already. With `borrow`, the key, value and headers of a record
    beyond `LONG_RECORD` may be views of `body` instead of copies: see `Borrowing`.
    """
    body = records_bytes(batch) if body is None else body
    try:
        yield from (_records if batch.magic >= 2 else _legacy_records)(batch, body, borrow)
    except FormatError as error:
        where = "" if error.position is None else f" (byte {error.position:,} of the batch's records)"
        raise FormatError(error.cause + where, position=batch.position, code=error.code) from None


def first_offset(batch: Batch) -> int:
    """The base offset, which a wrapper gives away only when it is opened."""
    if batch.is_wrapper:
        try:
            return next(iter_records(batch, borrow=True)).offset
        except FormatError:
            pass
    return batch.base_offset


def _records(batch: Batch, body: memoryview, borrow: bool) -> Iterator[Record]:
    if batch.record_count < 0:
        raise FormatError(f"the record count is {batch.record_count:,}")
    fixed_time = batch.is_log_append_time
    timestamp = batch.max_timestamp if fixed_time else batch.base_timestamp
    position, left = 0, batch.record_count
    while left:
        near = body[: position + LONG_RECORD]  # records are copies
        parsed = kernel.parse_records(near, position, min(left, _AT_ONCE), batch.base_offset, timestamp, fixed_time)
        if not parsed and not borrow:
            parsed = kernel.parse_records(body, position, 1, batch.base_offset, timestamp, fixed_time)
        if not parsed and position < len(body):
            _, end, time_delta, delta, key, value, headers = _borrowed_record(body, position)
            time = timestamp if fixed_time else wrap64(timestamp + time_delta)
            parsed = [(wrap64(batch.base_offset + delta), time, key, value, headers, position, end - position)]
        if not parsed:
            raise FormatError(f"the header counts {batch.record_count:,} records, but {left:,} are missing")
        yield from map(Record._make, parsed)
        position = parsed[-1][5] + parsed[-1][6]
        left -= len(parsed)
    if batch.record_count and position < len(body):
        raise FormatError(f"{len(body) - position:,} bytes follow the last of {batch.record_count:,} records")


def _borrowed_record(body: memoryview, position: int) -> StoredRecord:
    """`read_record` with views. It raises for a malformed one, so it also serves where nothing is borrowed."""
    outer = Cursor(body, position)
    start = outer.skip(outer.varint("the record's length"), "the record")
    if not kernel.count_records(body[position : outer.position])[0]:
        return read_record(Cursor(body, position))  # for its account of what is wrong
    inner = Borrowing(body, start + 1, outer.position)
    deltas = inner.varint("the timestamp delta", 64), inner.varint("the offset delta")
    key = inner.nullable(inner.varint("the key's length"), "the key")
    value = inner.nullable(inner.varint("the value's length"), "the value")
    return StoredRecord(position, inner.end, *deltas, key, value, read_headers(inner))


def _legacy_key_value(entry: Batch, borrow: bool) -> tuple[bytes | None, bytes | None]:
    reader = Borrowing if borrow and entry.size > LONG_RECORD else Cursor
    cursor = reader(entry.data, header_size(entry.magic) - 8)
    key = cursor.nullable(cursor.integer(4, "the key's length"), "the key")
    return key, cursor.nullable(cursor.integer(4, "the value's length"), "the value")


def _legacy_records(batch: Batch, body: memoryview, borrow: bool) -> Iterator[Record]:
    last = None
    for last in iter_batches(body, borrow=True):
        if batch.is_wrapper and last.magic != batch.magic:
            raise FormatError(f"a wrapper of magic {batch.magic} holds magic {last.magic}", position=last.position)
        if last.is_wrapper:
            raise FormatError("a compressed wrapper holds another", position=last.position)
    if last is None:
        raise FormatError("a compressed wrapper holds no records")
    # Inside a magic 1 wrapper offsets are relative, unless a producer left the wrapper's own at 0.
    shift = batch.last_offset - last.last_offset if batch.magic == 1 and batch.last_offset else 0
    if shift < 0:
        raise FormatError(f"the wrapper's offset {batch.last_offset} is below its last record's, {last.last_offset}")
    for entry in iter_batches(body, borrow=True):
        timestamp = batch.max_timestamp if batch.is_log_append_time else entry.max_timestamp
        key, value = _legacy_key_value(entry, borrow)
        yield Record(entry.base_offset + shift, timestamp, key, value, (), entry.position, entry.size)
