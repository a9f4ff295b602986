"""What a record's key and value mean. What cannot be decoded comes back as bytes with the reason, never an error."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any, Literal, NamedTuple

from segments.errors import FormatError
from segments.format.fields import Field
from segments.format.record_layout import Header
from segments.format.wire import FieldSpan, MessageReader
from segments.payloads import internal
from segments.payloads.avro import AvroSchema
from segments.payloads.encodings import UTF_8, to_utf8
from segments.payloads.frames import ID_HEADERS, Frame, Part
from segments.payloads.given import GivenSchema
from segments.payloads.internal import Message, Spans
from segments.payloads.json_values import indented, json_ready, parse_json
from segments.payloads.pieces import first_invalid_byte
from segments.payloads.protobuf_wire import guess, guess_text, message_indexes
from segments.payloads.registry import READ_FORMATS, SCHEMAS_TOPIC, RegisteredSchema, Registry
from segments.payloads.schemas import Fields
from segments.payloads.secrets import MASK

Kind = Literal["null", "text", "json", "avro", "protobuf", "internal", "hex"]

# Parsed JSON takes many times the memory of its text.
MAX_DECODED_BYTES = 4 * 1024 * 1024
MAX_FIELDS = 100  # at one level of a field tree
_GUESS_CHARS = 400

_JSON_START = re.compile(rb"\s*[{\[]")
_NOT_IN_TEXT = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1a\x1c-\x1f]")
_NAMED_NUMBERS = {
    "transactionStatus": internal.TRANSACTION_STATES,
    "remoteLogSegmentState": internal.REMOTE_SEGMENT_STATES,
    "remotePartitionDeleteState": internal.REMOTE_PARTITION_STATES,
}


class Meaning(NamedTuple):
    """A key or a value, decoded as far as possible."""

    kind: Kind
    label: str  # "JSON", "OffsetCommitValue, version 3", "Avro, schema 5 (orders-value)"
    data: bytes | None
    decoded: Any = None  # fit for JSON; set where `kind` is json, avro, protobuf or internal
    note: str | None = None  # why it was not decoded further, or why its schema is in doubt
    spans: tuple[FieldSpan, ...] = ()  # counted from the start of `data`
    utf8: bytes = b""  # the stored text; set where `kind` is text or json
    guess: str = ""  # what bytes may hold. It quotes the payload, so it is no part of `note`, which may be stored

    @property
    def note_with_guess(self) -> str | None:
        return f"{self.note} A guess, as Protobuf: {self.guess}" if self.guess else self.note

    @property
    def is_structured(self) -> bool:
        return self.kind in ("json", "avro", "protobuf", "internal")

    def text(self, *, indent: int | None = None, limit: int | None = None) -> str:
        """The form to show. One that is longer than `limit` characters is cut, and ends in an ellipsis."""
        if self.kind == "json" and indent:
            whole = "".join(islice(indented(self.utf8.decode(), indent), limit and limit + 1))
        elif self.kind in ("text", "json"):
            enough = None if limit is None else 4 * (limit + 1)  # a character has up to 4 bytes
            whole = self.utf8[:enough].decode(errors="ignore")
        elif self.is_structured:
            whole = json.dumps(self.decoded, ensure_ascii=False, indent=indent)
        elif self.data is None:
            whole = "null"
        else:
            whole = self.data[:limit].hex(" ")
        return whole if limit is None or len(whole) <= limit else whole[:limit] + "…"

    def fields(self, origin: int) -> tuple[Field, ...]:
        """The spans as a field tree, for a key or value that starts at `origin`."""
        return _fields(self.spans, origin)


def _fields(spans: tuple[FieldSpan, ...], origin: int) -> tuple[Field, ...]:
    return tuple(_field(span, origin) for span in spans[:MAX_FIELDS])


def _field(span: FieldSpan, origin: int) -> Field:
    value, note, kind = span.value, "", ""
    is_plain_array = isinstance(value, tuple) and not (value and isinstance(value[0], dict))
    if is_plain_array:
        value = json.dumps(value[:MAX_FIELDS], ensure_ascii=False)
    elif span.children:
        value = None
    elif value is None:
        note = "null"
    elif isinstance(value, bytes):
        kind = "payload"
    elif type(value) is int:
        kind = "time" if "timestamp" in span.name.lower() and value > 0 else ""
    elif not isinstance(value, str):
        value = json.dumps(value, ensure_ascii=False)
    if len(span.children) > MAX_FIELDS:
        note = f"the first {MAX_FIELDS} of {len(span.children):,}"
    start = origin + span.start
    return Field(span.name, start, start + span.length, value, note, kind, _fields(span.children, origin))


def interpret(
    topic: str | None,
    key: bytes | None,
    value: bytes | None,
    headers: Sequence[Header] = (),
    *,
    control: bool = False,
    registry: Registry | None = None,
    spans: bool = False,
    encoding: str = UTF_8,
) -> tuple[Meaning, Meaning]:
    """The key's meaning and the value's. With `spans`, internal records and Protobuf say where each field lies."""
    family = internal.FAMILIES.get(topic or "")
    if control:
        return _control(key, value, spans)
    if family is None:
        if registry is None:
            return _ordinary(key, encoding), _ordinary(value, encoding)
        read = partial(_by_schema, registry, topic or "", headers, encoding, spans)
        return read("key", key), read("value", value)
    if family in internal.FRAMED:
        return _ordinary(key), _internal(value, spans, partial(internal.decode_framed, family))
    of_key = _internal(key, spans, partial(internal.decode_key, family))
    if value is not None and not of_key.is_structured:
        return of_key, _bytes(value, "Not decoded: only the key says what type the value is.")
    type_id = int.from_bytes((key or b"")[:2])
    return of_key, _internal(value, spans, partial(internal.decode_value, family, type_id))


def _bytes(data: bytes | None, note: str | None = None) -> Meaning:
    return Meaning("null", "null", None) if data is None else Meaning("hex", "bytes", data, note=note)


def _control(key: bytes | None, value: bytes | None, spans: bool) -> tuple[Meaning, Meaning]:
    def read_key(data: bytes, places: Spans) -> Message:
        reader = MessageReader(data, places)
        version = reader.header("version")
        return Message("ControlRecordKey", -1, version, {"type": reader.header("type")})

    of_key = _internal(key, spans, read_key)
    if not of_key.is_structured:
        return of_key, _bytes(value)
    return of_key, _internal(value, spans, partial(internal.decode_control, of_key.decoded["data"]["type"]))


def _internal(data: bytes | None, spans: bool, decode: Callable[[bytes, Spans], Message]) -> Meaning:
    """Decode one of Kafka's own messages with `decode`."""
    if data is None:
        return _bytes(None)
    places: list[FieldSpan] = []
    try:
        message = decode(data, places if spans else None)
    except FormatError as error:
        return _bytes(data, f"Not decoded: {error.message}.")._replace(spans=tuple(places))
    fields = message.written_fields() if message.type_id >= 0 else message.fields
    if message.name == "GroupMetadataValue" and fields["protocolType"] == "consumer":
        fields["members"] = [_with_blobs(member) for member in fields["members"]]
        places = [_with_blob_spans(span, data) for span in places]
    if message.name == "UserScramCredentialRecord":  # In Base64, a masked key would pass for a real one.
        masked = (name for name, value in fields.items() if isinstance(value, bytes) and not value.strip(MASK))
        fields = fields | {name: fields[name].decode() for name in masked}
    for name in fields.keys() & _NAMED_NUMBERS:
        fields[name] = _NAMED_NUMBERS[name].get(fields[name], fields[name])
        places = [span._replace(value=fields[name]) if span.name == name else span for span in places]
    decoded = {"type": message.name, "version": message.version, "data": json_ready(fields)}
    return Meaning("internal", f"{message.name}, version {message.version}", data, decoded, None, tuple(places))


