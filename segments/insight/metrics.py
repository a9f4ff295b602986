"""A cluster's figures for monitoring, taken again and again beside a live broker.

Retention reads whole segments only where damage might stop the cleaner from deleting what is due.
A replica's transactions are followed from where the last reading ended.
Where nothing shows that a replica has any, only its log can tell of a first one, and a reading spends little on that.
"""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from segments.disk.inventory import Cluster, LogDir, Partition
from segments.disk.lookup import BatchFinder
from segments.disk.producers import producer_state
from segments.format.names import FileKind
from segments.format.snapshot import ProducerEntry
from segments.insight.records.log import catch_up
from segments.insight.retention.explainer import RetentionExplainer
from segments.insight.retention.facts import LogFacts, log_facts
from segments.insight.retention.report import ReplicaRetention
from segments.insight.retention.transactions import never_used
from segments.insight.settings.sources import Settings
from segments.insight.transactions import first_batch_time
from segments.progress import OnRead
from segments.replay.producers import Producers

_SEARCH_BYTES = 64 << 20  # of one reading, for replicas with no signs of transactions


@dataclass(slots=True)
class TopicMetrics:
    """Figures for one broker's replicas of a topic. Times are those of the oldest such thing, or None."""

    assumed: bool
    replicas: int = 0
    log_bytes: int = 0
    segments: int = 0
    overdue_bytes: int = 0
    held_bytes: Counter[str] = field(default_factory=Counter)  # by the blocker's code
    uncleaned_bytes: int | None = None  # None unless it is compacted
    oldest_segment: int | None = None
    uncleaned_since: int | None = None
    open_since: int | None = None
    transactions_known: bool = True  # False where one may be open in what has not been read


class LogDirMetrics(NamedTuple):
    broker: int | None
    path: Path
    disk_bytes: int
    service_log_bytes: int
    unreadable_folders: int
    total_bytes: int | None  # of its file system
    free_bytes: int | None


class ClusterMetrics(NamedTuple):
    now: int
    log_dirs: list[LogDirMetrics]
    topics: dict[tuple[int | None, str], TopicMetrics]  # by broker and name


class _Followed(NamedTuple):
    era: object  # a roll or a change of leader starts another
    next_offset: int
    open: list[ProducerEntry]


class Monitor:
    """Takes the figures of one cluster. Keep it from one reading to the next."""

    def __init__(self) -> None:
        self._followed: dict[Path, _Followed] = {}
        self._search_left = 0

    def read(self, cluster: Cluster, now: int, on_read: OnRead) -> ClusterMetrics:
        settings = Settings(cluster)
        explainer, figures = RetentionExplainer(settings, now, budget=0), ClusterMetrics(now, [], {})
        thorough = RetentionExplainer(settings, now, on_read=on_read)
        earlier, self._followed, self._search_left = self._followed, {}, _SEARCH_BYTES
        for log_dir in cluster.log_dirs:
            for partition in (each for each in log_dir.partitions.values() if not each.stage):
                replica, key = explainer.explain(partition), (log_dir.broker.id, partition.topic)
                if replica.overdue_bytes and replica.compaction and replica.compaction.due:
                    replica = thorough.explain(partition)
                if key not in figures.topics:
                    figures.topics[key] = TopicMetrics(any(segment.assumed for segment in replica.segments))
                _add(figures.topics[key], replica)
                if log_facts(partition).transactional or not (never_used(settings) or partition.is_metadata):
                    self._add_transactions(figures.topics[key], partition, earlier.get(partition.path), on_read)
            figures.log_dirs.append(_of_log_dir(log_dir))
        return figures

    def _add_transactions(
        self, topic: TopicMetrics, partition: Partition, followed: _Followed | None, on_read: OnRead
    ) -> None:
        facts, copy = log_facts(partition), partition.afresh()
        if not facts.segments:
            topic.transactions_known &= not facts.error
            return
        if not (facts.transactional or (followed and followed.open)):
            followed = self._search(copy, facts, followed, on_read)
        if (facts.transactional or (followed and followed.open)) and copy.segments:
            followed = _follow(copy, followed, on_read)
        if followed is None:
            return
        self._followed[partition.path] = followed
        topic.transactions_known &= followed.next_offset >= facts.log_end_offset
        if followed.open:
            first, last = first_batch_time(BatchFinder(copy), followed.open[0]), followed.open[0].timestamp
            topic.open_since = _oldest(topic.open_since, last if first is None else first)

    def _search(self, partition: Partition, facts: LogFacts, earlier: _Followed | None, on_read: OnRead) -> _Followed:
        """Look for a first transaction. The newest snapshot knows of none, so it can only lie after that."""

        def spend(size: int) -> None:
            self._search_left -= size
            on_read(size)

        end = facts.log_end_offset
        start = max(facts.log_start_offset, earlier.next_offset if earlier and earlier.next_offset <= end else 0)
        if start == end or self._search_left <= 0:
            return _Followed(earlier and earlier.era, start, [])
        snapshots = (file.base_offset or 0 for file in partition.files_of(FileKind.PRODUCER_SNAPSHOT))
        start, producers = max([start, *(offset for offset in snapshots if offset <= end)]), Producers()
        reached = catch_up(producers, partition, start, spend, self._search_left)
        return _Followed(_era(partition), reached, producers.open_transactions())


def _oldest(*times: int | None) -> int | None:
    return min((time for time in times if time is not None), default=None)


def _add(topic: TopicMetrics, replica: ReplicaRetention) -> None:
    topic.replicas += 1
    topic.log_bytes += replica.size
    topic.segments += len(replica.segments)
    topic.overdue_bytes += replica.overdue_bytes
    first = next((segment.largest_timestamp for segment in replica.segments if segment.size), None)
    topic.oldest_segment = _oldest(topic.oldest_segment, first)
    for blocker in replica.blockers:
        topic.held_bytes[blocker.code] += blocker.held_bytes
    if cleaner := replica.compaction:
        topic.uncleaned_bytes = (topic.uncleaned_bytes or 0) + cleaner.uncleaned_bytes
        topic.uncleaned_since = _oldest(topic.uncleaned_since, cleaner.uncleaned_since)


def _era(partition: Partition) -> object:
    return [(active.base_offset, active.log.inode) for active in partition.segments[-1:]], partition.leader_epochs[-1:]


def _follow(partition: Partition, earlier: _Followed | None, on_read: OnRead) -> _Followed:
    era, end = _era(partition), partition.log_end_offset
    if earlier is None or earlier.era != era or earlier.next_offset > end:
        return _Followed(era, end, producer_state(partition, on_read).producers.open_transactions())
    if earlier.next_offset == end:
        return earlier
    producers = Producers(earlier.open)
    reached = catch_up(producers, partition, earlier.next_offset, on_read)
    return _Followed(era, reached, producers.open_transactions())


def _of_log_dir(log_dir: LogDir) -> LogDirMetrics:
    facts, files = [log_facts(partition) for partition in log_dir.partitions.values()], log_dir.files.values()
    total, free = log_dir.space() or (None, None)
    return LogDirMetrics(
        broker=log_dir.broker.id,
        path=log_dir.path,
        disk_bytes=sum(each.disk_bytes for each in facts) + sum(file.allocated for file in files),
        service_log_bytes=sum(file.size for file in log_dir.service_logs),
        unreadable_folders=sum(bool(each.error) for each in facts) + bool(log_dir.listing.error),
        total_bytes=total,
        free_bytes=free,
    )
