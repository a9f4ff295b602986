"""Control records. The key is a version and a type (int16 each); a marker's value is a version and an epoch."""

import struct
from typing import NamedTuple

from segments.errors import FormatError
from segments.format.batch import Batch, Trait
from segments.format.build import Producer, build_batch
from segments.format.cursor import Cursor
from segments.format.records import iter_records

CONTROL_TYPES = (
    "ABORT",
    "COMMIT",
    "LEADER_CHANGE",
    "SNAPSHOT_HEADER",
    "SNAPSHOT_FOOTER",
    "KRAFT_VERSION",
    "KRAFT_VOTERS",
)


class Marker(NamedTuple):
    """The end of a transaction."""

    committed: bool
    coordinator_epoch: int


def control_type_id(key: bytes | None) -> int:
    cursor = Cursor(key or b"")
    if cursor.integer(2, "a control key's version") < 0:
        raise FormatError("a control key has a negative version")
    return cursor.integer(2, "a control key's type")


def control_type(key: bytes | None) -> str:
    type_id = control_type_id(key)
    return CONTROL_TYPES[type_id] if 0 <= type_id < len(CONTROL_TYPES) else "UNKNOWN"


def parse_marker(key: bytes | None, value: bytes | None) -> Marker | None:
    """The transaction marker in a control record, or None if it is another kind of control record."""
    kind = control_type(key)
    if kind not in ("ABORT", "COMMIT"):
        return None
    cursor = Cursor(value or b"")
    cursor.skip(2, "a marker's version")
    return Marker(kind == "COMMIT", cursor.integer(4, "a marker's coordinator epoch"))


def marker_of(batch: Batch) -> Marker | None:
    """A batch's transaction marker. None for data, another kind of control batch, or one that compaction emptied."""
    record = next(iter_records(batch), None) if batch.is_control else None
    return parse_marker(record.key, record.value) if record else None


def build_marker(
    marker: Marker, producer: Producer, timestamp: int, offset: int = 0, *, leader_epoch: int = 0, flags: int = 0
) -> bytes:
    key, value = struct.pack(">hh", 0, marker.committed), struct.pack(">hi", 0, marker.coordinator_epoch)
    producer, flags = producer._replace(base_sequence=-1), flags | Trait.TRANSACTIONAL | Trait.CONTROL
    return build_batch([(key, value)], offset, timestamp, leader_epoch=leader_epoch, producer=producer, flags=flags)
