"""Where the bytes are, how fast they grow, and when the disk will be full."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from segments import units
from segments.disk.inventory import Broker, LogDir, Partition, Topic
from segments.disk.uploads import uploads_of
from segments.format.names import METADATA_TOPIC, FileKind
from segments.insight.capacity import growth
from segments.insight.capacity.service_logs import Hints, ServiceLogs, device_of, find_service_logs
from segments.insight.caveats import Caveat
from segments.insight.missing import unread_folders
from segments.insight.retention.blockers import ReplicaContext
from segments.insight.retention.cleaner import Cleaner, bytes_to_tell_if_stopped, retention_is_stopped
from segments.insight.retention.facts import READ_BUDGET, Budget, log_facts
from segments.insight.settings.sources import Settings
from segments.parallel import default_threads, ordered_map
from segments.policy.retention import plan_retention
from segments.progress import OnRead

LOCAL_RETENTION = units.DAY
_SAMPLE_BYTES = 32 << 20  # over all topics
Item = TypeVar("Item")
Key = TypeVar("Key")


class ReplicaUse(NamedTuple):
    """The disk use of one replica.

    `log_bytes` are the `.log` files in service, as Kafka reports them; `disk_bytes` is what `du` counts.
    """

    broker: int | None
    log_dir: Path
    topic: str
    partition: int
    log_bytes: int
    disk_bytes: int
    segments: int
    growth_per_day: int | None
    levels_off_at: int | None
    limited_by: str
    uncleaned_bytes: int
    uncleaned_since: int | None
    tierable_bytes: int


class TopicUse(NamedTuple):
    """A topic's disk use, over the replicas at hand. `skew` is how far the largest partition lies above the mean."""

    topic: str
    partitions: int
    replicas: int
    log_bytes: int
    disk_bytes: int
    segments: int
    growth_per_day: int | None
    levels_off_at: int | None
    limited_by: str
    compression_ratio: float | None
    codecs: tuple[str, ...]
    sampled_bytes: int
    uncleaned_bytes: int
    uncleaned_since: int | None
    tierable_bytes: int
    skew: float
    assumed: bool
    remote_bytes: int | None  # each upload once, whatever the replicas; None where no store was given


class DiskUse(NamedTuple):
    """A log dir's disk use. The last five fields are those of its file system, which other log dirs may share."""

    broker: int | None
    log_dir: Path
    replicas: int
    segments: int
    log_bytes: int
    disk_bytes: int
    set_aside_bytes: int
    service_log_bytes: int
    growth_per_day: int | None
    levels_off_at: int | None
    total_bytes: int | None
    free_bytes: int | None
    fills: str  # yes, never or unknown
    days_until_full: float | None
    days_without_retention: float | None


class _FileSystemForecast(NamedTuple):
    total_bytes: int | None
    free_bytes: int | None
    fills: str
    days_until_full: float | None
    days_without_retention: float | None


class BrokerUse(NamedTuple):
    broker: int | None
    replicas: int
    log_bytes: int
    disk_bytes: int
    disk_skew: float


class Capacity(NamedTuple):
    """A cluster's disk use, with the fields of `capacity --json`."""

    cluster: str | None
    now: int
    log_bytes: int
    disk_bytes: int
    segments: int
    growth_per_day: int | None
    levels_off_at: int | None
    days_until_full: float | None
    broker_skew: float
    local_retention_ms: int
    tierable_bytes: int
    remote_bytes: int | None
    brokers: tuple[BrokerUse, ...]
    disks: tuple[DiskUse, ...]
    topics: tuple[TopicUse, ...]
    partitions: tuple[ReplicaUse, ...]
    service_logs: tuple[ServiceLogs, ...]
    incomplete_because: tuple[Caveat, ...]
    notes: tuple[str, ...]

    def projection(self, days: float) -> int:
        """The `.log` bytes after so many days, each replica growing until it levels off."""
        added = (
            min((use.growth_per_day or 0) * days, float("inf") if (room := _room(use)) is None else room)
            for use in self.partitions
        )
        return self.log_bytes + round(sum(added))


