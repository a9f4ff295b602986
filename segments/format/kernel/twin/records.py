"""The records of a magic 2 batch."""

from collections.abc import Iterator, Sequence
from itertools import islice

from segments.errors import FormatError
from segments.format.batch import HEADER_SIZE, Batch, iter_batches
from segments.format.cursor import Buffer, Cursor, wrap64
from segments.format.kernel.results import RecordCount
from segments.format.record_layout import Header, StoredRecord, read_record

__all__ = ["count_records", "framed_places", "parse_records"]

ParsedRecord = tuple[int, int, bytes | None, bytes | None, tuple[Header, ...], int, int]


def well_formed(body: Buffer, position: int) -> Iterator[StoredRecord]:
    cursor = Cursor(body, position)
    try:
        while True:
            yield read_record(cursor)
    except FormatError:
        return


def plain_batches(data: Buffer) -> Iterator[Batch]:
    """The batches up to the first that is legacy, compressed, part of a transaction, or at odds with its header."""
    for batch in iter_batches(data):
        if batch.magic != 2 or batch.codec_id or batch.is_transactional or batch.is_control:
            return
        counted = count_records(memoryview(batch.data)[HEADER_SIZE:])
        if (counted.records, HEADER_SIZE + counted.end) != (batch.record_count, batch.size):
            return
        yield batch


def parse_records(
    body: Buffer, position: int, most: int, base_offset: int, timestamp: int, fixed_time: bool, /
) -> list[ParsedRecord]:
    """Up to `most` records from `position`, as the fields of `records.Record`. Stops before a malformed one."""
    return [
        (
            wrap64(base_offset + record.offset_delta),
            timestamp if fixed_time else wrap64(timestamp + record.timestamp_delta),
            record.key,
            record.value,
            record.headers,
            record.position,
            record.end - record.position,
        )
        for record in islice(well_formed(body, position), most)
    ]


def framed_places(records: Sequence[ParsedRecord], /) -> list[int]:
    """Where in a list the records are that may name a schema, or be metadata records. No other record does.

    Their key or value starts with a byte 0 or 1, or the name of one of their headers with an underscore.
    """
    return [
        at
        for at, (_, _, key, value, headers, *_) in enumerate(records)
        if any(part and part[0] < 2 for part in (key, value)) or any(name.startswith(b"_") for name, _ in headers)
    ]


def count_records(body: Buffer, /) -> RecordCount:
    """Count the well-formed records that `body` starts with."""
    count, end, last_delta, ordered = 0, 0, -1, True
    for record in well_formed(body, 0):
        ordered &= record.offset_delta > last_delta
        count, end, last_delta = count + 1, record.end, record.offset_delta
    return RecordCount(count, end, last_delta, ordered)
