"""A replica's notable offsets, its open transactions and its segments' times, from a few small reads."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from segments.disk.inventory import Partition
from segments.disk.producers import cheap_producer_state
from segments.disk.remote import WholeLog, local_part, remote_offsets
from segments.disk.replicas import Replicas
from segments.disk.segment import Segment, open_or_empty
from segments.format import names
from segments.format.checkpoints import EpochEntry
from segments.format.indexes import TimeIndex
from segments.format.limits import MIB
from segments.insight.files.index_entries import header_at, spread

_PRODUCER_BUDGET = 8 * MIB


class Outline(NamedTuple):
    """A replica's offsets and its place in the cluster.

    `leader` and `in_sync` are None where no metadata is at hand; the checkpoints where there is no row.
    """

    broker: int | None
    log_dir: str
    folder: str
    leader: bool | None
    in_sync: bool | None
    log_start_offset: int
    local_log_start_offset: int  # higher where the records before it are only in remote storage
    log_end_offset: int
    high_watermark: int | None
    recovery_point: int | None
    cleaner_offset: int | None
    segments: int
    log_bytes: int
    epochs: list[EpochEntry]


class OpenTransactionSpan(NamedTuple):
    producer_id: int
    first_offset: int


class OpenTransactions(NamedTuple):
    last_stable_offset: int
    open: list[OpenTransactionSpan]


class TimeSpan(NamedTuple):
    segment: Segment
    first: int
    largest: int


class RemoteRow(NamedTuple):
    """A finished upload. `name` and `path` are those of its log, and None where the copy of the store lacks it."""

    id: str
    start_offset: int
    end_offset: int
    size: int
    max_timestamp: int
    state: str
    name: str | None
    path: Path | None


def remote_rows(log: Partition) -> Iterator[RemoteRow]:
    for upload, offsets, segment in log.remote if isinstance(log, WholeLog) else ():
        state = "only remote" if offsets.start < remote_offsets(log).stop else "also local"
        place = (segment.log.name, segment.log.path) if segment else (None, None)
        figures = upload.start_offset, upload.end_offset, upload.size, upload.max_timestamp
        yield RemoteRow(upload.id, *figures, state if offsets else "not in this log", *place)


def copies_of(partition: Partition) -> list[Partition]:
    """This folder and the partition's other replicas at hand, by broker."""
    cluster = partition.log_dir.broker.cluster
    others = (log_dir.partitions.get(f"{partition.topic}-{partition.index}") for log_dir in cluster.log_dirs)
    # Listed anew, since the cluster may have been discovered a while ago.
    fresh = [one.afresh() for one in others if one and one.path != partition.path]
    return sorted([partition, *fresh], key=lambda one: (one.log_dir.broker.id or 0, one.stage))


def outline(partition: Partition, replicas: Replicas) -> Outline:
    remote, partition = remote_offsets(partition), local_part(partition)
    broker = partition.log_dir.broker.id
    state = None if partition.stage or broker is None else replicas.state(*partition.key)
    return Outline(
        broker=broker,
        log_dir=partition.log_dir.id,
        folder=partition.name,
        leader=state.leader == broker if state else None,
        in_sync=broker in state.isr if state else None,
        log_start_offset=remote.start,
        local_log_start_offset=partition.log_start_offset,
        log_end_offset=partition.log_end_offset,
        high_watermark=partition.checkpointed(names.HIGH_WATERMARKS),
        recovery_point=partition.checkpointed(names.RECOVERY_POINTS),
        cleaner_offset=partition.checkpointed(names.CLEANER_OFFSETS),
        segments=len(partition.segments),
        log_bytes=sum(segment.size for segment in partition.segments),
        epochs=partition.leader_epochs[-1000:],
    )


def transactions(partition: Partition) -> OpenTransactions | None:
    """The open transactions, or None where finding them would take reading much of a segment."""
    state = cheap_producer_state(partition, _PRODUCER_BUDGET)
    if state is None:
        return None
    oldest = state.producers.open_transactions()
    spans = [OpenTransactionSpan(one.producer_id, one.current_txn_first_offset) for one in oldest]
    return OpenTransactions(state.last_stable_offset, spans)


def time_spans(partition: Partition, most: int) -> Iterator[TimeSpan]:
    """The times from each segment's first batch to its largest timestamp, for an even choice of `most` segments."""
    segments = partition.segments
    for segment in (segments[at] for at in spread(0, len(segments), most)):
        with open_or_empty(segment.log) as log:
            first = header_at(log, 0)
        times = [first.max_timestamp] if first else []
        with suppress(OSError), segment.open_index(TimeIndex) as index:
            times += [index[0].timestamp, index[-1].timestamp] if len(index) else []
        if first and (segment is segments[-1] or len(times) == 1) and (last := segment.tail.last_batch):
            times.append(last.max_timestamp)
        if times := [time for time in times if time >= 0]:
            yield TimeSpan(segment, times[0], max(times))
