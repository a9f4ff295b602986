"""The records of Kafka's internal topics, and KRaft's control records.

There are two framings. A coordinator's key starts with an int16 type, and its value with an int16 version. A
metadata record has no key; its value starts with three unsigned varints: frame version (1), type and version.

Every function raises `FormatError` for bytes that it cannot read, and `UnknownMessage` for a type or version that
the table lacks. Given a list as `spans`, it adds each field's place there.
"""

from functools import cache
from typing import NamedTuple

from segments.errors import FormatError
from segments.format.kernel import kernel
from segments.format.names import METADATA_TOPIC
from segments.format.wire import FRAME_VERSION, FieldSpan, FramedTable, MessageReader, framed_key
from segments.payloads import schemas
from segments.payloads.schemas import Family, Fields

OFFSETS_TOPIC = "__consumer_offsets"
TRANSACTIONS_TOPIC = "__transaction_state"
SHARE_TOPIC = "__share_group_state"
REMOTE_TOPIC = "__remote_log_metadata"

FAMILIES: dict[str, Family] = {
    OFFSETS_TOPIC: "group",
    TRANSACTIONS_TOPIC: "transaction",
    SHARE_TOPIC: "share",
    METADATA_TOPIC: "metadata",
    REMOTE_TOPIC: "remote",
}
FRAMED: frozenset[Family] = frozenset({"metadata", "remote"})

CONTROL_MESSAGES = {
    2: "LeaderChangeMessage",
    3: "SnapshotHeaderRecord",
    4: "SnapshotFooterRecord",
    5: "KRaftVersionRecord",
    6: "VotersRecord",
}
# A classic group's members carry these as opaque bytes, where the group's protocol type is "consumer".
MEMBER_BLOBS = {"subscription": "ConsumerProtocolSubscription", "assignment": "ConsumerProtocolAssignment"}

TRANSACTION_STATES = {
    0: "Empty",
    1: "Ongoing",
    2: "PrepareCommit",
    3: "PrepareAbort",
    4: "CompleteCommit",
    5: "CompleteAbort",
    6: "Dead",
    7: "PrepareEpochFence",
}
REMOTE_SEGMENT_STATES = dict(
    enumerate(("COPY_SEGMENT_STARTED", "COPY_SEGMENT_FINISHED", "DELETE_SEGMENT_STARTED", "DELETE_SEGMENT_FINISHED"))
)
REMOTE_PARTITION_STATES = dict(
    enumerate(("DELETE_PARTITION_MARKED", "DELETE_PARTITION_STARTED", "DELETE_PARTITION_FINISHED"))
)

Spans = list[FieldSpan] | None


class Message(NamedTuple):
    """A decoded key or value. `fields` has every field of its version, under the names in Kafka's JSON."""

    name: str
    type_id: int
    version: int
    fields: Fields

    def written_fields(self) -> Fields:
        """The fields that Kafka writes: all but tagged fields that hold their default."""
        return kernel.without_defaults(self.fields, schemas.layout(self.name, self.version))


class UnknownMessage(FormatError):
    """A type or version that the schemas lack, perhaps because a later Kafka wrote it."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} is not in the schemas of Kafka {schemas.kafka_release()}", code="unknown-message")


def type_name(family: Family, type_id: int) -> str:
    try:
        return schemas.type_names(family)[type_id]
    except KeyError:
        raise UnknownMessage(f"record type {type_id}") from None


def read_body(reader: MessageReader, name: str, type_id: int, version: int) -> Message:
    if version not in schemas.versions(name):
        raise UnknownMessage(f"version {version} of {name}")
    layout = schemas.layout(name, version)
    if reader.spans is None and (sound := kernel.read_struct(reader.data, reader.position, layout)):
        fields, reader.position = sound
    else:
        fields = reader.struct(layout)  # records the spans, or raises and says what is wrong
    return Message(name, type_id, version, fields)


@cache
def framed_table(family: Family, *names: str) -> FramedTable:
    """What the kernel needs to read these messages of a family, or all of them."""
    return {
        framed_key(type_id, version): (Message(name, type_id, version, {}), schemas.layout(name, version))
        for type_id, name in schemas.type_names(family).items()
        if name in names or not names
        for version in schemas.versions(name)
    }


def decode_key(family: Family, key: bytes, spans: Spans = None) -> Message:
    """Decode the key of a coordinator's record."""
    reader = MessageReader(key, spans)
    type_id = reader.header("type")
    return read_body(reader, type_name(family, type_id) + "Key", type_id, 0)


def decode_value(family: Family, type_id: int, value: bytes, spans: Spans = None) -> Message:
    """A coordinator's value. Its type is in the key."""
    reader = MessageReader(value, spans)
    return read_body(reader, type_name(family, type_id) + "Value", type_id, reader.header("version"))


def decode_framed(family: Family, value: bytes, spans: Spans = None) -> Message:
    """Decode the value of a metadata record, or of a remote log metadata record."""
    sound: Message | None = kernel.read_framed(value, framed_table(family)) if spans is None else None
    if sound:
        return sound
    reader = MessageReader(value, spans)
    frame = reader.header("frame version", varint=True)
    if frame != FRAME_VERSION:
        raise UnknownMessage(f"frame version {frame}")
    type_id = reader.header("type", varint=True)
    message = read_body(reader, type_name(family, type_id), type_id, reader.header("version", varint=True))
    if reader.left:
        raise FormatError(f"{reader.left} bytes follow the end of {message.name}", position=reader.position)
    return message


def decode_control(type_id: int, value: bytes, spans: Spans = None) -> Message:
    """The value of a control record. It starts with its version, which in KRaft's records is a field too."""
    if type_id in (0, 1):
        reader = MessageReader(value, spans)
        return read_body(reader, "EndTxnMarker", type_id, reader.header("version"))
    if type_id not in CONTROL_MESSAGES:
        raise UnknownMessage(f"control type {type_id}")
    version = MessageReader(value).header("version")
    return read_body(MessageReader(value, spans), CONTROL_MESSAGES[type_id], type_id, version)


def read_member_blob(reader: MessageReader, field: str) -> Message:
    """Read a classic member's subscription or assignment.

    Newer versions only add fields at the end, so they are read as the newest known, as consumers do.
    """
    name = MEMBER_BLOBS[field]
    return read_body(reader, name, -1, min(reader.header("version"), schemas.versions(name)[-1]))


def member_blob(member: Fields, field: str) -> Fields | None:
    """A classic member's subscription or assignment; None where it is empty or in some client's own format."""
    try:
        return read_member_blob(MessageReader(member[field]), field).fields
    except FormatError:
        return None
