"""One reader for all of Kafka's internal messages, driven by a `MessageLayout`. The kernel reads sound ones faster.

Numbers are big-endian. A string has an int16 length, and bytes and arrays an int32, with -1 for null. In a
"flexible" version every length is an unsigned varint of length + 1, and each struct ends with a count of tagged
fields, each a varint tag, a varint size and the value. A tagged field that is absent has its default.

Arrays become tuples, structs dicts, and UUIDs the 22 characters that Kafka prints.
"""

import struct
from binascii import b2a_base64
from typing import Any, NamedTuple

from segments.errors import FormatError
from segments.format.dump_text import java_text

Fields = dict[str, Any]

NUMBERS = {
    "bool": struct.Struct(">?"),
    "int8": struct.Struct(">b"),
    "int16": struct.Struct(">h"),
    "uint16": struct.Struct(">H"),
    "int32": struct.Struct(">i"),
    "uint32": struct.Struct(">I"),
    "int64": struct.Struct(">q"),
    "float64": struct.Struct(">d"),
    "uuid": struct.Struct("16s"),
}
TYPES = (*NUMBERS, "string", "bytes", "struct")
FRAME_VERSION = 1
_URL_SAFE = bytes.maketrans(b"+/", b"-_")

# Kafka's own limits.
MAX_STRING = 0x7FFF
MAX_ARRAY = 1_000_000
MAX_TAGS = 10_000

_CAUSES = {
    "short": "the record ends in the middle of a field",
    "varint": "a varint runs past five bytes",
    "null": "{name} is null, which it may not be",
    "string-size": "{name} claims {size} bytes, more than a string can hold",
    "overrun": "a field claims {size} bytes, but {left} remain",
    "array-overrun": "{name} claims {size} elements, but {left} bytes remain",
    "array-size": "{name} claims {size} elements, more than Kafka allows",
    "negative": "a count of {size} tagged fields is impossible",
    "tags-overrun": "{size} tagged fields are claimed, but {left} bytes remain",
    "tags-size": "{size} tagged fields are more than Kafka allows",
    "tag": "tag {size} does not belong to this version",
    "tag-size": "a tagged field claims {size} bytes",
}


class FieldSpec(NamedTuple):
    """One field in one version. `type` is the element's type where `array` is set. `messages.c` knows this order."""

    name: str
    type: str
    array: bool
    nullable: bool
    tag: int | None
    default: Any
    layout: "MessageLayout | None"
    code: int  # the type's place in `TYPES`


class MessageLayout(NamedTuple):
    """The fields of a message or struct in one version. `messages.c` knows this order."""

    slots: tuple[FieldSpec, ...]
    flexible: bool
    by_tag: dict[int, FieldSpec | None]  # None: the tag belongs to other versions only
    untagged: tuple[FieldSpec, ...]
    defaults: Fields  # of all the slots, in their order


# By `framed_key`: a message without its fields, and their layout.
FramedTable = dict[int, tuple[Any, MessageLayout]]


def framed_key(type_id: int, version: int) -> int:
    return version << 16 | type_id


class WireError(FormatError):
    """A malformed message. `kind` and the figures let the dump word the fault as Kafka does."""

    def __init__(self, kind: str, position: int, *, name: str = "", size: int = 0, left: int = 0) -> None:
        super().__init__(_CAUSES[kind].format(name=name, size=size, left=left), position=position)
        self.kind = kind
        self.name = name
        self.size = size
        self.left = left


class FieldSpan(NamedTuple):
    """Where a field lies in the key or value, length prefix and tag included."""

    name: str
    start: int
    length: int
    value: Any
    children: tuple["FieldSpan", ...] = ()