def _with_blobs(member: Fields) -> Fields:
    """The member with its subscription and assignment decoded."""
    return member | {field: internal.member_blob(member, field) or member[field] for field in internal.MEMBER_BLOBS}


def _with_blob_spans(span: FieldSpan, data: bytes) -> FieldSpan:
    if span.name not in internal.MEMBER_BLOBS:
        return span._replace(children=tuple(_with_blob_spans(child, data) for child in span.children))
    inner: list[FieldSpan] = []
    end = span.start + span.length
    try:
        internal.read_member_blob(MessageReader(data[:end], inner, end - len(span.value)), span.name)
    except FormatError:
        return span
    return span._replace(children=tuple(inner))


def _ordinary(data: bytes | None, encoding: str = UTF_8) -> Meaning:
    """Decode a key or value that has no schema: as JSON, as text, or not at all."""
    if data is None:
        return _bytes(None)
    if (utf8 := to_utf8(data, encoding)) is None:
        return _bytes(data, f"Not text in {encoding}.")
    if (invalid := first_invalid_byte(utf8)) is not None:
        return _guessed(data, f"Not text: byte {invalid} is not UTF-8.")
    if _NOT_IN_TEXT.search(utf8):
        return _guessed(data, "Not text: it holds control characters.")
    if not _JSON_START.match(bare := utf8.removeprefix(BOM_UTF8)):  # .NET's writers put the mark in front
        return Meaning("text", "text", data, utf8=utf8)
    try:
        _check_size(data)
        return Meaning("json", "JSON", data, parse_json(bare.decode()), utf8=bare)
    except FormatError as error:
        return Meaning("text", "text", data, note=f"Not decoded as JSON: {error.message}.", utf8=utf8)


def _check_size(data: bytes) -> None:
    if len(data) > MAX_DECODED_BYTES:
        raise FormatError(f"it is larger than {MAX_DECODED_BYTES >> 20} MiB")


