"""The lines that Kafka 4.4's DumpLogSegments prints for a batch and a record, in parts and without line ends."""

import re
from collections.abc import Iterable

from segments.format.batch import CODECS, NO_SEQUENCE, Batch
from segments.format.cursor import INT_MAX

# What the kernel's `dump_lines` prints beyond the batch lines.
RECORDS, METADATA, CONTENTS = 1, 2, 4

BOOLEANS = (b"false", b"true")
_SURROGATE = re.compile(rb"\xed[\xa0-\xbf][\x80-\xbf]?")


def java_text(data: bytes) -> bytes:
    """Valid UTF-8, with U+FFFD where Java puts one: as Python does, except that an encoded surrogate counts once."""
    return data if data.isascii() else _SURROGATE.sub(b"\xff", data).decode(errors="replace").encode()


def wrap32(value: int) -> int:
    return (value + (1 << 31)) % (1 << 32) - (1 << 31)


def _sequence_after(sequence: int, steps: int) -> int:
    """Sequences wrap from 2³¹-1 to 0. On the negative numbers of a damaged header, so do Java's ints."""
    wrapped = sequence > wrap32(INT_MAX - steps)
    return wrap32(sequence + steps + (wrapped << 31))


def last_sequence(batch: Batch) -> int:
    if batch.base_sequence == NO_SEQUENCE:
        return NO_SEQUENCE
    return _sequence_after(batch.base_sequence, wrap32(batch.last_offset - batch.base_offset))


def record_sequence(batch: Batch, offset: int) -> int:
    if batch.base_sequence < 0:
        return NO_SEQUENCE
    return _sequence_after(batch.base_sequence, wrap32(offset - batch.base_offset))


def optional_long(value: int | None) -> bytes:
    return b"OptionalLong.empty" if value is None else b"OptionalLong[%d]" % value


def batch_identity(batch: Batch) -> bytes:
    if batch.magic < 2:
        return b"offset: %d" % batch.last_offset
    return (
        b"baseOffset: %d lastOffset: %d count: %d baseSequence: %d lastSequence: %d producerId: %d producerEpoch: %d"
        b" partitionLeaderEpoch: %d isTransactional: %b isControl: %b deleteHorizonMs: %b"
    ) % (
        batch.base_offset,
        batch.last_offset,
        batch.record_count,
        batch.base_sequence,
        last_sequence(batch),
        batch.producer_id,
        batch.producer_epoch,
        batch.leader_epoch,
        BOOLEANS[batch.is_transactional],
        BOOLEANS[batch.is_control],
        optional_long(batch.delete_horizon),
    )


def batch_storage(batch: Batch, valid: bool) -> bytes:
    return b" position: %d %b: %d size: %d magic: %d compresscodec: %b crc: %d isvalid: %b" % (
        batch.position,
        batch.timestamp_type.encode(),
        batch.max_timestamp,
        batch.size,
        batch.magic,
        CODECS[batch.codec_id].encode(),
        batch.crc,
        BOOLEANS[valid],
    )


def stored_size(field: bytes | None) -> int:
    return -1 if field is None else len(field)


def record_identity(batch: Batch, offset: int, timestamp: int, key_size: int, value_size: int) -> bytes:
    time_type = batch.timestamp_type.encode()
    return b"| offset: %d %b: %d keySize: %d valueSize: %d" % (offset, time_type, timestamp, key_size, value_size)


def header_keys(keys: Iterable[bytes]) -> bytes:
    return b" headerKeys: [%b]" % b",".join(map(java_text, keys))


def record_extras(batch: Batch, offset: int, keys: Iterable[bytes]) -> bytes:
    return b" sequence: %d%b" % (record_sequence(batch, offset), header_keys(keys))


def legacy_extras(valid: bool, crc: int) -> bytes:
    return b" isValid: %b crc: %d" % (BOOLEANS[valid], crc)


def marker(committed: bool, coordinator_epoch: int) -> bytes:
    return b" endTxnMarker: %b coordinatorEpoch: %d" % (b"COMMIT" if committed else b"ABORT", coordinator_epoch)


def contents(key: bytes | None, payload: bytes | None, *, after_metadata: bool) -> bytes:
    """Null is left out."""
    text = (b"" if key is None else b" key: " + key) + (b"" if payload is None else b" payload: " + payload)
    return text if after_metadata or not text else b"|" + text
