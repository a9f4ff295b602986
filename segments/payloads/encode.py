"""Writes Kafka's internal messages: the reverse of `wire` and `internal`, driven by the same layouts."""

from base64 import urlsafe_b64decode
from typing import Any

from segments.format.cursor import encode_unsigned_varint
from segments.format.wire import FRAME_VERSION, NUMBERS, FieldSpec, MessageLayout
from segments.payloads import schemas
from segments.payloads.internal import CONTROL_MESSAGES
from segments.payloads.schemas import Family, Fields

_INT16 = NUMBERS["int16"]


def encode_body(name: str, version: int, fields: Fields) -> bytes:
    """A message without its framing. A field that is not given has its default, and an unknown one is dropped."""
    return _struct(schemas.layout(name, version), fields)


def encode_framed(family: Family, name: str, version: int, fields: Fields) -> bytes:
    """The value of a metadata record."""
    type_id = next(id for id, each in schemas.type_names(family).items() if each == name)
    return b"".join(map(encode_unsigned_varint, (FRAME_VERSION, type_id, version))) + encode_body(name, version, fields)


def encode_control(name: str, fields: Fields) -> tuple[bytes, bytes]:
    """The key and the value of one of KRaft's control records, in version 0."""
    type_id = next(id for id, each in CONTROL_MESSAGES.items() if each == name)
    return _INT16.pack(0) + _INT16.pack(type_id), encode_body(name, 0, fields)


def _struct(layout: MessageLayout, fields: Fields) -> bytes:
    plain, tagged = [], {}
    for slot in layout.slots:
        value = fields.get(slot.name, slot.default)
        if slot.tag is None:
            plain.append(_value(slot, value, layout.flexible))
        elif value != slot.default:
            tagged[slot.tag] = _value(slot, value, True)
    if layout.flexible:
        plain.append(encode_unsigned_varint(len(tagged)))
        for tag, data in sorted(tagged.items()):
            plain += encode_unsigned_varint(tag), encode_unsigned_varint(len(data)), data
    return b"".join(plain)


def _value(slot: FieldSpec, value: Any, flexible: bool) -> bytes:
    if slot.array:
        element = slot._replace(array=False, nullable=False)
        return _size(value, flexible, "int32") + b"".join(_value(element, item, flexible) for item in value or ())
    if slot.type in NUMBERS:
        return NUMBERS[slot.type].pack(urlsafe_b64decode(f"{value}==") if slot.type == "uuid" else value)
    if slot.layout:
        if value is None:
            return b"\xff" if slot.tag is None else b"\0"
        return b"\1" * slot.nullable + _struct(slot.layout, value)
    data = value.encode() if isinstance(value, str) else value
    return _size(data, flexible, "int16" if slot.type == "string" else "int32") + (data or b"")


def _size(value: Any, flexible: bool, width: str) -> bytes:
    size = -1 if value is None else len(value)
    return encode_unsigned_varint(size + 1) if flexible else NUMBERS[width].pack(size)
