"""What retention and capacity need to know of a replica, from a few small reads.

The ages are those of `plan_load`, as in the forecast. Where a start would recover a large segment, only the segment's
end is read, and the rest is taken to be sound. Facts depend on no setting, and last as long as their `Partition`.
"""

import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakKeyDictionary

from cachetools import cached

from segments.disk.inventory import Partition
from segments.disk.loading import PartitionFolder, state_after_load
from segments.disk.segment import Segment
from segments.errors import SegscopeError
from segments.format import names
from segments.format.batch import Trait
from segments.format.cursor import INT_MAX
from segments.format.damage import Damage, DamageKind
from segments.format.indexes import OffsetIndex, TimeIndex
from segments.format.snapshot import parse_snapshot
from segments.format.walk import Run
from segments.policy.config.effective import log_config
from segments.policy.recovery.load import LoadPlan
from segments.policy.recovery.rules import loaded_max_timestamp
from segments.policy.retention import LogState, SegmentAge, largest_timestamp
from segments.progress import OnRead
from segments.replay.survey import Survey

READ_BUDGET = 256 << 20  # the default for `Budget`
_READ_WHOLE = 64 << 10  # quicker than finding the end of two preallocated indexes
_UNINDEXED_TAIL = 1 << 20
# Of the settings, only an index that is too small changes what loading does to segments: the start fails.
_ANY_CONFIG = log_config()._replace(segment_index_bytes=INT_MAX)


class SegmentFacts(NamedTuple):
    """A segment's size and its times."""

    base_offset: int
    size: int
    newest: int | None  # the largest timestamp of its records
    modified: int
    after_restart: int  # what a broker that loads it ages it by
    aged_by: int  # what the next retention check ages it by


class LogFacts(NamedTuple):
    segments: tuple[SegmentFacts, ...]  # as they are on disk
    state: LogState  # as the next retention check finds them: for a stopped broker, after its start
    log_start_offset: int
    log_end_offset: int
    oldest: int | None  # the max timestamp of the first batch
    active_since: int | None  # the same for the active segment
    transactional: bool  # there are signs of transactions
    unsearched_bytes: int  # neither read nor covered by a snapshot, so that they may hold a first transaction
    deleted_bytes: int  # in `.deleted` files
    disk_bytes: int
    error: str | None  # why the folder could not be listed in full

    @property
    def size(self) -> int:
        return sum(segment.size for segment in self.segments)


class Budget:
    """Bounds the few questions that only reading whole segments can answer. None is no bound.

    One thread asks it, replica by replica, so that what is allowed does not depend on how many threads read.
    """

    def __init__(self, limit: int | None) -> None:
        self.left = limit
        self.refused = 0

    def take(self, size: int) -> bool:
        if self.left is not None:
            if size > self.left:
                return False
            self.left -= size
        return True

    def allows(self, size: int) -> bool:
        """As `take`, and a refusal counts as a question that went unanswered."""
        is_taken = self.take(size)
        self.refused += not is_taken
        return is_taken


def watched_walk(segment: Segment, on_read: OnRead | None) -> Iterator[Run | Damage]:
    """Walk a segment and report the progress, so that a long read can be watched and cancelled."""
    for item in segment.walk():
        if on_read and isinstance(item, Run):
            on_read(item.size)
        yield item


class _SampledFolder(PartitionFolder):
    """A folder that vouches for the indexed part of each large segment, so that loading reads only what follows."""

    def survey(self, name: str) -> Survey | None:
        if self.sizes[name] <= _READ_WHOLE:
            return None
        segment = self.partition.segments_from(self.files[name].base_offset or 0)[0]
        if segment.log.name != name:
            segment = Segment(self.files[name])
        position, newest = _indexed_part(segment)
        return Survey(position, first_offset=segment.base_offset, last_offset=segment.base_offset, max_timestamp=newest)


