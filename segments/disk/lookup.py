"""Finding an offset or a time the way a broker does, with each step kept for show.

Unlike a broker, it checks every index entry against the log before it follows it, and does without a bad one.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from segments.disk.inventory import Partition
from segments.disk.segment import SMALL_CHUNK, Segment
from segments.errors import FormatError
from segments.format.batch import Batch
from segments.format.damage import Damage
from segments.format.framing import WARM_BYTES, IndexSearch, search_slots
from segments.format.indexes import Entry, Index, OffsetEntry, OffsetIndex, TimeEntry, TimeIndex
from segments.format.records import iter_records
from segments.format.source import CHUNK

_MAX_SCAN_BYTES = 16 * CHUNK


class Seek(NamedTuple):
    """Where to start reading a segment for an offset."""

    position: int
    search: IndexSearch
    entry: OffsetEntry | None
    entry_is_wrong: bool  # it does not lead to a batch at or below its offset
    bisected: bool  # the index left too far to go, so the log itself was halved


class OffsetLookup(NamedTuple):
    offset: int
    segment: Segment
    seek: Seek
    batches_skipped: int
    batch: Batch | None  # the first at or after the offset, which may be in a later segment; None past the log end
    found_in: Segment
    damage: Damage | None  # directly before that batch, where the offset itself was not found

    @property
    def is_in_batch(self) -> bool:
        """Whether the batch covers the offset. An old wrapper does not state its first offset, so it may."""
        return self.batch is not None and (self.batch.is_wrapper or self.batch.base_offset <= self.offset)


class TimeLookup(NamedTuple):
    timestamp: int
    segment: Segment
    search: IndexSearch
    entry: TimeEntry | None
    entry_is_wrong: bool
    seek: Seek
    batch: Batch
    offset: int  # of the first record at or after the time
    record_timestamp: int


def search_index(index: Index[Entry], target: int, key: Callable[[Entry], int]) -> IndexSearch:
    """Kafka's search for the last entry whose `key` is at or below `target`, without the index's padding."""
    return search_slots(lambda slot: key(index.slot(slot)), len(index), target, WARM_BYTES // index.layout.size)


def seek(segment: Segment, offset: int) -> Seek:
    """A batch boundary at or shortly before the first batch that reaches `offset`."""
    search, entry = IndexSearch(0, [], None), None
    with suppress(OSError), segment.open_index(OffsetIndex) as index:
        search = search_index(index, offset, lambda entry: entry.offset)
        entry = None if search.slot is None else index[search.slot]
    batch = segment.header_at(entry.position) if entry else None
    wrong = entry is not None and (batch is None or batch.base_offset > entry.offset)
    start = entry.position if entry and not wrong else 0
    # A look at one later place tells whether the index has left a long way to go.
    low, high, step = start, segment.size, _MAX_SCAN_BYTES
    while high - low > _MAX_SCAN_BYTES or (low > start and high - low > CHUNK):
        middle, step = low + min(step, (high - low) // 2), high
        batch = segment.header_at(segment.boundary_after(middle, proof=CHUNK))
        if batch and batch.position < high and batch.base_offset <= offset:
            low = batch.position
        else:
            high = middle
    return Seek(low, search, entry, wrong, low > start)


def find_offset(partition: Partition, offset: int) -> OffsetLookup | None:
    """Look up an offset as a broker does. None only for a partition without segments."""
    segments = partition.segments_from(offset)
    if not segments:
        return None
    start, skipped, damage = seek(segments[0], offset), 0, None
    for segment in segments:
        for item in segment.walk(start.position if segment is segments[0] else 0, chunk=4 * SMALL_CHUNK):
            if isinstance(item, Damage):
                damage = item
            elif item.last_offset < offset:
                skipped, damage = skipped + item.batch_count, None
            else:
                for batch in item.batches():
                    if batch.last_offset >= offset:
                        lost_in = damage if batch.base_offset > offset else None
                        return OffsetLookup(offset, segments[0], start, skipped, batch, segment, lost_in)
                    skipped, damage = skipped + 1, None
    return OffsetLookup(offset, segments[0], start, skipped, None, segments[-1], damage)


class BatchFinder:
    """Finds the batches at many offsets of one partition. Asked in rising order, neighbours share a read."""

    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self._last: OffsetLookup | None = None
        self._near, self._near_end = iter(list[Batch]()), -1  # the batches that follow it

    def find(self, offset: int) -> tuple[Segment, Batch] | None:
        """The first batch at or after `offset`, with its segment."""
        if (last := self._last) and last.batch:
            if self._near_end < 0:
                run = next(last.found_in.walk(last.batch.end, chunk=4 * SMALL_CHUNK), None)
                if run and not isinstance(run, Damage):
                    self._near, self._near_end = run.batches(), run.last_offset + 1
            if offset < self._near_end:
                batch = next((each for each in self._near if each.last_offset >= offset), None)
                if batch and batch.base_offset <= offset:
                    return last.found_in, batch
        self._last, self._near_end = (found := find_offset(self._partition, offset)), -1
        return (found.found_in, found.batch) if found and found.batch else None


def find_time(partition: Partition, timestamp: int) -> TimeLookup | None:
    """The first record from the log start on whose timestamp is at or after `timestamp`; None if there is none."""
    log_start = partition.log_start_offset
    for segment in partition.segments_from(log_start):
        search, entry = IndexSearch(0, [], None), None
        with suppress(OSError), segment.open_index(TimeIndex) as index:
            search = search_index(index, timestamp, lambda entry: entry.timestamp)
            entry = None if search.slot is None else index[search.slot]
        wrong = entry is not None and not names_its_batch(segment, entry)
        start = seek(segment, max(log_start, entry.offset if entry and not wrong else segment.base_offset))
        position = start.position
        if entry and not wrong and entry.timestamp < timestamp and search.slot == search.entry_count - 1:
            position = max(position, _last_indexed(segment, partition, timestamp))
        if found := _first_at(segment, position, timestamp, log_start):
            return TimeLookup(timestamp, segment, search, entry, wrong, start, *found)
    return None


def names_its_batch(segment: Segment, entry: TimeEntry) -> bool:
    """Whether a time index entry has the timestamp of the batch that holds its offset.

    Old brokers wrote the offset of the record, and new ones the last of its batch; either way the times agree.
    """
    for run in segment.walk(seek(segment, entry.offset).position, chunk=SMALL_CHUNK):
        if not isinstance(run, Damage) and run.last_offset >= entry.offset:
            batch = next(batch for batch in run.batches() if batch.last_offset >= entry.offset)
            return batch.max_timestamp == entry.timestamp
    return False


def _last_indexed(segment: Segment, partition: Partition, timestamp: int) -> int:
    """The position of the last batch if all before it is too early, or else 0.

    A closed segment's last time entry is its maximum, so all of it can be passed, unless its end says otherwise.
    """
    last = segment.tail.last_batch
    closed = segment is not partition.segments[-1]
    return last.position if closed and last and last.max_timestamp < timestamp else 0


def _first_at(segment: Segment, position: int, timestamp: int, log_start: int) -> tuple[Batch, int, int] | None:
    for run in segment.walk(position):
        if isinstance(run, Damage) or run.max_timestamp < timestamp:
            continue
        for batch in run.batches():
            if batch.max_timestamp >= timestamp and batch.last_offset >= log_start:
                try:
                    for record in iter_records(batch):
                        if record.timestamp >= timestamp and record.offset >= log_start:
                            return batch, record.offset, record.timestamp
                except FormatError:
                    return batch, max(batch.base_offset, log_start), batch.max_timestamp
    return None
