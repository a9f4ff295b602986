"""Protobuf messages, as Google's library parses them, in the JSON types that Avro's values have too.

The library's own JSON turns 64-bit numbers into text, drops unknown fields, and gives up a message for one odd time.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from segments.errors import FormatError
from segments.format.wire import FieldSpan
from segments.payloads.avro_logical import LOGICAL_TYPE, shown
from segments.payloads.json_values import MAX_DEPTH, json_ready, shortest_float32, too_deep
from segments.payloads.protobuf_wire import DELIMITED, END_GROUP, START_GROUP, WireField, untyped, wire_fields

# An empty message takes two bytes, and memory for every field that its type declares.
MAX_FIELDS = 2_000_000
_MAX_OPENED_BYTES = 32 << 10  # a larger payload has spans for its first top-level fields only
_UNOPENED_SPANS = 100

_OWN_FORM_PACKAGES = ("google.protobuf", "confluent.type")
_TIMES = ("google.protobuf.Timestamp", "google.protobuf.Duration")
_DECIMAL = "confluent.type.Decimal"
_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes", "List", "")
# These stand for their only field.
_WRAPPERS = {"google.protobuf.Struct", "google.protobuf.FieldMask", *(f"google.protobuf.{x}Value" for x in _WRAPPED)}


class ProtobufReader:
    """Reads one payload, and holds it to the limits. `widest` is the most fields that a type of its schema has."""

    def __init__(self, widest: int) -> None:
        self.has_unknown_fields = False
        self._widest, self._budget = widest, MAX_FIELDS

    def parse(self, kind: Any, data: bytes, start: int = 0, depth: int = 0) -> Any:
        """The message of the type `kind`. Raises `FormatError` where Confluent's deserializer would."""
        from google.protobuf.message import DecodeError

        is_surveyed = depth or len(data) * self._widest > MAX_FIELDS
        if is_surveyed:
            self._survey(kind, data, wire_fields(data, start, len(data)), depth)
        try:
            message = _parsed(kind, data[start:])
        except DecodeError:  # which tells neither the place nor the cause
            if not is_surveyed:
                self._survey(kind, data, wire_fields(data, start, len(data)), depth)
            raise FormatError("a string is not UTF-8, or a packed list or a group is malformed") from None
        if not message.IsInitialized():
            raise FormatError("a required field is missing")
        return message

    def _survey(self, kind: Any, data: bytes, fields: Iterator[WireField], depth: int) -> None:
        self._budget -= len(kind.fields) if kind else 0
        if self._budget < 0:
            raise FormatError(f"its messages have more than {MAX_FIELDS:,} fields, set or not", code="too-large")
        for each in fields:
            if each.wire_type == END_GROUP:
                return
            inner = (field := _field(kind, each.number)) and field.message_type
            if each.wire_type == START_GROUP or (inner and each.wire_type == DELIMITED):
                if depth + 1 >= MAX_DEPTH:
                    raise too_deep(each.start)
                self._survey(inner, data, _members(each, data, fields), depth + 1)

    def value(self, message: Any, depth: int = 0) -> Any:
        from google.protobuf.unknown_fields import UnknownFieldSet

        if depth >= MAX_DEPTH:
            raise too_deep()
        kind = message.DESCRIPTOR
        # A field without presence is not written while it has its default, so the default is its value.
        present = {each: getattr(message, each.name) for each in kind.fields if not each.has_presence}
        present.update(message.ListFields())
        ordered = sorted(present, key=lambda each: each.number)
        fields = {_name(each): self._of_field(each, present[each], depth + 1) for each in ordered}
        if len(unknown := UnknownFieldSet(message)):
            self.has_unknown_fields = True
            return fields | _unknown(unknown)
        # What its type cannot express stays as it is stored. A schema may also have its own type under such a name.
        with suppress(FormatError, ValueError, OverflowError, KeyError, AttributeError, TypeError):
            return self._well_known(message, fields, depth)
        return fields

    def _well_known(self, message: Any, fields: dict[str, Any], depth: int) -> Any:
        kind = message.DESCRIPTOR
        if kind.full_name in _WRAPPERS:
            (only,) = fields.values()
            return only
        if kind.full_name in _TIMES:
            return message.ToJsonString()
        if kind.full_name == _DECIMAL:
            text = shown({LOGICAL_TYPE: "decimal", "scale": message.scale}, bytes(message.value))
            return fields if text == fields["value"] else text
        if kind.full_name == "google.protobuf.Any":
            packed = kind.file.pool.FindMessageTypeByName(message.TypeName())
            inner = self.value(self.parse(packed, message.value, depth=depth + 1), depth + 1)
            return {"@type": message.type_url} | (inner if isinstance(inner, dict) else {"value": inner})
        return fields

    def _of_field(self, field: Any, stored: Any, depth: int) -> Any:
        if _is_map(field):
            of_values = field.message_type.fields_by_number[2]
            return {_key(key): self._single(of_values, stored[key], depth) for key in sorted(stored, key=_key)}
        if field.is_repeated:
            return [self._single(field, each, depth) for each in stored]
        return self._single(field, stored, depth)

    def _single(self, field: Any, stored: Any, depth: int) -> Any:
        if field.message_type:
            return self.value(stored, depth)
        if field.enum_type and (named := field.enum_type.values_by_number.get(stored)):
            return None if field.enum_type.full_name == "google.protobuf.NullValue" else named.name
        return json_ready(shortest_float32(stored) if field.type == field.TYPE_FLOAT else stored)

    def spans(self, kind: Any, data: bytes, start: int) -> list[FieldSpan]:
        """Where each field lies, in a payload that is known to parse."""
        limit = None if len(data) <= _MAX_OPENED_BYTES else _UNOPENED_SPANS
        return list(islice(self._spans(kind, data, wire_fields(data, start, len(data))), limit))

    def _spans(self, kind: Any, data: bytes, fields: Iterator[WireField]) -> Iterator[FieldSpan]:
        seen = Counter[int]()
        for each in fields:
            field, end, children = _field(kind, each.number), each.end, list[FieldSpan]()
            value: Any
            inner = field and field.message_type
            name = _name(field) if field else f"#{each.number}"
            if each.wire_type == END_GROUP:
                yield FieldSpan("end of group", each.start, end - each.start, each.number)
                return
            is_opened = inner and len(data) <= _MAX_OPENED_BYTES and inner.file.package not in _OWN_FORM_PACKAGES
            if each.wire_type == START_GROUP or (is_opened and each.wire_type == DELIMITED):
                value, children = {}, list(self._spans(inner, data, _members(each, data, fields)))
                end = children[-1].start + children[-1].length if children else end
            else:
                name, value = self._alone(kind, field, data[each.start : end])
            if field and field.is_repeated and not isinstance(value, list):
                name += f"[{seen[each.number]}]"
            seen[each.number] += len(value) if isinstance(value, list) else 1
            yield FieldSpan(name, each.start, end - each.start, value, tuple(children))

    def _alone(self, kind: Any, field: Any, data: bytes) -> tuple[str, Any]:
        """The name and the value of a message's one field, which `data` holds."""
        from google.protobuf.empty_pb2 import Empty
        from google.protobuf.unknown_fields import UnknownFieldSet

        message = _parsed(kind or Empty.DESCRIPTOR, data)
        if unknown := _unknown(UnknownFieldSet(message)):
            return unknown.popitem()
        stored = message.Extensions[field] if field.is_extension else getattr(message, field.name)
        value = self._of_field(field, stored, 0)
        return _name(field), value[0] if field.is_repeated and isinstance(value, list) and len(value) == 1 else value