class MessageReader:
    """Reads forward through `data`. Given a list as `spans`, it adds one entry there for each field that it reads."""

    __slots__ = ("data", "position", "spans")

    def __init__(self, data: bytes, spans: list[FieldSpan] | None = None, position: int = 0) -> None:
        self.data = data
        self.position = position
        self.spans = spans

    @property
    def left(self) -> int:
        return len(self.data) - self.position

    def header(self, name: str, *, varint: bool = False) -> int:
        """Read a type or version in front of a message."""
        start = self.position
        value: int = self._varint() if varint else self._number("int16")
        if self.spans is not None:
            self.spans.append(FieldSpan(name, start, self.position - start, value))
        return value

    def struct(self, layout: MessageLayout) -> Fields:
        read = self._value if self.spans is None else self._traced
        flexible = layout.flexible
        fields = layout.defaults | {slot.name: read(slot, flexible) for slot in layout.untagged}
        if flexible:
            self._tagged(layout, fields)
        return fields

    def _tagged(self, layout: MessageLayout, fields: Fields) -> None:
        start = self.position
        count = self._varint()
        if count < 0:
            raise WireError("negative", start, size=count)
        if count > min(self.left, MAX_TAGS):
            raise WireError("tags-overrun" if count > self.left else "tags-size", start, size=count, left=self.left)
        if self.spans is not None:
            self.spans.append(FieldSpan("tagged fields", start, self.position - start, count))
        for _ in range(count):
            start = self.position
            tag, size = self._varint(), self._varint()
            if slot := layout.by_tag.get(tag):
                fields[slot.name] = self._value(slot, True) if self.spans is None else self._traced(slot, True, start)
            elif tag in layout.by_tag:
                raise WireError("tag", start, size=tag)
            elif size < 0:
                raise WireError("tag-size", start, size=size)
            else:
                unknown = self._bytes(size)
                if self.spans is not None:
                    self.spans.append(FieldSpan(f"unknown tag {tag}", start, self.position - start, unknown))

    def _traced(self, slot: FieldSpec, flexible: bool, start: int | None = None, name: str | None = None) -> Any:
        """Read a value, and record its span."""
        start = self.position if start is None else start
        outer, inner = self.spans, list[FieldSpan]()
        assert outer is not None
        self.spans = inner
        try:
            value = self._value(slot, flexible)
        finally:
            self.spans = outer
        outer.append(FieldSpan(name or slot.name, start, self.position - start, value, tuple(inner)))
        return value

    def _value(self, slot: FieldSpec, flexible: bool) -> Any:
        if slot.array:
            return self._array(slot, flexible)
        if slot.type in NUMBERS:
            return self._number(slot.type)
        if slot.layout:
            if slot.nullable and (self._number("int8") < 0 if slot.tag is None else self._varint() <= 0):
                return None
            return self.struct(slot.layout)
        start = self.position
        size = self._size(slot, flexible, "int16" if slot.type == "string" else "int32")
        if size is None:
            return None
        if slot.type == "bytes":
            return self._bytes(size)
        if size > MAX_STRING:
            raise WireError("string-size", start, name=slot.name, size=size)
        return java_text(self._bytes(size)).decode()

    def _array(self, slot: FieldSpec, flexible: bool) -> tuple[Any, ...] | None:
        start = self.position
        size = self._size(slot, flexible, "int32")
        if size is None:
            return None
        if size > min(self.left, MAX_ARRAY):
            kind = "array-overrun" if size > self.left else "array-size"
            raise WireError(kind, start, name=slot.name, size=size, left=self.left)
        if self.spans is None and slot.type in NUMBERS:
            return tuple([self._number(slot.type) for _ in range(size)])
        element = slot._replace(name=f"{slot.name} element", array=False, nullable=False, tag=None)
        if self.spans is None:
            return tuple([self._value(element, flexible) for _ in range(size)])
        return tuple([self._traced(element, flexible, name=f"[{index}]") for index in range(size)])

    def _size(self, slot: FieldSpec, flexible: bool, width: str) -> int | None:
        """Read a length prefix. None stands for null."""
        start = self.position
        size: int = self._varint() - 1 if flexible else self._number(width)
        if size >= 0:
            return size
        if not slot.nullable:
            raise WireError("null", start, name=slot.name)
        return None

    def _number(self, type_name: str) -> Any:
        shape = NUMBERS[type_name]
        try:
            (value,) = shape.unpack_from(self.data, self.position)
        except struct.error:
            raise WireError("short", self.position) from None
        self.position += shape.size
        return b2a_base64(value)[:22].translate(_URL_SAFE).decode() if type_name == "uuid" else value

    def _bytes(self, size: int) -> bytes:
        if size > self.left:
            raise WireError("overrun", self.position, size=size, left=self.left)
        self.position += size
        return self.data[self.position - size : self.position]

    def _varint(self) -> int:
        """An unsigned varint, which Java holds in a signed 32-bit integer."""
        start, value = self.position, 0
        for index, byte in enumerate(self.data[start : start + 5]):
            value |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                self.position += index + 1
                return (value & 0x7FFFFFFF) - (value & 0x80000000)
        if self.left < 5:
            raise WireError("short", start)
        raise WireError("varint", start, size=value & 0xFFFFFFFF)
