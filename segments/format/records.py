"""The records of a batch, in any magic and codec."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, repeat
from typing import Any, NamedTuple

from segments.errors import FormatError
from segments.format import codecs, limits
from segments.format.batch import HEADER_SIZE, Batch, header_size, iter_batches, stored_crc_matches
from segments.format.cursor import Cursor
from segments.format.kernel import kernel
from segments.format.record_layout import Header, read_record

# A list holds at most this many records, of at most this many bytes. Their text takes several times as much memory.
_RECORDS_AT_ONCE, _BYTES_AT_ONCE = 1024, 1 << 20


class Record(NamedTuple):
    """A record, with its absolute offset and timestamp."""

    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: tuple[Header, ...]
    position: int  # within `records_bytes(batch)`
    size: int


def crc_matches(batch: Batch) -> bool:
    """Whether the stored CRC matches. The walk has already verified every batch that it yields."""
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
        return codecs.decompress(batch.codec_id, wrapper_value(batch), magic=batch.magic)
    except FormatError as error:
        raise error.at(batch.position) from None


def wrapper_value(wrapper: Batch) -> memoryview:
    """The compressed entries inside a magic 0 or 1 wrapper."""
    cursor = Cursor(wrapper.data, header_size(wrapper.magic) - 8)
    cursor.skip(max(0, cursor.integer(4, "the key's length")), "the key")
    if (size := cursor.integer(4, "the value's length")) < 0:
        raise FormatError("a compressed wrapper has no value")
    return memoryview(wrapper.data)[cursor.skip(size, "the value") : cursor.position]


def iter_records(batch: Batch, body: memoryview | None = None) -> Iterator[Record]:
    """Yield a batch's records. Raises `FormatError`, with the batch's position, after the last that can be read.

    Pass `body` if `records_bytes(batch)` is at hand already.
    """
    return chain.from_iterable(record_lists(batch, body))


def record_lists(batch: Batch, body: memoryview | None = None) -> Iterator[list[Record]]:
    """As `iter_records`, in short lists."""
    body = records_bytes(batch) if body is None else body
    try:
        yield from _records(batch, body) if batch.magic >= 2 else _in_lists(_legacy_records(batch, body))
    except FormatError as error:
        where = "" if error.position is None else f" (byte {error.position:,} of the batch's records)"
        raise FormatError(error.cause + where, position=batch.position, code=error.code) from None


def as_records(parsed: Iterable[tuple[Any, ...]]) -> list[Record]:
    """What the kernel has parsed. This is `Record._make` without a Python call for each."""
    return list(map(tuple.__new__, repeat(Record), parsed))


def first_offset(batch: Batch) -> int:
    """The base offset, which a wrapper gives away only when it is opened."""
    if batch.is_wrapper:
        with suppress(FormatError):
            return next(iter_records(batch)).offset
    return batch.base_offset


def unwrapped_header(batch: Batch) -> Batch:
    """The batch without its bytes, and with a legacy wrapper's true first offset."""
    return batch._replace(base_offset=first_offset(batch), data=b"")


def _records(batch: Batch, body: memoryview) -> Iterator[list[Record]]:
    if batch.record_count < 0:
        raise FormatError(f"the record count is {batch.record_count:,}")
    fixed_time = batch.is_log_append_time
    timestamp = batch.max_timestamp if fixed_time else batch.base_timestamp
    position, left = 0, batch.record_count
    while left:
        end = position + _BYTES_AT_ONCE
        count = min(left, _RECORDS_AT_ONCE)
        parsed = kernel.parse_records(body[:end], position, count, batch.base_offset, timestamp, fixed_time)
        if not parsed and position < len(body):
            _require_few_headers(body, position)
            parsed = kernel.parse_records(body, position, 1, batch.base_offset, timestamp, fixed_time)
            if not parsed:
                read_record(Cursor(body, position))  # raises, and says what is wrong
        if not parsed:
            raise FormatError(f"the header counts {batch.record_count:,} records, but {left:,} are missing")
        yield as_records(parsed)
        *_, last_position, last_size = parsed[-1]
        position, left = last_position + last_size, left - len(parsed)
    if batch.record_count and position < len(body):
        raise FormatError(f"{len(body) - position:,} bytes follow the last of {batch.record_count:,} records")


def _require_few_headers(body: memoryview, position: int) -> None:
    """Refuse a long record with too many headers. Each takes 2 bytes or more on disk, but over 100 in memory."""
    cursor = Cursor(body, position)
    cursor = Cursor(body, cursor.skip(cursor.varint("the record's length"), "the record"), cursor.position)
    cursor.skip(1, "the record's attributes")
    cursor.varint("the timestamp delta", 64)
    cursor.varint("the offset delta")
    for field in ("the key", "the value"):
        cursor.skip(max(0, cursor.varint(f"{field}'s length")), field)
    if limits.MAX_RECORD_HEADERS < (count := cursor.varint("the header count")) <= cursor.remaining:
        cause = f"a record has {count:,} headers, which is over the limit of {limits.MAX_RECORD_HEADERS:,}"
        raise FormatError(cause, position=position, code="too-large")


def _in_lists(records: Iterator[Record]) -> Iterator[list[Record]]:
    """Those before a malformed record are yielded before its error is raised."""
    some, size = list[Record](), 0
    try:
        for record in records:
            if some and (size + record.size > _BYTES_AT_ONCE or len(some) == _RECORDS_AT_ONCE):
                yield some
                some, size = [], 0
            some.append(record)
            size += record.size
    except FormatError:
        yield some
        raise
    yield some


def _legacy_records(batch: Batch, body: memoryview) -> Iterator[Record]:
    last = None
    for last in iter_batches(body):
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
    for entry in iter_batches(body):
        timestamp = batch.max_timestamp if batch.is_log_append_time else entry.max_timestamp
        cursor = Cursor(entry.data, header_size(entry.magic) - 8)
        key = cursor.nullable(cursor.integer(4, "the key's length"), "the key")
        value = cursor.nullable(cursor.integer(4, "the value's length"), "the value")
        yield Record(entry.base_offset + shift, timestamp, key, value, (), entry.position, entry.size)