def _parsed(kind: Any, data: bytes) -> Any:
    from google.protobuf.message_factory import GetMessageClass

    return GetMessageClass(kind).FromString(data)


def _members(field: WireField, data: bytes, following: Iterator[WireField]) -> Iterator[WireField]:
    return following if field.wire_type == START_GROUP else wire_fields(data, field.content, field.end)


def _field(kind: Any, number: int) -> Any:
    if kind and kind.extension_ranges:
        with suppress(KeyError):
            return kind.file.pool.FindExtensionByNumber(kind, number)
    return kind and kind.fields_by_number.get(number)


def _name(field: Any) -> str:
    return f"[{field.full_name}]" if field.is_extension else str(field.name)


def _is_map(field: Any) -> bool:
    return bool(field.is_repeated and field.message_type and field.message_type.GetOptions().map_entry)


def _key(key: Any) -> str:
    return str(key).lower() if isinstance(key, bool) else str(json_ready(key))


def _unknown(fields: Any) -> dict[str, Any]:
    """The fields that the schema lacks, or has with another wire type, under their numbers."""
    found = defaultdict(list)
    for each in fields:
        value = _unknown(each.data) if each.wire_type == START_GROUP else each.data
        found[f"#{each.field_number}"].append(untyped(value) if isinstance(value, bytes) else value)
    return {name: values if values[1:] else values[0] for name, values in found.items()}
