"""The text of DumpLogSegments' five built-in decoders, and of KRaft's control records.

Kafka prints its own exceptions' messages in place of a record that it cannot read, so those are part of the format.
"""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from segments.dump.decoders.json_text import java_double, to_json
from segments.dump.decoders.remote_log import Refused, remote_text
from segments.errors import FormatError, SegscopeError
from segments.format.kernel import kernel
from segments.format.records import Record
from segments.format.wire import FRAME_VERSION, MessageLayout, MessageReader, WireError
from segments.payloads import internal, schemas
from segments.payloads.internal import Message
from segments.payloads.schemas import Family, Fields

Texts = tuple[bytes | None, bytes | None]

_CONTROL_LABELS = {2: "LeaderChange:", 3: "SnapshotHeader", 4: "SnapshotFooter", 5: "KRaftVersion", 6: "KRaftVoters"}
_WIRE_FAULTS = {
    "short": "null",
    "varint": "Varint is too long, the most significant bit in the 5th byte is set, converted value: {size:x}",
    "null": "non-nullable field {name} was serialized as null",
    "string-size": "string field {name} had invalid length {size}",
    "overrun": "Error reading byte array of {size} byte(s): only {left} byte(s) available",
    "array-overrun": "Tried to allocate a collection of size {size}, but there are only {left} bytes remaining.",
    "array-size": "Tried to read a collection of size {size}, which exceeds the maximum allowed size of 1000000.",
    "negative": "Invalid negative number of tagged fields {size}",
    "tags-overrun": "Tried to read {size} tagged fields, but there are only {left} bytes remaining.",
    "tags-size": "Tried to read {size} tagged fields, which exceeds the maximum allowed count of 10000.",
    "tag": "Tag {size} is not valid for version {version}",
    "tag-size": "{size}",
}
_NULL_VALUE = (
    'Cannot invoke "java.nio.ByteBuffer.remaining()" because the return value of '
    '"org.apache.kafka.common.record.internal.Record.value()" is null'
)


def control_text(type_id: int, value: bytes | None) -> bytes:
    """What follows the record line of a control record of type 2 to 6."""
    name = internal.CONTROL_MESSAGES[type_id]
    # Kafka reads every one as version 0, and then prints it as the version that it claims.
    fields = MessageReader(value or b"").struct(schemas.layout(name, 0))
    printed = _as_version(fields, schemas.layout(name, _nearest_version(name, fields["version"])))
    return f" {_CONTROL_LABELS[type_id]} ".encode() + to_json(printed)


def _as_version(fields: Fields, shape: MessageLayout) -> Fields:
    widened = {slot.name: fields.get(slot.name, slot.default) for slot in shape.slots}
    for slot in shape.slots:
        if slot.array and slot.layout:
            widened[slot.name] = [_as_version(item, slot.layout) for item in widened[slot.name]]
    return widened


def _nearest_version(name: str, version: int) -> int:
    known = schemas.versions(name)
    return min(max(version, known[0]), known[-1])


def _read_any_version(reader: MessageReader, name: str, type_id: int, version: int) -> Message:
    """A message read without a check of its version, as Kafka reads some: only nested structs refuse a newer one."""
    message = internal.read_body(reader, name, type_id, _nearest_version(name, version))
    nested = (slot for slot in schemas.layout(name, message.version).slots if slot.layout)
    if version > message.version and any(message.fields[slot.name] for slot in nested):
        raise internal.UnknownMessage(f"version {version} of {name}")
    return message


def _coordinator(family: Family, record: Record) -> Texts:
    if record.key is None:
        raise SegscopeError(
            "missing-key", f"the record at offset {record.offset} has no key, which the chosen decoder needs"
        )
    try:
        keys = MessageReader(record.key)
        type_id = _prefix(keys, "key")
        name = schemas.type_names(family).get(type_id)
        if name is None:
            return f"Unknown record type {type_id} at offset {record.offset}, skipping.".encode(), None
        key = to_json({"type": str(type_id), "data": _body(keys, f"{name}Key", type_id, "key")})
        if record.value is None:
            return key, b"<DELETE>"
        values = MessageReader(record.value)
        version = _prefix(values, "value")
        if version not in schemas.versions(f"{name}Value"):
            raise Refused(f"Found an unknown record version {version} for {type_id} type")
        fields = _body(values, f"{name}Value", version, "value")
    except Refused as refusal:
        return f"Error at offset {record.offset}, skipping. {refusal}".encode(), None
    if name == "GroupMetadata" and fields["protocolType"] == "consumer":
        for member in fields["members"]:
            member.update({field: _member_blob(field, member[field]) for field in internal.MEMBER_BLOBS})
    elif name == "TransactionLog":
        status = fields["transactionStatus"]
        fields["transactionStatus"] = internal.TRANSACTION_STATES.get(status, str(status))
    return key, to_json({"version": str(version), "data": fields})


