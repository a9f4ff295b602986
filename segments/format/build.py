"""Writing magic 2 batches."""

from collections.abc import Sequence
from typing import NamedTuple

from segments.format import codecs
from segments.format.batch import CODECS, with_header
from segments.format.cursor import Buffer
from segments.format.kernel import kernel
from segments.format.record_layout import encode_record


class Producer(NamedTuple):
    """Who wrote a batch. The default is a producer that is not idempotent."""

    id: int = -1
    epoch: int = -1
    base_sequence: int = -1


ANONYMOUS = Producer()


def frame_batch(
    body: Buffer,
    *,
    record_count: int,
    base_offset: int,
    last_offset: int,
    base_timestamp: int,
    max_timestamp: int,
    leader_epoch: int = 0,
    producer: Producer = ANONYMOUS,
    flags: int = 0,
    codec: str = "none",
    level: int | None = None,
) -> bytes:
    """Compress encoded records, and put a header and its CRC in front. `flags` are attribute bits from `Trait`."""
    stored = body if codec == "none" else codecs.compress(codec, body, level)
    attributes = flags | CODECS.index(codec)
    protected = (attributes, last_offset - base_offset, base_timestamp, max_timestamp, *producer, record_count)
    return with_header(stored, base_offset, leader_epoch, protected, kernel.crc32c)


def build_batch(
    records: Sequence[tuple[bytes | None, bytes | None]],
    offset: int,
    timestamp: int,
    *,
    leader_epoch: int,
    producer: Producer = ANONYMOUS,
    flags: int = 0,
) -> bytes:
    """A batch of keys and values that starts at `offset`. All its records have the same time."""
    return frame_batch(
        b"".join(encode_record(0, delta, key, value) for delta, (key, value) in enumerate(records)),
        record_count=len(records),
        base_offset=offset,
        last_offset=offset + len(records) - 1,
        base_timestamp=timestamp,
        max_timestamp=timestamp,
        leader_epoch=leader_epoch,
        producer=producer,
        flags=flags,
    )
