"""Passing over the batches that cannot hold a match, without making objects of their records."""

from segments.errors import FormatError
from segments.format.batch import HEADER_SIZE, Batch, iter_batches
from segments.format.cursor import Buffer, Cursor, wrap64
from segments.format.kernel.twin.records import ParsedRecord, count_records, parse_records, plain_batches
from segments.format.record_layout import read_record

__all__ = ["next_candidate", "plain_records"]


def next_candidate(
    data: Buffer, body: Buffer | None, since: int, until: int, key: bytes | None, needle: bytes, /
) -> tuple[int, bool]:
    """Where the first batch of `data` lies that may have a record from `since` to `until` with this key (any, if
    None), and `needle` in its bytes; or else where the whole batches end. Control batches never do.

    It also stops at a compressed magic 2 batch, and then says so: the caller may come back with the batch's records,
    decompressed, as `body`. A legacy wrapper, or a batch whose records are malformed, is left for the caller to judge.
    """
    end = 0
    for batch in iter_batches(data):
        if not batch.is_control and batch.max_timestamp >= since:
            closed = batch.magic >= 2 and batch.codec_id != 0
            if closed and (end or body is None):
                return end, True
            if _may_match(batch, bytes(body or b"") if closed else None, since, until, key, needle):
                return end, False
        end = batch.end
    return end, False


def plain_records(
    data: Buffer, since: int, until: int, key: bytes | None, needle: bytes, /
) -> tuple[int, list[ParsedRecord]]:
    """The records of the plain candidates that `data` starts with, and where those batches end.

    The batches have the same attributes and leader epoch, and their records' offsets rise and lie within their own.
    """
    records, last = list[ParsedRecord](), None
    for batch in plain_batches(data):
        body = batch.data[HEADER_SIZE:]
        counted = count_records(body)
        if not counted.offsets_rise or counted.last_offset_delta > wrap64(batch.last_offset - batch.base_offset):
            break
        if last and (batch.attributes, batch.leader_epoch) != (last.attributes, last.leader_epoch):
            break
        if batch.last_offset < batch.base_offset or (last and batch.base_offset <= last.last_offset):
            break
        if batch.max_timestamp < since or not _may_match(batch, None, since, until, key, needle):
            break
        timestamp = batch.timestamp_of(0)
        records += parse_records(body, 0, counted.records, batch.base_offset, timestamp, batch.is_log_append_time)
        last = batch
    return last.end if last else 0, records


def _may_match(batch: Batch, body: bytes | None, since: int, until: int, key: bytes | None, needle: bytes) -> bool:
    if batch.magic < 2:
        return batch.is_wrapper or (
            batch.max_timestamp <= until and needle in batch.data and (key or b"") in batch.data
        )
    cursor = Cursor(batch.data[HEADER_SIZE:] if body is None else body)
    if needle not in bytes(cursor.data):
        return False
    try:
        for _ in range(batch.record_count):
            record = read_record(cursor)
            if since <= batch.timestamp_of(record.timestamp_delta) <= until and key in (None, record.key):
                return True
    except FormatError:
        return True
    return cursor.remaining > 0
