"""The inside of batches whose CRC is valid."""

import struct
import threading
from collections import defaultdict
from collections.abc import Iterator

from segments.doctor.check.scan.result import ScannedDamage
from segments.errors import FormatError
from segments.format import codecs
from segments.format.batch import CODEC_MASK, HEADER_SIZE, LOG_OVERHEAD, Batch, Trait, iter_batches
from segments.format.control import parse_marker
from segments.format.kernel import kernel
from segments.format.records import iter_records, records_bytes
from segments.format.walk import Run
from segments.parallel import MAX_BYTES_PER_THREAD

_LAYOUT = struct.Struct(">8xi4xB4xH")  # a header's length, magic and attributes
_SMALL_BYTES = 256 << 10
# Small compressed batches are opened in groups, of no more than this, so that their records nearly always fit a buffer.
_GROUP_BYTES, _GROUP_BATCHES = 64 << 10, 64


class _Buffer(threading.local):
    """Each thread's own room for a group's records. To page in a new one for each run would cost more than lz4 does."""

    def __init__(self) -> None:
        self.view = codecs.lazy_buffer(MAX_BYTES_PER_THREAD)


_buffer = _Buffer()


def damaged_records(run: Run) -> Iterator[ScannedDamage]:
    for at in _doubtful(run.data):
        batch = next(iter_batches(run.data[at:], run.position + at))
        try:
            _verify(batch)
        except FormatError as error:
            kind = "too-large" if error.code == "too-large" else "bad-records"
            yield ScannedDamage(
                batch.position, batch.size, kind, error.cause, batch.base_offset, batch.last_offset, True, True
            )


def _doubtful(data: memoryview) -> list[int]:
    """The positions of the batches that the kernel cannot vouch for, even once it has their decompressed records."""
    doubtful, groups = [], defaultdict[tuple[int, ...], list[tuple[int, int]]](list)
    for number, at in enumerate(kernel.doubtful_batches(data)):
        length, magic, attributes = _LAYOUT.unpack_from(data, at)
        if magic == 2 and attributes & CODEC_MASK and not attributes & Trait.CONTROL and length <= _SMALL_BYTES:
            group = groups[attributes & CODEC_MASK, at // _GROUP_BYTES, number // _GROUP_BATCHES]
            group.append((at, at + LOG_OVERHEAD + length))
        else:
            doubtful.append(at)
    for (codec_id, *_), spans in groups.items():
        out = _buffer.view
        size = codecs.decompress_joined(codec_id, [data[at + HEADER_SIZE : end] for at, end in spans], out)
        headers = b"".join([data[at : at + HEADER_SIZE] for at, _ in spans])
        if size is None or not kernel.bodies_match(headers, out[:size], codecs.MARK):
            doubtful += (at for at, _ in spans)
    return sorted(doubtful)


def _verify(batch: Batch) -> None:
    """Raise what is wrong with the batch's records, if anything is."""
    body = records_bytes(batch)
    is_data = batch.magic == 2 and not batch.is_control
    if is_data and kernel.bodies_match(batch.data[:HEADER_SIZE], body, b""):
        return
    if batch.is_wrapper and kernel.scan(body, True).size < len(body):
        raise FormatError("a record inside the compressed wrapper is cut short or fails its own CRC")
    floor = batch.base_offset if batch.magic == 2 else 0
    for record in iter_records(batch, body):
        # A producer leaves a wrapper's own offset at 0, and old brokers stored it so.
        if not floor <= record.offset <= batch.last_offset and not (batch.is_wrapper and batch.last_offset == 0):
            raise FormatError(f"a record has offset {record.offset}, which is out of order or outside its batch")
        floor = record.offset + 1
        if batch.is_control:
            parse_marker(record.key, record.value)
    if batch.magic == 2 and not batch.record_count and len(body):
        raise FormatError(f"the header counts no records, but {len(body):,} bytes of them follow")
