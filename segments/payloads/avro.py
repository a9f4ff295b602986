"""Avro payloads. fastavro parses the schema, and the values are read here.

fastavro's reader trusts its input: a few bytes can claim 2^62 array items, or nest until the C stack overflows. It also
rounds decimals, gives up a whole record for one odd date, and does not say where a field lies.
"""

import struct
from collections import Counter
from collections.abc import Iterable
from typing import Any

from segments.errors import FormatError
from segments.format.wire import FieldSpan
from segments.payloads.avro_logical import LOGICAL_TYPE, shown
from segments.payloads.frames import Frame
from segments.payloads.json_values import MAX_DEPTH, json_ready, parse_json, shortest_float32, too_deep
from segments.payloads.protobuf_wire import read_varint

# Nulls and empty records take no bytes, so a payload's size does not bound how many values it has.
MAX_EMPTY_VALUES = 100_000

_FLOATS = {"float": struct.Struct("<f"), "double": struct.Struct("<d")}
_NOT_FOR_READING = ("default", "logicalType", "__fastavro_parsed")  # the last would switch the parser off
_RECORDS = ("record", "error")
_LOOKS = dict.fromkeys((*_RECORDS, "map"), "object") | dict.fromkeys(("string", "bytes", "enum", "fixed"), "text")

# A branch of a union: its type, and its name if another branch looks the same in JSON.
_Branch = tuple[Any, str | None]


class AvroSchema:
    """A parsed Avro schema, which decodes payloads."""

    def __init__(self, text: str, references: Iterable[str] = ()) -> None:
        """Parse `text`. `references` are the schemas of the named types that it uses, in order of dependency."""
        from fastavro import parse_schema

        self._named: dict[str, Any] = {}
        self._unions: dict[int, list[_Branch]] = {}
        try:
            for source in (*references, text):
                self._root = self.resolved(parse_schema(_for_reading(parse_json(source)), self._named))
            if not all(isinstance(each.get("symbols", []), list) for each in self._named.values()):
                raise TypeError("the symbols of an enum must be a list")
        except FormatError as error:
            raise FormatError(f"the schema is not valid JSON: {error.cause}") from None
        except Exception as error:  # fastavro raises whatever a malformed schema happens to cause
            raise FormatError(f"the schema is not valid Avro: {type(error).__name__}: {error}") from None

    def check(self, data: bytes, frame: Frame) -> None:
        """Raise `FormatError` where Confluent's deserializer would. It takes bad UTF-8, and bytes after the value."""
        if _kind(self._root) != "bytes":
            _Reader(self, data, frame.start, keeps=False).value(self._root, 0)

    def decode(self, data: bytes, frame: Frame | None = None) -> tuple[Any, list[FieldSpan]]:
        """The value, and where each top-level field lies. A registry's client wrote one that has a `frame`."""
        start = frame.start if frame else 0
        reader, root, places = _Reader(self, data, start, keeps=True), self._root, []
        if _kind(root) in _RECORDS:
            for field in root["fields"]:
                begin, value = reader.position, reader.value(field["type"], 1)
                places.append(FieldSpan(str(field["name"]), begin, reader.position - begin, value))
            value = {place.name: place.value for place in places}
        else:
            is_whole = frame and _kind(root) == "bytes"  # such a client writes no length before them
            value = shown(root, reader.take(len(data) - start)) if is_whole else reader.value(root, 0)
            places.append(FieldSpan("value", start, reader.position - start, value))
        if left := len(data) - reader.position:
            raise FormatError(f"{left} bytes follow the end of the value", position=reader.position)
        return value, places

    def resolved(self, schema: Any) -> Any:
        """The type that a name stands for. Any other type stands for itself."""
        return self._named.get(schema, schema) if isinstance(schema, str) else schema

    def branches(self, union: list[Any]) -> list[_Branch]:
        if id(union) not in self._unions:
            types = [self.resolved(each) for each in union]
            looks = Counter(map(_look, types))
            self._unions[id(union)] = [
                (each, _name(each) if _look(each) and looks[_look(each)] > 1 else None) for each in types
            ]
        return self._unions[id(union)]


