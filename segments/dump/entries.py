"""The records of a batch, read as strictly and as laxly as DumpLogSegments reads them."""

import zlib
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from segments.dump.reading import require_within_limit
from segments.errors import FormatError
from segments.format.batch import CODEC_MASK, CODECS, HEADER_SIZE, LOG_OVERHEAD, MAGIC_AT, MIN_LENGTH, Batch
from segments.format.cursor import Cursor, wrap64
from segments.format.dump_text import stored_size
from segments.format.kernel import kernel
from segments.format.records import Record, crc_matches, iter_records, records_bytes


class DumpedRecord(NamedTuple):
    """A record with what only a dump shows. Kafka prints a legacy record's sizes unchecked, so they may not fit."""

    record: Record
    key_size: int
    value_size: int
    crc: int = 0
    valid: bool = True
    unreadable: str = ""  # why the key and value are missing from `record`


def is_valid(batch: Batch) -> bool:
    return (batch.magic < 2 or batch.size >= HEADER_SIZE) and crc_matches(batch)


def require_known(batch: Batch, old: bool) -> None:
    if batch.magic < 0:
        raise FormatError(f"the magic is {batch.magic}", position=batch.position)
    if batch.codec_id >= len(CODECS) - old:
        cause = "Kafka 0.11 does not know zstd" if batch.codec == "zstd" else f"the codec is {batch.codec}"
        raise FormatError(cause, position=batch.position, code="unknown-codec")


def entries(batch: Batch) -> Iterator[DumpedRecord]:
    if batch.magic >= 2:
        new = tuple.__new__  # several times as fast as the class
        return (
            new(DumpedRecord, (each, stored_size(each.key), stored_size(each.value), 0, True, ""))
            for each in _records(batch)
        )
    return _legacy(batch)


def require_records(batch: Batch) -> None:
    """Raise if iterating over the records would."""
    if batch.magic < 2:
        for _ in _legacy_offsets(batch):
            pass
    elif batch.record_count or batch.size < HEADER_SIZE:
        body = _body(batch)
        if not _well_formed(batch, body):
            _raise_fault(batch, body)


def _body(batch: Batch) -> memoryview:
    if batch.size < HEADER_SIZE:
        raise FormatError(f"a batch of {batch.size} bytes is shorter than its header", position=batch.position)
    return records_bytes(batch) if batch.record_count else memoryview(b"")


def _well_formed(batch: Batch, body: memoryview) -> bool:
    counted = kernel.count_records(body)
    return counted.records == batch.record_count and counted.end == len(body)


def _raise_fault(batch: Batch, body: memoryview) -> None:
    for _ in iter_records(batch, body):
        pass


def _records(batch: Batch) -> Iterator[Record]:
    body = _body(batch)
    return iter_records(batch, body) if _well_formed(batch, body) else _before_fault(batch, body)


def _before_fault(batch: Batch, body: memoryview) -> Iterator[Record]:
    # Kafka reads a compressed batch whole before it prints any of it. Of a plain one it prints what it can,
    # except the last record if bytes follow that.
    if not batch.codec_id:
        yield from islice(iter_records(batch, body), max(0, batch.record_count - 1))
    _raise_fault(batch, body)
    yield from iter_records(batch, body)


def _inner_entries(batch: Batch, body: memoryview) -> Iterator[tuple[int, int, memoryview]]:
    """The offset, position and bytes of each entry in a wrapper. A cut-off last entry is passed over in silence."""
    at = 0
    while at + LOG_OVERHEAD <= len(body):
        length = int.from_bytes(body[at + 8 : at + LOG_OVERHEAD], signed=True)
        if length < MIN_LENGTH:
            raise FormatError(f"a record in the wrapper has the length {length}", position=batch.position)
        require_within_limit(batch.position, length)
        if at + LOG_OVERHEAD + length > len(body):
            return
        yield int.from_bytes(body[at : at + 8], signed=True), at, body[at : at + LOG_OVERHEAD + length]
        at += LOG_OVERHEAD + length


def _legacy_offsets(batch: Batch) -> Iterator[tuple[int, int, memoryview]]:
    body = records_bytes(batch)
    last = None
    for last, _, _ in _inner_entries(batch, body):  # noqa: B007
        pass
    if last is None:
        raise FormatError("a compressed wrapper holds no records", position=batch.position)
    relative = batch.magic == 1 and batch.last_offset != 0
    if relative and batch.last_offset < last:
        cause = f"the wrapper's offset {batch.last_offset} is below its last record's, {last}"
        raise FormatError(cause, position=batch.position)
    for offset, position, data in _inner_entries(batch, body):
        if data[MAGIC_AT + 1] & CODEC_MASK:
            raise FormatError("a compressed wrapper holds another", position=batch.position)
        yield wrap64(offset + batch.last_offset - last) if relative else offset, position, data


def _legacy(batch: Batch) -> Iterator[DumpedRecord]:
    for offset, position, data in _legacy_offsets(batch):
        try:
            yield _legacy_entry(batch, offset, position, data)
        except FormatError as error:
            raise FormatError(f"the record at offset {offset}: {error.cause}", position=batch.position) from None


def _legacy_entry(batch: Batch, offset: int, position: int, data: memoryview) -> DumpedRecord:
    magic, cursor = data[MAGIC_AT], Cursor(data, MAGIC_AT + 2)
    timestamp = cursor.integer(8, "the timestamp") if magic else -1
    if magic == 1 and batch.is_log_append_time:
        timestamp = batch.max_timestamp
    key_size = cursor.integer(4, "the key's length")
    key = cursor.nullable(key_size, "the key")
    value_size = cursor.integer(4, "the value's length")
    fits = value_size <= cursor.remaining
    record = Record(
        offset, timestamp, key, cursor.nullable(value_size if fits else -1, "the value"), (), position, len(data)
    )
    crc = int.from_bytes(data[LOG_OVERHEAD:MAGIC_AT])
    unreadable = "" if fits else f"the value needs {value_size:,} bytes, but {cursor.remaining:,} remain"
    return DumpedRecord(record, key_size, value_size, crc, crc == zlib.crc32(data[MAGIC_AT:]), unreadable)
