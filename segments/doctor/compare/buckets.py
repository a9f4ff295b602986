"""Checksums of a log, a stretch of offsets at a time.

Batches are gathered into buckets by their last offset. Each bucket covers 2^shift offsets, so two lists of any sizes
line up once the finer is merged to the coarser. A bucket's checksum is the sum of those of its batch headers.
"""

import base64
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from segments.disk.inventory import Partition
from segments.doctor.compare.summary import ReplicaSummary
from segments.errors import FormatError
from segments.format.cursor import wrap64
from segments.format.kernel import kernel
from segments.format.kernel.results import SEVERAL_BATCHES
from segments.format.walk import Run
from segments.progress import OnRead

MAX_BUCKETS = 1024
_BUCKET = struct.Struct(">QQQIB")
_HIGHEST_OFFSET = (1 << 63) - 1
_MASK = (1 << 64) - 1


class Bucket(NamedTuple):
    """The batches that end in one range of offsets, with a checksum of their headers."""

    first_offset: int
    last_offset: int
    record_count: int
    checksum: int
    flags: int


def buckets_of(partition: Partition, first_offset: int, limit: int, shift: int, on_read: OnRead) -> Iterator[Bucket]:
    """The buckets of the batches that end from `first_offset` up to `limit`."""
    runs = runs_of(partition, first_offset, limit, on_read)
    return merge((Bucket._make(each) for run in runs for each in _sums(run, first_offset, limit, shift)), shift)


class FinestBuckets:
    """The buckets of the runs that were added, at the lowest shift that needs at most `most` of them."""

    def __init__(self, first_offset: int, limit: int, most: int) -> None:
        self.shift, self.buckets = 0, list[Bucket]()
        self._first_offset, self._limit, self._most = first_offset, limit, most

    def add(self, run: Run) -> None:
        # The kernel sums a run anew sooner than its buckets are merged here.
        while (added := _sums(run, self._first_offset, self._limit, self.shift))[self._most :] and self.shift < 64:
            self._coarsen()
        self.buckets[-1:] = merge([*self.buckets[-1:], *map(Bucket._make, added)], self.shift)
        while len(self.buckets) > self._most and self.shift < 64:
            self._coarsen()

    def _coarsen(self) -> None:
        self.shift += 1
        self.buckets = list(merge(self.buckets, self.shift))


def runs_of(partition: Partition, first_offset: int, limit: int, on_read: OnRead) -> Iterator[Run]:
    """The runs that reach `first_offset`, from the segments that start below `limit`."""
    for segment in partition.segments_from(first_offset):
        if segment.base_offset >= limit:
            return
        for run in segment.walk():
            if isinstance(run, Run) and run.last_offset >= first_offset:
                on_read(run.size)
                yield run


def _sums(run: Run, first_offset: int, limit: int, shift: int) -> list[tuple[int, int, int, int, int]]:
    # The bounds may come from a digest, which can hold any number.
    lowest, highest = (max(~_HIGHEST_OFFSET, min(each, _HIGHEST_OFFSET)) for each in (first_offset, limit - 1))
    return kernel.sum_buckets(run.data, lowest, highest, shift)


def merge(buckets: Iterable[Bucket], shift: int) -> Iterator[Bucket]:
    """Join the neighbouring buckets that fall into one at this shift."""
    held = None
    for each in buckets:
        if held and held.last_offset >> shift == each.last_offset >> shift:
            count, checksum = held.record_count + each.record_count, (held.checksum + each.checksum) & 0xFFFFFFFF
            flags = held.flags | each.flags | SEVERAL_BATCHES
            each = Bucket(held.first_offset, each.last_offset, count, checksum, flags)
        elif held:
            yield held
        held = each
    if held:
        yield held


def pack(buckets: Iterable[Bucket]) -> str:
    """Encode buckets as text. They are stored as differences, which compress to little more than the checksums."""
    rows, end = [], 0
    for first, last, count, checksum, flags in buckets:
        differences = (first - end, last - first, last - first + 1 - count)
        rows.append(_BUCKET.pack(*(each & _MASK for each in differences), checksum, flags))
        end = last + 1
    return base64.b64encode(zlib.compress(b"".join(rows))).decode()


def stored_rows(summary: ReplicaSummary) -> Iterator[tuple[int, ...]]:
    """The rows that `pack` stored in a summary. Raises `FormatError` at once if they are damaged."""
    with suppress(ValueError, zlib.error, struct.error):
        inflater = zlib.decompressobj()
        data = inflater.decompress(base64.b64decode(summary.buckets, validate=True), 64 * MAX_BUCKETS * _BUCKET.size)
        if inflater.eof and 0 <= summary.shift <= 64:
            return _BUCKET.iter_unpack(data)
    raise FormatError(f"the checksums of {summary.topic}-{summary.partition} are damaged")


def unpack(summary: ReplicaSummary) -> Iterator[Bucket]:
    """Decode the buckets that `pack` stored in a summary."""
    end = 0
    for skipped, span, lacking, checksum, flags in stored_rows(summary):
        first = wrap64(end + skipped)
        last = wrap64(first + span)
        yield Bucket(first, last, wrap64(span + 1 - lacking), checksum, flags)
        end = last + 1
