"""Which bytes of a metadata record are secret, and the record without them.

The metadata log holds dynamic passwords, JAAS settings, private keys, SCRAM credentials and the ids of delegation
tokens in the clear. Masking overwrites each with asterisks of the same length. So the record still decodes, every
position stays true, and whatever is made from it afterwards (text, Base64, a search) cannot give the secret away.

As in Kafka, a setting is secret if it has the type PASSWORD, or if Kafka does not know it. `public_configs.json`
lists all the others. It is written by `tools/PublicConfigs.java`.
"""

import json
import re
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from functools import cache
from pathlib import Path

from segments.errors import FormatError
from segments.format.batch import Batch
from segments.format.cursor import Buffer
from segments.format.fields import record_fields
from segments.format.kernel import kernel
from segments.format.names import METADATA_TOPIC
from segments.format.records import Record, iter_records
from segments.format.wire import FRAME_VERSION, FieldSpan
from segments.payloads import internal, schemas

MASK = b"*"
# Kafka's types of resources that have settings.
TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP = 2, 4, 8, 16, 32

_SECRET_FIELDS = {
    "ConfigRecord": ("value",),
    "DelegationTokenRecord": ("tokenId",),
    "RemoveDelegationTokenRecord": ("tokenId",),
    "UserScramCredentialRecord": ("salt", "storedKey", "serverKey"),
}
_FRAME_SIZE = 3  # frame version, type and version, of one byte each
_SECRET_FRAME = re.compile(rb"\x01[\x04\x0a\x0b\x1a]\x00")  # of the records above

_LISTENER_CONFIG = re.compile(r"listener\.name\.[^.]*\.(.*)")
# These may have a SASL mechanism between the listener and the name. So may sasl.jaas.config, which is secret.
_MECHANISM_CONFIGS = (
    "sasl.login.callback.handler.class",
    "sasl.login.class",
    "sasl.server.callback.handler.class",
    "connections.max.reauth.ms",
)
# Older clusters still have these topic settings, and the broker settings that start with "log.".
_REMOVED_IN_KAFKA_4 = ("message.downconversion.enable", "message.format.version", "message.timestamp.difference.max.ms")


class Masking(Enum):
    """How much of a log's records is masked."""

    OFF = auto()
    # In any topic, mask the records that decode as metadata records. A copied file may lie in any folder.
    RECOGNIZED = auto()
    # In the metadata log, also mask what does not decode, since it may be secret.
    STRICT = auto()

    @classmethod
    def for_topic(cls, topic: str | None, show_secrets: bool) -> "Masking":
        if show_secrets:
            return cls.OFF
        return cls.STRICT if (topic or "").startswith(METADATA_TOPIC) else cls.RECOGNIZED


def is_secret_config(resource_type: int, name: str) -> bool:
    """Whether Kafka hides this setting's value."""
    public = _public_configs()
    if resource_type == BROKER:
        if listener := _LISTENER_CONFIG.fullmatch(name):
            return not (listener[1] in public["broker"] or name.endswith(_MECHANISM_CONFIGS))
        return not (name in public["broker"] or name in public["broker-quota"])
    if resource_type in (TOPIC, GROUP):
        return name not in public["topic" if resource_type == TOPIC else "group"]
    return resource_type not in (BROKER_LOGGER, CLIENT_METRICS)


def secret_places(records: Sequence[Record], masking: Masking) -> Iterable[int]:
    """Where the records are that may hold a secret. It is quick, so that the others cost next to nothing."""
    if masking is Masking.RECOGNIZED:
        return kernel.framed_places(records)
    return range(len(records) if masking is Masking.STRICT else 0)


def mask_record(record: Record, masking: Masking) -> Record:
    """The record with its secrets overwritten."""
    if record.key is not None or not record.value or not (ranges := _secret_ranges(record.value, masking)):
        return record
    return record._replace(value=overwrite(record.value, ranges))


def is_masked(record: Record, topic: str) -> bool:
    """Whether `mask_record` has overwritten a part of this record."""
    value = record.value
    if record.key is not None or not value:
        return False
    ranges = _secret_ranges(value, Masking.for_topic(topic, show_secrets=False))
    return bool(ranges) and overwrite(value, ranges) == value


def count_masked(records: Sequence[Record], topic: str) -> int:
    places = secret_places(records, Masking.for_topic(topic, show_secrets=False))
    return sum(is_masked(records[at], topic) for at in places)


def secrets_in_batch(batch: Batch, body: memoryview, masking: Masking) -> list[range]:
    """Where secrets lie in `body`, which is `records_bytes(batch)`. The batch's CRC must be known to match."""
    if masking is Masking.OFF or (masking is Masking.RECOGNIZED and not _SECRET_FRAME.search(body)):
        return []
    found, end = [], 0
    try:
        for record in iter_records(batch, body):
            end = record.position + record.size
            if record.key is None and record.value and (ranges := _secret_ranges(record.value, masking)):
                start = next(each.start for each in record_fields(batch, body, record).children if each.name == "value")
                found += [range(start + each.start, start + each.stop) for each in ranges]
    except FormatError:
        if masking is Masking.STRICT:
            found.append(range(end, len(body)))
    return found


def overwrite(data: Buffer, ranges: Iterable[range]) -> bytes:
    masked = bytearray(data)
    for each in ranges:
        masked[each.start : each.stop] = MASK * len(each)
    return bytes(masked)


def _secret_ranges(value: bytes, masking: Masking) -> list[range]:
    """The ranges of a record's value that are to be masked."""
    if masking is Masking.OFF:
        return []
    if_unknown = [range(_FRAME_SIZE, len(value))] if masking is Masking.STRICT and len(value) > _FRAME_SIZE else []
    if not _SECRET_FRAME.match(value):
        return if_unknown if if_unknown and not _is_known(*value[:_FRAME_SIZE]) else []
    spans: list[FieldSpan] = []
    try:
        message = internal.decode_framed("metadata", value, spans)
    except FormatError:
        return if_unknown
    fields = message.fields
    if message.name == "ConfigRecord" and not is_secret_config(fields["resourceType"], fields["name"]):
        return []
    return [_content(value, span) for span in spans if span.name in _SECRET_FIELDS[message.name] and span.value]


def _content(value: bytes, span: FieldSpan) -> range:
    """The bytes of a string or bytes field, without the varint of its length."""
    start = span.start
    while value[start] & 0x80:
        start += 1
    return range(start + 1, span.start + span.length)


def _is_known(frame: int, type_id: int, version: int) -> bool:
    name = schemas.type_names("metadata").get(type_id)
    return frame == FRAME_VERSION and name is not None and version in schemas.versions(name)


@cache
def _public_configs() -> dict[str, set[str]]:
    listed = json.loads(Path(__file__).with_name("public_configs.json").read_bytes())
    public = {kind: set(names) for kind, names in listed.items()}
    public["topic"].update(_REMOVED_IN_KAFKA_4)
    public["broker"].update(f"log.{name}" for name in _REMOVED_IN_KAFKA_4)
    return public
