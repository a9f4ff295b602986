"""Where the fields of a Protobuf message lie, which Google's reader does not tell, and a guess without a schema."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from segments.errors import FormatError
from segments.format.wire import FieldSpan
from segments.payloads.json_values import MAX_DEPTH, json_ready

VARINT, FIXED_64, DELIMITED, START_GROUP, END_GROUP, FIXED_32 = range(6)
_WIRE_NAMES = {VARINT: "varint", FIXED_64: "i64", DELIMITED: "len", FIXED_32: "i32"}
_SIZES = {FIXED_64: 8, FIXED_32: 4, START_GROUP: 0, END_GROUP: 0}

_CHECKED_FIELDS = 10_000  # a message with more is not guessed
_GUESSED_FIELDS = 100  # of one message
_GUESSED_MESSAGES = 30
_GUESSED_BYTES = 200  # of one field


class WireField(NamedTuple):
    """One field of a message. A group is its start, its members and its end, one after the other."""

    number: int
    wire_type: int
    start: int
    content: int  # where it goes on after the tag and the length
    end: int


def wire_fields(data: bytes, position: int, end: int) -> Iterator[WireField]:
    while (start := position) < end:
        tag, content = read_varint(data, position, end)
        number, wire_type = divmod(tag, 8)
        if not 0 < number < 1 << 29 or wire_type > FIXED_32:
            raise FormatError("no field can start with this byte", position=start)
        if wire_type == DELIMITED:
            size, content = read_varint(data, content, end)
        else:
            size = read_varint(data, content, end)[1] - content if wire_type == VARINT else _SIZES[wire_type]
        if (position := content + size) > end:
            raise FormatError(f"field {number} claims {size} bytes, but {end - content} remain", position=start)
        yield WireField(number, wire_type, start, content, position)


def read_varint(data: bytes, position: int, end: int) -> tuple[int, int]:
    """The number at `position`, and where it ends. Avro stores its numbers in the same way."""
    value = 0
    for index, byte in enumerate(data[position : min(position + 10, end)]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    raise FormatError("a number is cut short or too long", position=position)


def message_indexes(data: bytes, position: int) -> tuple[tuple[int, ...], int]:
    """The path to a message in its file, which Confluent's serializers write after the schema id, and its end.

    It is a count and that many indexes, all as zigzag varints. The count 0 stands for the first message.
    """
    start, indexes = position, []
    count, position = read_varint(data, position, len(data))
    for _ in range(min(count >> 1, MAX_DEPTH)):
        index, position = read_varint(data, position, len(data))
        indexes.append(index)
    if count >> 1 > MAX_DEPTH or any(each & 1 for each in (count, *indexes)):
        raise FormatError("the schema id is not followed by message indexes", position=start)
    return tuple(each >> 1 for each in indexes) or (0,), position


def untyped(content: bytes) -> str:
    """Bytes of no known type: text if they look like it, and otherwise Base64."""
    return _text(content) or str(json_ready(content))


def _text(content: bytes) -> str:
    with suppress(UnicodeDecodeError):
        if (text := content.decode()).isprintable():
            return text
    return ""


def guess(data: bytes, start: int) -> list[FieldSpan]:
    """The first fields by number and wire type, if the bytes can be a message. Groups are too rare to be guessed."""
    tries = iter(range(_GUESSED_MESSAGES))

    def message(start: int, end: int) -> list[FieldSpan]:
        with suppress(FormatError):
            fields = list(islice(wire_fields(data, start, end), _CHECKED_FIELDS))
            if fields and fields[-1].end == end and all(each.wire_type in _WIRE_NAMES for each in fields):
                return [span(each) for each in fields[:_GUESSED_FIELDS]]
        return []

    def span(field: WireField) -> FieldSpan:
        content = data[field.content : min(field.end, field.content + _GUESSED_BYTES)]
        value: int | str
        children = []
        if field.wire_type == VARINT:
            value = read_varint(content, 0, len(content))[0]
        elif field.wire_type == DELIMITED:
            value = (_text(content) or content.hex(" ")) + "…" * (field.content + len(content) < field.end)
            if not _text(content) and next(tries, None) is not None:
                children = message(field.content, field.end)
        else:
            value = content.hex(" ")  # an integer or a float
        name = f"{field.number} ({_WIRE_NAMES[field.wire_type]})"
        return FieldSpan(name, field.start, field.end - field.start, value, tuple(children))

    return message(start, len(data))


def guess_text(spans: Sequence[FieldSpan]) -> str:
    """A guess on one line: `{1 (len): "box", 2 (varint): 300}`."""
    values = (
        guess_text(each.children) if each.children else json.dumps(each.value, ensure_ascii=False) for each in spans
    )
    return "{" + ", ".join(f"{each.name}: {value}" for each, value in zip(spans, values, strict=True)) + "}"