def _prefix(reader: MessageReader, part: str) -> int:
    try:
        return reader.header("version")
    except WireError:
        raise Refused(f"Could not read version from {part}'s buffer.") from None


def _body(reader: MessageReader, name: str, version: int, part: str) -> Fields:
    """A message's text. Kafka passes a key's type as its version, which changes only the wording of a fault."""
    try:
        return internal.read_body(reader, name, -1, _nearest_version(name, version)).written_fields()
    except WireError as error:
        fault = _WIRE_FAULTS[error.kind].format(name=error.name, size=error.size, left=error.left, version=version)
        raise Refused(f"Could not read record with version {version} from {part}'s buffer due to: {fault}.") from None


def _member_blob(field: str, blob: bytes) -> Any:
    reader = MessageReader(blob)
    try:
        return _read_any_version(reader, internal.MEMBER_BLOBS[field], -1, reader.header("version")).fields
    except FormatError:
        return blob


def _framed(family: Family, value: bytes) -> tuple[Message, int]:
    """The message, and the version that it claims."""
    if message := kernel.read_framed(value, internal.framed_table(family)):
        return message, message.version
    reader = MessageReader(value)
    frame = _frame_field(reader, "frame version")
    if frame == 0:
        raise Refused(
            "Could not deserialize metadata record with frame version 0. Note that upgrades from the preview "
            "release of KRaft in 2.8 to newer versions are not supported."
        )
    if frame != FRAME_VERSION:
        raise Refused(
            f"Could not deserialize metadata record due to unknown frame version {frame}"
            "(only frame version 1 is supported)"
        )
    type_id, version = _frame_field(reader, "type"), _frame_field(reader, "version")
    name = schemas.type_names(family).get(type_id)
    if name is None:
        raise Refused(f"org.apache.kafka.common.errors.UnsupportedVersionException: Unknown metadata id {type_id}")
    try:
        message = _read_any_version(reader, name, type_id, version)
    except FormatError:
        raise Refused(f"Failed to deserialize record with type {type_id}") from None
    if reader.left:
        raise Refused(f"Found {reader.left} byte(s) of garbage after {type_id}")
    return message, version


def _frame_field(reader: MessageReader, name: str) -> int:
    try:
        value = reader.header(name, varint=True)
    except WireError:
        raise Refused(f"Error while reading {name}") from None
    if value > 0x7FFF:
        raise Refused(f"Value for {name} was too large.")
    return (value & 0x7FFF) - (value & 0x8000)


def _cluster_metadata(record: Record) -> Texts:
    try:
        message, version = _framed("metadata", record.value or b"")
    except Refused as refusal:
        return None, f"Error at {record.offset}, skipping. {refusal}".encode()
    fields = message.written_fields()
    if message.name == "ClientQuotaRecord":  # it has the only double in any of the schemas
        fields["value"] = java_double(fields["value"])
    return None, to_json({"type": _constant_name(message.name), "version": version, "data": fields})


@cache
def _constant_name(name: str) -> str:
    return re.sub("(?<=.)(?=[A-Z])", "_", name).upper()


def _remote_metadata(record: Record) -> Texts:
    try:
        if record.value is None:
            raise Refused(_NULL_VALUE)
        return None, remote_text(_framed("remote", record.value)[0]).encode()
    except Refused as refusal:
        return None, f"Error at offset {record.offset}, skipping. {refusal}".encode()


# By flag, strongest first. Each gives the key's text and the payload's; None is not printed.
BUILT_IN: dict[str, Callable[[Record], Texts]] = {
    "offsets-decoder": partial(_coordinator, "group"),
    "transaction-log-decoder": partial(_coordinator, "transaction"),
    "cluster-metadata-decoder": _cluster_metadata,
    "remote-log-metadata-decoder": _remote_metadata,
    "share-group-state-decoder": partial(_coordinator, "share"),
}
