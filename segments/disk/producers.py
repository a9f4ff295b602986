"""A replica's producers and open transactions, from its newest good producer snapshot and the log after it."""

from collections.abc import Iterator
from typing import NamedTuple

from segments.disk.inventory import Partition
from segments.disk.lookup import seek
from segments.disk.partition_cache import PartitionCache
from segments.disk.segment import Segment
from segments.format.batch import Trait
from segments.format.cursor import LONG_MAX
from segments.format.names import FileKind
from segments.format.snapshot import parse_snapshot
from segments.format.walk import Run
from segments.progress import OnRead
from segments.replay.producers import Producers, from_newest_snapshot


class ProducerState(NamedTuple):
    """A replica's producers at its log end. It is shared between callers: do not add to `producers`."""

    producers: Producers
    last_stable_offset: int  # taking the log end as the high watermark
    is_damaged: bool  # a batch or a marker may be hidden; the unfinished end of the log does not count


_STATES = PartitionCache[ProducerState](256, lambda state: 1 + len(state.producers) // 400)  # 30 MB in all


def producer_state(partition: Partition, on_read: OnRead | None = None) -> ProducerState:
    return _STATES.get(partition, lambda: _replay(partition, *_from_snapshot(partition), on_read))


def cheap_producer_state(partition: Partition, budget: int, on_read: OnRead | None = None) -> ProducerState | None:
    """As `producer_state`, but None where it is not cached and would take reading more than `budget` bytes."""
    if state := _STATES.current(partition):
        return state
    producers, start = _from_snapshot(partition)
    unread = sum(segment.size - position for segment, position in _positions_from(partition, start))
    return _STATES.get(partition, lambda: _replay(partition, producers, start, on_read)) if unread <= budget else None


def bytes_to_replay(partition: Partition) -> int:
    """About how much `producer_state` reads, by the listing alone."""
    covered = max((file.base_offset or 0 for file in partition.files_of(FileKind.PRODUCER_SNAPSHOT)), default=0)
    return sum(segment.size for segment in partition.segments_from(covered))


def _from_snapshot(partition: Partition) -> tuple[Producers, int]:
    files = {file.base_offset or 0: file for file in partition.files_of(FileKind.PRODUCER_SNAPSHOT)}
    # A start discards a snapshot at the log start. We use it: a running broker still has its open transactions.
    before_start = partition.log_start_offset - 1
    producers, offset = from_newest_snapshot(
        files, before_start, partition.log_end_offset, lambda offset: files[offset].parse(parse_snapshot)
    )
    # Without a snapshot, every batch that is still on disk is evidence.
    return producers, offset if offset > before_start else 0


def _positions_from(partition: Partition, offset: int) -> list[tuple[Segment, int]]:
    segments = partition.segments_from(offset)
    return [(segment, seek(segment, offset).position if offset > segment.base_offset else 0) for segment in segments]


def _replay(partition: Partition, producers: Producers, start: int, on_read: OnRead | None) -> ProducerState:
    is_damaged, last_gap = False, -1

    def good_runs() -> Iterator[Run]:
        nonlocal is_damaged, last_gap
        expected = start
        for segment, position in _positions_from(partition, start):
            if segment.base_offset > expected:
                last_gap = segment.base_offset
            for item in segment.walk(position):
                if not isinstance(item, Run):
                    is_damaged |= not partition.is_unfinished_write(segment, item)
                    continue
                if item.traits & (Trait.GAP | Trait.DISORDER):
                    last_gap = item.last_offset
                elif item.first_offset > expected:
                    last_gap = item.first_offset
                expected = item.last_offset + 1
                if on_read:
                    on_read(item.size)
                yield item

    producers.replay(good_runs(), start, LONG_MAX)
    stable = producers.last_stable_offset(partition.log_end_offset)
    # The cleaner never passes an open transaction, so offsets that are missing after one were lost.
    is_damaged |= bool(producers.open_transactions()) and last_gap > stable
    return ProducerState(producers, max(stable, partition.log_start_offset), is_damaged)