def measure_capacity(
    settings: Settings,
    now: int,
    *,
    local_retention_ms: int = LOCAL_RETENTION,
    hints: Hints | None = None,
    threads: int | None = None,
    on_read: OnRead | None = None,
) -> Capacity:
    """Measure what uses a cluster's disks, how fast that grows, and when they fill.

    `local_retention_ms` asks what tiered storage would take off the disks. `hints` say where service logs are.
    """
    cluster, on_read, budget = settings.cluster, on_read or (lambda _: None), Budget(READ_BUDGET)

    def measure(replica: _Replica, report: OnRead) -> ReplicaUse:
        return _of_replica(replica, local_retention_ms, report)

    waiting = (each for broker in cluster.brokers for each in _of_broker(settings, broker, now, budget, on_read))
    replicas = list(ordered_map(measure, waiting, threads or default_threads(), on_read, lambda each: each.to_read))
    by_topic, by_log_dir = _grouped(replicas, lambda use: use.topic), _grouped(replicas, lambda use: use.log_dir)
    sample = min(max(_SAMPLE_BYTES // max(len(by_topic), 1), 4096), 1 << 20)
    topics = []
    for name, uses in by_topic.items():
        topics.append(_of_topic(settings, cluster.topics[name], uses, sample))
        on_read(topics[-1].sampled_bytes)

    file_systems = _grouped(cluster.log_dirs, lambda each: device_of(each.path) or each.path).values()
    forecasts: dict[LogDir, _FileSystemForecast] = {}
    for shared in file_systems:
        uses = [use for log_dir in shared for use in by_log_dir.get(log_dir.path, [])]
        forecasts |= dict.fromkeys(shared, _file_system_forecast(shared[0], uses))
    disks = [_of_disk(log_dir, by_log_dir.get(log_dir.path, []), forecasts[log_dir]) for log_dir in cluster.log_dirs]
    brokers = []
    for broker in cluster.brokers:
        own = [disk for disk in disks if any(disk.log_dir == log_dir.path for log_dir in broker.log_dirs)]
        sizes, count = [disk.log_bytes for disk in own], sum(disk.replicas for disk in own)
        brokers.append(BrokerUse(broker.id, count, sum(sizes), sum(disk.disk_bytes for disk in own), _skew(sizes)))

    service_logs, notes = find_service_logs(cluster, hints or Hints())
    notes += filter(None, (settings.caveat(name) for name in by_topic if name != METADATA_TOPIC))
    notes += filter(None, [settings.absent_brokers()])
    errors = filter(None, (log_facts(partition).error for partition in cluster.partitions))
    reasons = (*unread_folders(cluster), *(Caveat("unreadable", error) for error in errors))
    if cluster.remote and (lacking := uploads_of(cluster).lacking):
        reasons += (Caveat("remote", f"Remote storage may hold more. {lacking}"),)
    notes += [reason.message for reason in reasons]
    if unknown := sum(use.growth_per_day is None for use in replicas):
        notes.append(
            f"Growth leaves out {units.plural(unknown, 'replica')} whose timestamps span less than "
            f"{units.duration(growth.SHORTEST_SPAN)}, or are missing."
        )
    if any(len(shared) > 1 for shared in file_systems):
        notes.append("Some log dirs share a file system, so its free space and its days are those of all of them.")
    return Capacity(
        cluster=cluster.id,
        now=now,
        log_bytes=sum(disk.log_bytes for disk in disks),
        disk_bytes=sum(disk.disk_bytes for disk in disks),
        segments=sum(disk.segments for disk in disks),
        growth_per_day=_growth(replicas),
        levels_off_at=_level(replicas),
        days_until_full=min((d.days_until_full for d in disks if d.days_until_full is not None), default=None),
        broker_skew=_skew([broker.log_bytes for broker in brokers]),
        local_retention_ms=local_retention_ms,
        tierable_bytes=sum(use.tierable_bytes for use in replicas),
        remote_bytes=sum(topic.remote_bytes or 0 for topic in topics) if cluster.remote else None,
        brokers=tuple(brokers),
        disks=tuple(disks),
        topics=tuple(sorted(topics, key=lambda topic: (-topic.log_bytes, topic.topic))),
        partitions=tuple(replicas),
        service_logs=tuple(service_logs),
        incomplete_because=reasons,
        notes=tuple(dict.fromkeys(notes)),
    )


class _Replica(NamedTuple):
    context: ReplicaContext
    until: int  # the end of the time over which its growth is taken
    to_read: int  # the bytes that the budget allows for the search for damage


def _of_broker(settings: Settings, broker: Broker, now: int, budget: Budget, on_read: OnRead) -> Iterable[_Replica]:
    partitions, last_write = [partition for partition in broker.partitions if not partition.stage], 0
    for partition in partitions:
        on_read(0)
        last_write = max(last_write, growth.last_write(log_facts(partition), now))
    # The time since a broker stopped says nothing of its traffic.
    until = now if broker.running else min(now, last_write)
    for partition in partitions:
        on_read(0)
        context = ReplicaContext.of(partition, settings, now)
        size = 0 if partition.is_metadata else bytes_to_tell_if_stopped(context)
        yield _Replica(context, until, size if budget.take(size) else 0)


def _of_replica(replica: _Replica, local_retention_ms: int, on_read: OnRead) -> ReplicaUse:
    context, until, to_read = replica
    partition, facts = context.partition, context.facts
    is_metadata = partition.topic == METADATA_TOPIC
    compacted = context.config.compact and facts.segments and not is_metadata
    cleaner = Cleaner(context, facts.log_end_offset).state() if compacted else None
    # What has been compacted no longer shows how fast it was written.
    rate = growth.growth_per_day(facts, until, cleaner.first_dirty_offset if cleaner and cleaner.clean_bytes else 0)
    if is_metadata:
        level = growth.metadata_plateau(context, rate)
    elif retention_is_stopped(context, READ_BUDGET if to_read else 0, on_read):
        level = growth.Plateau(None, "blocked")
    else:
        level = growth.plateau(context, rate, cleaner)
    return ReplicaUse(
        broker=partition.log_dir.broker.id,
        log_dir=partition.log_dir.path,
        topic=partition.topic,
        partition=partition.index,
        log_bytes=facts.size,
        disk_bytes=facts.disk_bytes,
        segments=len(facts.segments),
        growth_per_day=rate,
        levels_off_at=level.size,
        limited_by=level.limited_by,
        uncleaned_bytes=cleaner.uncleaned_bytes if cleaner else 0,
        uncleaned_since=cleaner.uncleaned_since if cleaner else None,
        tierable_bytes=_tierable(context, local_retention_ms),
    )


def _tierable(context: ReplicaContext, local_retention_ms: int) -> int:
    """What a check would free with tiering, beyond what it frees anyway. Internal topics are not tiered."""
    config, state = context.config, context.facts.state
    if config.compact or not state.segments or context.partition.topic.startswith("__"):
        return 0
    tiered = config._replace(
        remote_storage_enable=True, remote_log_copy_disable=False, local_retention_ms=local_retention_ms
    )
    anyway, with_tiers = (len(plan_retention(state, each, context.now).deletions) for each in (config, tiered))
    return sum(segment.size for segment in state.segments[anyway:with_tiers])


def _of_topic(settings: Settings, folders: Topic, uses: list[ReplicaUse], sample: int) -> TopicUse:
    one_each: list[Partition] = [max(copies, key=lambda c: log_facts(c).size) for copies in folders.replicas.values()]
    compression = growth.sample_compression([each for each in one_each if log_facts(each).size], sample)
    unbounded = [use for use in uses if use.levels_off_at is None]
    return TopicUse(
        topic=folders.name,
        partitions=len(folders.replicas),
        replicas=len(uses),
        log_bytes=sum(use.log_bytes for use in uses),
        disk_bytes=sum(use.disk_bytes for use in uses),
        segments=sum(use.segments for use in uses),
        growth_per_day=_growth(uses),
        levels_off_at=_level(uses),
        limited_by=max(unbounded or uses, key=lambda use: use.log_bytes).limited_by,
        compression_ratio=compression.ratio,
        codecs=compression.codecs,
        sampled_bytes=compression.sampled_bytes,
        uncleaned_bytes=sum(use.uncleaned_bytes for use in uses),
        uncleaned_since=min((use.uncleaned_since for use in uses if use.uncleaned_since is not None), default=None),
        tierable_bytes=sum(use.tierable_bytes for use in uses),
        skew=_skew([log_facts(each).size for each in one_each]),
        assumed=folders.name != METADATA_TOPIC and settings.is_assumed(folders.name),
        remote_bytes=_remote_bytes(one_each) if settings.cluster.remote else None,
    )


def _remote_bytes(partitions: list[Partition]) -> int:
    uploads = (upload for each in partitions for upload in uploads_of(each.log_dir.broker.cluster).of(each))
    return sum(upload.size for upload in uploads if upload.is_finished)


def _of_disk(log_dir: LogDir, uses: list[ReplicaUse], forecast: _FileSystemForecast) -> DiskUse:
    set_aside = sum(log_facts(partition).disk_bytes for partition in log_dir.partitions.values() if partition.stage)
    root = sum(file.allocated for file in log_dir.files.values() if file.kind is not FileKind.SERVICE_LOG)
    return DiskUse(
        broker=log_dir.broker.id,
        log_dir=log_dir.path,
        replicas=len(uses),
        segments=sum(use.segments for use in uses),
        log_bytes=sum(use.log_bytes for use in uses),
        disk_bytes=sum(use.disk_bytes for use in uses) + set_aside + root,
        set_aside_bytes=set_aside,
        service_log_bytes=sum(file.size for file in log_dir.service_logs),
        growth_per_day=_growth(uses),
        levels_off_at=_level(uses),
        **forecast._asdict(),
    )


def _file_system_forecast(log_dir: LogDir, uses: list[ReplicaUse]) -> _FileSystemForecast:
    if (space := log_dir.space()) is None:
        return _FileSystemForecast(None, None, "unknown", None, None)
    total, free = space
    days = growth.days_until_full(free, [(use.growth_per_day or 0, _room(use)) for use in uses])
    # "Never" must hold however fast the replicas of unknown growth turn out to be.
    at_worst = [(1 if use.growth_per_day is None else use.growth_per_day, _room(use)) for use in uses]
    fills = "yes"
    if days is None:
        fills = "never" if growth.days_until_full(free, at_worst) is None else "unknown"
    return _FileSystemForecast(total, free, fills, days, growth.days_until_full(free, [(_growth(uses) or 0, None)]))


def _room(use: ReplicaUse) -> int | None:
    return None if use.levels_off_at is None else max(use.levels_off_at - use.log_bytes, 0)


def _growth(uses: Sequence[ReplicaUse]) -> int | None:
    known = [use.growth_per_day for use in uses if use.growth_per_day is not None and use.log_bytes]
    return sum(known) if known or not any(use.log_bytes for use in uses) else None


def _level(uses: Sequence[ReplicaUse]) -> int | None:
    """The total size at which these replicas level off. One without a limit that does not grow stays as it is."""
    levels = [
        use.log_bytes if use.levels_off_at is None and use.growth_per_day == 0 else use.levels_off_at for use in uses
    ]
    return None if None in levels else sum(filter(None, levels))


def _skew(sizes: Sequence[int]) -> float:
    return round(max(sizes) * len(sizes) / sum(sizes) - 1, 3) if any(sizes) else 0.0


def _grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