def _by_schema(
    registry: Registry,
    topic: str,
    headers: Sequence[Header],
    encoding: str,
    spans: bool,
    part: Part,
    data: bytes | None,
) -> Meaning:
    """Decode a user's key or value, by its schema if it has one."""
    if data is None:
        return _bytes(None)
    frame = registry.frame(part, data, headers)
    if part == "value" and (given := registry.given):
        first = _decoded(data, frame, "given schema", given, spans)
        if first.is_structured or not frame:
            return first
        return bare if (bare := _decoded(data, None, "given schema", given, spans)).is_structured else first
    if frame is None:
        return _ordinary(data, encoding)
    schemas, are_foreign = registry.find(frame.schema_id, topic, part)
    if schemas:
        return _likeliest({each: _registered(data, frame, each, registry, spans) for each in schemas}, are_foreign)
    plain = _ordinary(data, encoding)
    # JSON needs no schema, and text in UTF-16BE starts with a zero byte too.
    if (plain.kind == "json") if frame.is_in_header else (encoding != UTF_8):
        return plain
    header = f"The header {ID_HEADERS[part].decode()}"
    if frame.schema_id is None:
        return _bytes(data, f"{header} holds no schema id.")
    names = f"{header} names" if frame.is_in_header else "It starts like a schema registry's frame for"
    lack = f"these disks have no {SCHEMAS_TOPIC}" if registry.empty else f"{SCHEMAS_TOPIC} has no such id"
    return _guessed(data, f"{names} schema {frame.schema_id}, but {lack}.", frame)


def _likeliest(readings: dict[RegisteredSchema, Meaning], are_foreign: bool) -> Meaning:
    """The first reading that succeeded, with a note if another schema may be the right one."""
    first = next(iter(readings))
    schema = next((each for each in readings if readings[each].is_structured), first)
    chosen = readings[schema]
    if not chosen.is_structured:
        return chosen
    rivals = []
    for other, reading in readings.items():
        # A likelier schema that fails may be the right one of a damaged record.
        is_ruled_out = not reading.is_structured and other is not first and other.format in READ_FORMATS
        if not is_ruled_out and (not reading.is_structured or reading.decoded != chosen.decoded):
            rivals.append(str(other.subject))
    if not rivals and not are_foreign:
        return chosen
    doubt = f"{' and '.join(rivals[:3])} may be meant instead" if rivals else "that is not the context of this topic"
    return chosen._replace(note=f"Schema id {schema.id} is ambiguous. This is read by {schema.subject}, but {doubt}.")


def _registered(data: bytes, frame: Frame, schema: RegisteredSchema, registry: Registry, spans: bool) -> Meaning:
    """Decode a payload by one schema of the registry."""
    if schema.format not in READ_FORMATS:
        return _bytes(data, f"Not decoded: {schema} is {schema.format}, and only Avro, Protobuf and JSON are read.")
    if schema.format != "JSON":
        try:
            return _decoded(data, frame, str(schema), registry.parsed(schema), spans)
        except FormatError as error:
            note = f"Not decoded as {schema.format.title()}, {schema}: {error.message}."
            return _guessed(data, note, frame) if schema.format == "PROTOBUF" else _bytes(data, note)
    try:
        _check_size(data)
        text = data[frame.start :]
        return Meaning("json", f"JSON, {schema}", data, parse_json(text.decode()), utf8=text)
    except (FormatError, UnicodeDecodeError) as error:
        return _bytes(data, f"Not decoded as JSON, {schema}: {error}.")


def _decoded(data: bytes, frame: Frame | None, source: str, schema: GivenSchema, spans: bool) -> Meaning:
    """Decode a payload as Avro or Protobuf. `source` says which schema that is."""
    is_avro, note = isinstance(schema, AvroSchema), None
    label = f"{'Avro' if is_avro else 'Protobuf'}, {source}"
    try:
        _check_size(data)
        if isinstance(schema, AvroSchema):
            decoded, places = schema.decode(data, frame)
        else:
            message, decoded, places, rivals = schema.decode(data, frame, spans=spans)
            label += f", {message}"
            note = f"This is read as {message}, but it may be {' or '.join(rivals[:3])}." if rivals else None
    except FormatError as error:
        return _bytes(data, f"Not decoded as {label}: {error.message}.")
    return Meaning("avro" if is_avro else "protobuf", label, data, decoded, note, (*_of_frame(data, frame), *places))


def _of_frame(data: bytes, frame: Frame | None) -> tuple[FieldSpan, ...]:
    if not (frame and frame.start):
        return ()
    return FieldSpan("magic", 0, 1, data[0]), FieldSpan("schema id", 1, frame.start - 1, json_ready(frame.schema_id))


def _guessed(data: bytes, note: str, frame: Frame | None = None) -> Meaning:
    """Bytes without a usable schema, and their fields if they can be Protobuf. A guess never counts as decoded."""
    try:
        fields = guess(data, message_indexes(data, frame.start)[1] if frame and frame.start else 0)
    except FormatError:
        fields = []
    if not fields:
        return _bytes(data, note)
    text = guess_text(fields)
    text = text[:_GUESS_CHARS] + "…" * (len(text) > _GUESS_CHARS)
    whole = FieldSpan("a guess, as Protobuf", fields[0].start, len(data) - fields[0].start, None, tuple(fields))
    return _bytes(data, note)._replace(spans=(*_of_frame(data, frame), whole), guess=text)
