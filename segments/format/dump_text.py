"""The lines that Kafka 4.4's DumpLogSegments prints for a batch and a record, in parts and without line ends.

Keys and payloads are in the parts as they are stored. `java_text` makes them text, part by part or for a whole line.
"""

import re
from collections.abc import Iterator, Sequence

from segments.format.batch import CODECS, NO_SEQUENCE, Batch

# What the kernel's `dump_lines` prints beyond the batch lines.
RECORDS, METADATA, CONTENTS = 1, 2, 4

BOOLEANS = (b"false", b"true")
_PIECE_BYTES = 256 << 10
_SURROGATE = re.compile(rb"\xed[\xa0-\xbf][\x80-\xbf]?")


def java_text(data: bytes) -> bytes:
    """Valid UTF-8, with U+FFFD where Java puts one: as Python does, except that an encoded surrogate counts once."""
    return data if data.isascii() else _SURROGATE.sub(b"\xff", data).decode(errors="replace").encode()


def java_text_pieces(data: bytes) -> Iterator[bytes]:
    """`java_text(data)` a piece at a time, since the text of a long field can be three times its size."""
    start = 0
    while len(data) - start > _PIECE_BYTES:
        end = start + _PIECE_BYTES
        # Cut before a character's first byte. Four continuation bytes in a row belong to no one character.
        end = next((at for at in range(end, end - 4, -1) if data[at] & 0xC0 != 0x80), end)
        yield java_text(data[start:end])
        start = end
    yield java_text(data[start:])


def record_sequence(batch: Batch, offset: int) -> int:
    """The sequence that a record's line shows: none where the base sequence is negative."""
    return NO_SEQUENCE if batch.base_sequence < 0 else batch.sequence_of(offset)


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
        batch.last_sequence,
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


def record_identity(batch: Batch) -> bytes:
    """How the line of each record starts, as a format for its offset, timestamp, key size and value size."""
    return b"| offset: %%d %b: %%d keySize: %%d valueSize: %%d" % batch.timestamp_type.encode()


def header_keys(keys: Sequence[bytes]) -> Sequence[bytes]:
    if not keys:
        return (b" headerKeys: []",)
    return [b" headerKeys: [", keys[0], *(part for key in keys[1:] for part in (b",", key)), b"]"]


def sequence_text(batch: Batch, offset: int) -> bytes:
    return b" sequence: %d" % record_sequence(batch, offset)


def legacy_extras(valid: bool, crc: int) -> bytes:
    return b" isValid: %b crc: %d" % (BOOLEANS[valid], crc)


def marker(committed: bool, coordinator_epoch: int) -> bytes:
    return b" endTxnMarker: %b coordinatorEpoch: %d" % (b"COMMIT" if committed else b"ABORT", coordinator_epoch)


def contents(key: bytes | None, payload: bytes | None, after_metadata: bool) -> tuple[bytes, ...]:
    """A record's key and payload. Null is left out."""
    parts: tuple[bytes, ...] = () if payload is None else (b" payload: ", payload)
    if key is not None:
        parts = (b" key: ", key, *parts)
    return parts if after_metadata or not parts else (b"|", *parts)
