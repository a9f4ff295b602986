"""DumpLogSegments' loops: follow the lengths, and print the ordinary batches."""

from collections.abc import Iterator

from segments.errors import FormatError
from segments.format import dump_text
from segments.format.batch import (
    CODECS,
    HEADER_SIZE,
    LOG_OVERHEAD,
    MAGIC_AT,
    MIN_LENGTH,
    Batch,
    iter_batches,
    parse_header,
    stored_crc_matches,
)
from segments.format.cursor import Buffer, Cursor, wrap64
from segments.format.dump_text import CONTENTS, METADATA, RECORDS, stored_size
from segments.format.kernel.results import Followed
from segments.format.kernel.twin.crc import crc32c
from segments.format.record_layout import read_record

__all__ = ["dump_lines", "follow_lengths"]

_LINE_ROOM = 512  # more than any line takes, payloads aside: dump.c derives it


def follow_lengths(data: Buffer, at: int, stop: int, room: int, previous: int, highest: int, /) -> Followed:
    """Step from batch to batch as Kafka's file reader does, by lengths alone, until `stop` is reached or passed.

    `room` is where the file ends, counted like `at` from the start of `data`. An `end` below `stop` is where Kafka
    would end or throw, or the first batch whose last offset is above `highest`. `previous` is the last offset
    before `at`.
    """
    view = memoryview(data)
    regressions = before = after = 0
    while 0 <= at < stop and at + MAGIC_AT + 1 < room and at + LOG_OVERHEAD <= len(view):
        length = int.from_bytes(view[at + 8 : at + LOG_OVERHEAD], signed=True)
        if not MIN_LENGTH <= length <= room - at - LOG_OVERHEAD:
            break
        if header := parse_header(view[at : at + HEADER_SIZE]):
            if header.last_offset > highest:
                break
            if header.base_offset <= previous:
                if not regressions:
                    before, after = previous, header.base_offset
                regressions += 1
            previous = header.last_offset
        at += LOG_OVERHEAD + length
    return Followed(at, previous, regressions, before, after)


def dump_lines(
    data: Buffer, position: int, mode: int, body: Buffer | None, out: memoryview, used: int, /
) -> tuple[int, int, bool]:
    """Write the lines of the batches that `data` starts with into `out`, after its `used` bytes.

    Returns how much of `data` is done, the new `used`, and whether it stopped for want of room. Otherwise it stops
    before a batch that needs the caller: one that is malformed or rare, or whose records are compressed. The caller
    may pass those of the first batch, decompressed, as `body`.
    """
    done = 0
    for batch in iter_batches(data, position):
        end = used
        try:
            for room, line in _lines(batch, mode, None if done else body):
                if len(out) - end < _LINE_ROOM + room:
                    return done, used, True
                out[end : end + len(line) + 1] = line + b"\n"
                end += len(line) + 1
        except FormatError:
            break
        done, used = done + batch.size, end
    return done, used, False


def _require(condition: object) -> None:
    if not condition:
        raise FormatError("not an ordinary batch")


def _lines(batch: Batch, mode: int, body: Buffer | None) -> Iterator[tuple[int, bytes]]:
    """A batch's lines, each with the room that its payloads could take: an invalid byte becomes three."""
    _require(batch.magic <= 2 and batch.codec_id < len(CODECS))
    _require(not mode & RECORDS or batch.codec_id == 0 or (batch.magic == 2 and body is not None))
    valid = stored_crc_matches(batch, crc32c)
    yield 0, dump_text.batch_identity(batch) + dump_text.batch_storage(batch, valid)
    if not mode & RECORDS:
        return
    if batch.magic < 2:
        cursor = Cursor(batch.data, 26 if batch.magic else 18)
        key_size = cursor.integer(4, "the key's length")
        key = cursor.nullable(key_size, "the key")
        value_size = cursor.integer(4, "the value's length")
        value = cursor.nullable(value_size, "the value")
        metadata = dump_text.record_identity(batch) % (batch.last_offset, batch.max_timestamp, key_size, value_size)
        yield 3 * batch.size, _line(mode, metadata + dump_text.legacy_extras(valid, batch.crc), key, value)
        return
    cursor = Cursor(batch.data, HEADER_SIZE) if body is None or batch.codec_id == 0 else Cursor(body)
    for _ in range(batch.record_count):
        record = read_record(cursor)
        offset, key, value = wrap64(batch.base_offset + record.offset_delta), record.key, record.value
        time = batch.timestamp_of(record.timestamp_delta)
        metadata = dump_text.record_identity(batch) % (offset, time, stored_size(key), stored_size(value))
        metadata += dump_text.sequence_text(batch, offset)
        metadata += b"".join(dump_text.header_keys([name for name, _ in record.headers]))
        if batch.is_control:
            _require(key in (b"\0\0\0\0", b"\0\0\0\1") and value and len(value) == 6 and value[:2] == b"\0\0")
            metadata += dump_text.marker(key == b"\0\0\0\1", int.from_bytes((value or b"")[2:], signed=True))
            key = value = None
        yield 3 * (record.end - record.position), _line(mode, metadata, key, value)
    _require(batch.record_count >= 0 and not cursor.remaining)


def _line(mode: int, metadata: bytes, key: bytes | None, value: bytes | None) -> bytes:
    line = metadata if mode & METADATA else b""
    if mode & CONTENTS:
        line += b"".join(dump_text.contents(key, value, bool(line)))
    return dump_text.java_text(line)
