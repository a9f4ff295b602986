"""Kafka's internal messages. Each reader gives None for bad bytes: a `MessageReader` says what is wrong with them."""

from typing import Any

from segments.errors import FormatError
from segments.format.cursor import Buffer
from segments.format.kernel.twin.records import well_formed
from segments.format.wire import FRAME_VERSION, Fields, FramedTable, MessageLayout, MessageReader, framed_key

__all__ = ["read_framed", "read_struct", "sift_framed", "without_defaults"]


def read_struct(data: Buffer, position: int, layout: MessageLayout, /) -> tuple[Fields, int] | None:
    """The fields of the struct at `position`, and where it ends."""
    reader = MessageReader(bytes(data), position=position)
    try:
        return (reader.struct(layout), reader.position) if 0 <= position <= len(data) else None
    except FormatError:
        return None


def read_framed(value: Buffer, table: FramedTable, /) -> Any:
    """The message that fills `value`, behind its frame version, type and version: the table's, with its `fields`."""
    reader = MessageReader(bytes(value))
    try:
        frame, type_id, version = (reader.header("frame", varint=True) for _ in range(3))
        if frame != FRAME_VERSION or not 0 <= type_id | version <= 0x7FFF:
            return None
        blank, layout = table[framed_key(type_id, version)]
        message = blank._replace(fields=reader.struct(layout))
    except (FormatError, KeyError):
        return None
    return None if reader.left else message


def without_defaults(fields: Fields, shape: MessageLayout, /) -> Fields:
    """Leave out tagged fields that hold their default, as Kafka does on disk and in its JSON."""
    kept: Fields = {}
    for slot in shape.slots:
        value = fields[slot.name]
        if slot.tag is not None and value == slot.default:
            continue
        if slot.layout and value is not None:
            inner = slot.layout
            value = [without_defaults(item, inner) for item in value] if slot.array else without_defaults(value, inner)
        kept[slot.name] = value
    return kept


def sift_framed(body: Buffer, table: FramedTable, words: tuple[bytes, ...], /) -> tuple[bytes, int, int] | None:
    """A batch's records without those whose value is a sound message of the table, and holds none of the words.

    With them come the number of records that are kept, and of those that are dropped.
    """
    kept, dropped, end = [], 0, 0
    for record in well_formed(body, 0):
        value, end = record.value or b"", record.end
        if read_framed(value, table) and not any(word in value for word in words):
            dropped += 1
        else:
            kept.append(body[record.position : end])
    return (b"".join(kept), len(kept), dropped) if end == len(body) else None
