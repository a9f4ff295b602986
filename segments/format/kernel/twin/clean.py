"""The cleaner's loops over records: note each key's newest offset, then keep the records that survive.

All take plain batches: magic 2, uncompressed, outside any transaction, with records that match their header. They
stop in front of any other, which the caller opens or judges. The caller has verified the CRCs.
"""

from collections.abc import Iterator
from hashlib import blake2b

from segments.errors import FormatError
from segments.format.batch import (
    CODEC_MASK,
    CRC_FROM,
    HEADER,
    HEADER_SIZE,
    LOG_OVERHEAD,
    NO_TIMESTAMP,
    Batch,
    Trait,
    iter_batches,
)
from segments.format.cursor import Buffer, Cursor, encode_varint, wrap64
from segments.format.kernel.twin.crc import crc32c
from segments.format.record_layout import StoredRecord, read_record

__all__ = ["filter_batches", "map_keys", "new_key_map", "thin_batch"]

KeyMap = dict[bytes, int]


def new_key_map() -> KeyMap:
    """An opaque map. It holds 128-bit hashes, so that its memory follows the number of keys and not their size."""
    return {}


def _digest(key: bytes) -> bytes:
    return blake2b(key, digest_size=16).digest()


def _plain_batches(data: Buffer) -> Iterator[tuple[Batch, list[StoredRecord]]]:
    for batch in iter_batches(data):
        if batch.magic != 2 or batch.attributes & (CODEC_MASK | Trait.TRANSACTIONAL | Trait.CONTROL):
            return
        cursor, records = Cursor(batch.data, HEADER_SIZE), []
        try:
            while cursor.remaining:
                records.append(read_record(cursor))
        except FormatError:
            return
        if len(records) != batch.record_count:
            return
        yield batch, records


def map_keys(keys: KeyMap, data: Buffer, start_offset: int, capacity: int, /) -> tuple[int, int, int, bool]:
    """Note the keys of the records from `start_offset` on, while the map holds fewer than `capacity`.

    Returns the bytes that are done, the last offset that is covered (or -1), the map's size, and whether it filled up.
    """
    done, covered = 0, -1
    for batch, records in _plain_batches(data):
        for record in records:
            offset = wrap64(batch.base_offset + record.offset_delta)
            if record.key is not None and offset >= max(start_offset, 0):
                if len(keys) >= capacity:
                    return done, covered, len(keys), True
                keys[_digest(record.key)] = covered = offset
        done = batch.end
        if batch.last_offset >= start_offset:
            covered = batch.last_offset
    return done, covered, len(keys), False


def filter_batches(
    keys: KeyMap, data: Buffer, stop_offset: int, mapped_up_to: int, now: int, horizon: int, /
) -> tuple[int, bytes, int, int]:
    """Clean the batches that end below `stop_offset`: the bytes done, what is left, the records read and those kept.

    A record stays by the rule of `policy.compaction.keeps_record`. A batch that loses none is copied, and one that
    loses all is dropped. The first time that a batch keeps a tombstone, it is stamped with `horizon`.
    """
    done, out, read, kept = 0, bytearray(), 0, 0
    for batch, records in _plain_batches(data):
        if batch.last_offset >= stop_offset:
            break
        survivors, rebuilt = _thinned(keys, batch, records, mapped_up_to, now, horizon)
        if survivors:
            out += rebuilt or batch.data
        done, read, kept = batch.end, read + len(records), kept + survivors
    return done, bytes(out), read, kept


def thin_batch(keys: KeyMap, room: memoryview, mapped_up_to: int, now: int, horizon: int, /) -> tuple[int, int]:
    """Clean the batch that `room` starts with, in place: the records kept, and the new size (0: not rewritten).

    New timestamp deltas can make it longer, so 10 bytes for each record must be free behind it.
    """
    batch, records = next(_plain_batches(room), (None, []))
    if batch is None or len(room) - batch.size < 10 * len(records):
        raise ValueError("no plain batch with room to grow")
    survivors, rebuilt = _thinned(keys, batch, records, mapped_up_to, now, horizon)
    room[: len(rebuilt)] = rebuilt
    return survivors, len(rebuilt)


def _thinned(
    keys: KeyMap, batch: Batch, records: list[StoredRecord], mapped_up_to: int, now: int, horizon: int
) -> tuple[int, bytes]:
    """How many records stay, and their batch if it is a new one."""
    expired = batch.delete_horizon is not None and now >= batch.delete_horizon
    survivors = [
        record
        for record in records
        if (offset := wrap64(batch.base_offset + record.offset_delta)) > mapped_up_to
        or (
            record.key is not None
            and offset >= keys.get(_digest(record.key), -1)
            and (record.value is not None or not expired)
        )
    ]
    stamp = batch.delete_horizon is None and any(record.value is None for record in survivors)
    if stamp or 0 < len(survivors) < len(records):
        return len(survivors), _rebuilt(batch, survivors, horizon if stamp else batch.delete_horizon)
    return len(survivors), b""


def _rebuilt(batch: Batch, records: list[StoredRecord], horizon: int | None) -> bytes:
    """The same offset range, with timestamps counted from the horizon if there is one, else from the first record."""
    times = [
        batch.max_timestamp if batch.is_log_append_time else wrap64(batch.base_timestamp + record.timestamp_delta)
        for record in records
    ]
    base = times[0] if horizon is None else horizon
    body = bytearray()
    for record, time in zip(records, times, strict=True):
        cursor = Cursor(batch.data, record.position)
        cursor.varint("the record's length")
        cursor.skip(1, "the record's attributes")
        cursor.varint("the timestamp delta", 64)
        content = b"\0" + encode_varint(wrap64(time - base)) + batch.data[cursor.position : record.end]
        body += encode_varint(len(content)) + content
    attributes = batch.attributes & Trait.LOG_APPEND_TIME | (0 if horizon is None else Trait.DELETE_HORIZON)
    unprotected = batch.base_offset, HEADER_SIZE - LOG_OVERHEAD + len(body), batch.leader_epoch, 2
    producer = batch.producer_id, batch.producer_epoch, batch.base_sequence
    span = wrap64(batch.last_offset - batch.base_offset)
    protected = attributes, span, base, max(NO_TIMESTAMP, *times), *producer, len(records)
    crc = crc32c(HEADER.pack(*unprotected, 0, *protected)[CRC_FROM:] + body)
    return HEADER.pack(*unprotected, crc, *protected) + body