def _for_reading(node: Any) -> Any:
    """A schema's JSON without what fastavro refuses and Java's reader does not: odd defaults and logical types."""
    if isinstance(node, list):
        return [_for_reading(each) for each in node]
    if not isinstance(node, dict):
        return node
    kept = {name: _for_reading(each) for name, each in node.items() if name not in _NOT_FOR_READING}
    return kept | {LOGICAL_TYPE: str(node.get("logicalType", ""))}


def _kind(schema: Any) -> str:
    return "union" if isinstance(schema, list) else str(schema if isinstance(schema, str) else schema["type"])


def _name(schema: Any) -> str:
    return str(schema["name"]) if isinstance(schema, dict) and "name" in schema else _kind(schema)


def _look(schema: Any) -> str | None:
    """Whether values of the type are objects or text in JSON. Those of other types cannot be mistaken."""
    is_time = _kind(schema) in ("int", "long") and isinstance(shown(schema, 0), str)
    return "text" if is_time else _LOOKS.get(_kind(schema))


class _Reader:
    """Reads a payload's values in JSON's types, and holds it to the limits. Unless it `keeps` them, they are None."""

    def __init__(self, schema: AvroSchema, data: bytes, position: int, *, keeps: bool) -> None:
        self.position = position
        self._schema, self._data, self._keeps = schema, data, keeps
        self._budget = MAX_EMPTY_VALUES + 2 * len(data)

    def value(self, schema: Any, depth: int) -> Any:
        self._budget -= 1
        if self._budget < 0:
            cause = f"it holds more than {MAX_EMPTY_VALUES:,} empty values"
            raise FormatError(cause, position=self.position, code="too-large")
        schema, name = self._schema.resolved(schema), None
        while isinstance(schema, list):
            schema, name = self._schema.branches(schema)[self._choice(len(schema))]
        value = self._of_type(schema, depth)
        if not self._keeps:
            return None
        return {name: value} if name else value

    def _of_type(self, schema: Any, depth: int) -> Any:
        kind = schema if isinstance(schema, str) else schema["type"]
        if kind in ("int", "long"):
            return shown(schema, self._long()) if self._keeps else self._long()
        if kind == "string":
            return self._text()
        if kind == "null":
            return None
        if kind == "boolean":
            return self.take(1) != b"\0"
        if kind in _FLOATS:
            (number,) = _FLOATS[kind].unpack(self.take(_FLOATS[kind].size))
            return json_ready(shortest_float32(number) if kind == "float" and self._keeps else number)
        if kind in ("bytes", "fixed"):
            return shown(schema, self.take(schema["size"] if kind == "fixed" else self._long()))
        if kind == "enum":
            return schema["symbols"][self._choice(len(schema["symbols"]))]
        if depth >= MAX_DEPTH:
            raise too_deep(self.position)
        if kind == "array":
            return [self.value(schema["items"], depth + 1) for _ in self._items()]
        if kind == "map":
            return {self._text(): self.value(schema["values"], depth + 1) for _ in self._items()}
        return {str(field["name"]): self.value(field["type"], depth + 1) for field in schema["fields"]}

    def _items(self) -> Iterable[int]:
        """Yield once before each item of an array or a map."""
        while count := self._long():
            if count < 0:
                self._long()  # the block's size in bytes
            yield from range(abs(count))

    def _choice(self, choices: int) -> int:
        start = self.position
        if not 0 <= (index := self._long()) < choices:
            raise FormatError(f"choice {index} of a union or enum that has {choices}", position=start)
        return index

    def _text(self) -> str:
        start = self.position
        try:
            return self.take(self._long()).decode(errors="strict" if self._keeps else "replace")
        except UnicodeDecodeError as error:
            raise FormatError(f"UnicodeDecodeError: {error}", position=start) from None

    def take(self, size: int) -> bytes:
        left = len(self._data) - self.position
        if not isinstance(size, int) or not 0 <= size <= left:
            raise FormatError(f"a field claims {size} bytes, but {left} remain", position=self.position)
        self.position += size
        return self._data[self.position - size : self.position]

    def _long(self) -> int:
        value, self.position = read_varint(self._data, self.position, len(self._data))
        return (value >> 1) ^ -(value & 1)
