"""Whether a record is poison: Kafka stores and serves it, and the reader that it is meant for throws on it.

That is less strict than `meaning`. Java's readers ignore what follows an Avro value, and Kafka Streams relies on it.
"""

import json
from typing import Literal, NamedTuple

from segments.errors import FormatError
from segments.format.records import Record
from segments.payloads import internal
from segments.payloads.frames import ID_HEADERS, Frame, Part
from segments.payloads.meaning import MAX_DECODED_BYTES
from segments.payloads.registry import READ_FORMATS, SCHEMAS_TOPIC, RegisteredSchema, Registry, Subject
from segments.payloads.schemas import Family

_LIMITS = ("too-large", "nesting-limit")
_NUMBER_SIZE = 8


class Fit(NamedTuple):
    """How a record stands to its schemas. `cause` never quotes the payload."""

    state: Literal["poison", "unknown", "fits", "no-schema"]
    cause: str = ""


_WORST_FIRST = ("poison", "unknown", "fits", "no-schema")


def fit_of(topic: str, record: Record, registry: Registry) -> Fit:
    if family := internal.FAMILIES.get(topic):
        return _of_internal(family, record)
    parts = (
        _of_part(topic, "key", record.key, record, registry),
        _of_part(topic, "value", record.value, record, registry),
    )
    return min(parts, key=lambda each: _WORST_FIRST.index(each.state))


def _of_internal(family: Family, record: Record) -> Fit:
    part = "value" if family in internal.FRAMED else "key"
    try:
        if family in internal.FRAMED:
            internal.decode_framed(family, record.value or b"")
        else:
            key, part = internal.decode_key(family, record.key or b""), "value"
            if record.value is not None:
                internal.decode_value(family, key.type_id, record.value)
    except FormatError as error:
        state: Literal["unknown", "poison"] = "unknown" if isinstance(error, internal.UnknownMessage) else "poison"
        return Fit(state, f"its {part} cannot be decoded: {error.cause}")
    return Fit("fits")


def _of_part(topic: str, part: Part, data: bytes | None, record: Record, registry: Registry) -> Fit:
    if data is None:
        return Fit("no-schema")
    # Only the default context binds a topic. Another may be a copy of the registry of another cluster.
    subject, frame = Subject("", f"{topic}-{part}"), registry.frame(part, data, record.headers)
    is_expected = subject in registry.subjects
    if not is_expected and (frame is None or (frame.start and len(data) == _NUMBER_SIZE)):
        return Fit("no-schema")  # a number may start like a frame
    if frame is None:
        return Fit("poison", f"its {part} does not start with a schema id, though the registry has {subject}")
    if frame.schema_id is None:
        return Fit("poison" if is_expected else "unknown", f"its header {ID_HEADERS[part].decode()} holds no schema id")
    schemas, are_foreign = registry.find(frame.schema_id, topic, part)
    names = f"its {part} names schema {frame.schema_id}"
    if not schemas:
        is_sure = is_expected and isinstance(frame.schema_id, int)  # a GUID is only computed here, and not stored
        return Fit("poison" if is_sure else "unknown", f"{names}, which is in no {SCHEMAS_TOPIC} at hand")
    if are_foreign:
        return Fit("unknown", f"{names}, which only another context has, in {schemas[0].subject}")
    fit = _against(schemas[0], part, data, frame, registry)
    if fit.state == "poison":
        for other in schemas[1:]:
            if _against(other, part, data, frame, registry).state != "poison":
                doubt = f"it may fit {other.subject}, but does not fit {schemas[0].subject}"
                return Fit("unknown", f"{names}, which is ambiguous: {doubt}")
    return fit


def _against(schema: RegisteredSchema, part: Part, data: bytes, frame: Frame, registry: Registry) -> Fit:
    if schema.format not in READ_FORMATS or len(data) > MAX_DECODED_BYTES:
        return Fit("unknown", f"its {part} has {schema}, and only Avro, Protobuf and JSON of up to 4 MiB are read")
    try:
        parsed = None if schema.format == "JSON" else registry.parsed(schema)
    except FormatError as error:
        return Fit("unknown", f"{schema} cannot be used: {error.cause}")
    try:
        if parsed:
            parsed.check(data, frame)
        else:
            json.loads(data[frame.start :])
    except FormatError as error:
        return Fit("unknown" if error.code in _LIMITS else "poison", f"its {part} does not fit {schema}: {error.cause}")
    except RecursionError:
        return Fit("unknown", f"its {part} is nested too deeply")
    except ValueError:
        return Fit("poison", f"its {part} is not the JSON that {schema} asks for")
    return Fit("fits")