@cached(WeakKeyDictionary(), key=lambda partition: partition, lock=threading.Lock())
def log_facts(partition: Partition) -> LogFacts:
    """The facts of one replica. They are read through a copy, so that `partition` keeps no listing."""
    partition = partition.afresh()
    segments, files, running = partition.segments, partition.files.values(), partition.log_dir.broker.running
    plan = _plan_start(partition, running)
    restarted = state_after_load(partition, plan, partition.log_dir.broker.cluster.now())
    indexed = {segment.base_offset: segment.max_timestamp for segment in plan.segments}
    ages = {segment.base_offset: segment.largest_timestamp for segment in restarted.segments}

    found, end, traits = [], partition.log_start_offset, 0
    for segment in segments:
        newest: int | None = indexed.get(segment.base_offset, -1)
        if segment is segments[-1]:
            newest, end, traits = _read_end(segment)
        elif not newest or newest < 0:
            newest, _, _ = _read_end(segment)
        modified = segment.log.modified
        after_restart = ages.get(segment.base_offset, largest_timestamp(newest, modified))
        aged_by = largest_timestamp(_remembered(partition, segment, newest), modified) if running else after_restart
        found.append(SegmentFacts(segment.base_offset, segment.size, newest, modified, after_restart, aged_by))

    on_disk = [SegmentAge(each.base_offset, each.size, each.aged_by) for each in found]
    if running and segments and (padding := segments[-1].tail.damage) and padding.kind is DamageKind.ZEROS:
        on_disk[-1] = on_disk[-1]._replace(size=padding.position)  # preallocated: the broker counts what it wrote
    in_memory = LogState.caught_up(on_disk, partition.log_start_offset, end)
    uncovered = _after_snapshot(partition, end)
    if (unsearched := sum(segment.size for segment in uncovered)) <= _READ_WHOLE:
        unsearched = 0
        for segment in uncovered[:-1]:
            traits |= _read_end(segment)[2]
    has_transactions = traits & Trait.TRANSACTIONAL or any(segment.txn_index for segment in segments)
    return LogFacts(
        segments=tuple(found),
        state=restarted if plan.segments and not running else in_memory,
        log_start_offset=partition.log_start_offset,
        log_end_offset=end,
        oldest=_first_timestamp(segments[0]) if segments else None,
        active_since=_first_timestamp(segments[-1]) if segments else None,
        transactional=bool(has_transactions) or _remembers_transactions(partition),
        unsearched_bytes=unsearched,
        deleted_bytes=sum(file.allocated for file in files if file.stage == "deleted"),
        disk_bytes=sum(file.allocated for file in files),
        error=partition.listing.error.message if partition.listing.error else None,
    )


def _plan_start(partition: Partition, running: bool) -> LoadPlan:
    """What a start would do. The plan has no segments where it fails, or where retention does not apply."""
    if partition.stage or partition.topic == names.METADATA_TOPIC:
        return LoadPlan(steps=(), cuts=(), bytes_to_read=0)
    return _SampledFolder(partition).plan(partition.log_dir.shutdown(running=running), _ANY_CONFIG)


def _remembered(partition: Partition, segment: Segment, newest: int | None) -> int | None:
    """The largest timestamp that a running broker believes. A real broker's memory is unknown, so its records tell."""
    broker = partition.log_dir.broker
    memory = broker.cluster.sandbox_memory
    simulated = memory.brokers.get(str(broker.id)) if memory else None
    log = simulated.logs.get(partition.name) if simulated else None
    if log is None:
        return newest
    if segment.base_offset == log.active.base_offset:
        return log.active.index.get("max_timestamp")
    with suppress(OSError), segment.open_index(TimeIndex) as index:
        return loaded_max_timestamp(index)
    return newest


def _first_timestamp(segment: Segment) -> int | None:
    batch = segment.first_batch if segment.size else None
    return batch.max_timestamp if batch and batch.max_timestamp >= 0 else None


def _read_end(segment: Segment) -> tuple[int | None, int, int]:
    """The largest timestamp, the next offset, and the traits of the batches that were read for them."""
    start, newest = _indexed_part(segment) if segment.size > _READ_WHOLE else (0, -1)
    end, traits = segment.base_offset, 0
    for item in segment.walk(start, chunk=_READ_WHOLE):
        if isinstance(item, Damage):
            end = segment.next_offset
        else:
            newest, end, traits = max(newest, item.max_timestamp), item.last_offset + 1, traits | item.traits
    return newest if newest >= 0 else None, end, traits


def _indexed_part(segment: Segment) -> tuple[int, int]:
    """Where the indexes end, and the largest timestamp up to there. Without them, the end stands for the whole."""
    position, newest = 0, -1
    with suppress(OSError), segment.open_index(TimeIndex) as times, segment.open_index(OffsetIndex) as offsets:
        if len(times):
            newest = times[-1].timestamp
            position = offsets[-1].position if len(offsets) else 0
    if position and not segment.header_at(position):
        position = 0
    if not position and segment.size > 4 * _UNINDEXED_TAIL:
        position = segment.boundary_after(segment.size - _UNINDEXED_TAIL)
    if position >= segment.size:  # nothing but padding or damage at the end
        position = segment.tail.last_batch.position if segment.tail.last_batch else position
    return position, newest


def _remembers_transactions(partition: Partition) -> bool:
    for file in partition.files_of(names.FileKind.PRODUCER_SNAPSHOT)[-1:]:
        with suppress(SegscopeError):
            entries = file.parse(parse_snapshot)
            return any(entry.coordinator_epoch >= 0 or entry.current_txn_first_offset >= 0 for entry in entries)
    return False


def _after_snapshot(partition: Partition, end: int) -> list[Segment]:
    """The segments of whose transactions the newest producer snapshot does not tell."""
    offsets = (file.base_offset or 0 for file in partition.files_of(names.FileKind.PRODUCER_SNAPSHOT))
    covered = max((offset for offset in offsets if offset <= end), default=0)
    return partition.segments_from(covered) if covered < end else []
