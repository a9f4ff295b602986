"""A cluster's bytes and segments by topic and by log dir, from one listing of each folder."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from segments.disk.archive.places import unpacked_root
from segments.disk.inventory import Cluster, LogDir
from segments.progress import Progress
from segments.units import plural, wall_clock


@dataclass(frozen=True, slots=True)
class FolderTotal:
    name: str
    topic: str
    partition: int
    stage: str
    segments: int
    log_bytes: int
    disk_bytes: int


@dataclass(frozen=True)
class LogDirTotal:
    id: str
    path: Path
    broker: int | None
    partitions: int
    segments: int
    log_bytes: int
    disk_bytes: int
    service_log_bytes: int
    volume_bytes: int | None
    volume_used_bytes: int | None
    _folders: tuple[FolderTotal, ...]

    @property
    def folders(self) -> tuple[FolderTotal, ...]:
        return self._folders


@dataclass(frozen=True)
class TopicTotal:
    """A topic's totals. Sizes count every replica at hand, and leave out the folders that were set aside."""

    name: str
    internal: bool
    partitions: int
    replicas: int
    set_aside: int
    segments: int
    log_bytes: int


@dataclass(frozen=True)
class Totals:
    counted_at: int
    partitions: int
    segments: int
    log_bytes: int
    disk_bytes: int
    log_dirs: tuple[LogDirTotal, ...]
    topics: tuple[TopicTotal, ...]


def count(cluster: Cluster, progress: Progress) -> Totals:
    partitions = list(cluster.partitions)
    for done, partition in enumerate(partitions):
        progress(done, len(partitions), f"{partition.name} has {plural(partition.usage.segments, 'segment')}")
    log_dirs = tuple(map(_count_log_dir, cluster.log_dirs))
    declared = cluster.sandbox_state.topics if cluster.sandbox_state else ()  # also those without a folder
    by_topic: dict[str, list[FolderTotal]] = {topic.name: [] for topic in declared}
    for log_dir in log_dirs:
        for folder in log_dir.folders:
            by_topic.setdefault(folder.topic, []).append(folder)
    topics = tuple(_count_topic(name, folders) for name, folders in sorted(by_topic.items()))
    return Totals(
        counted_at=wall_clock(),
        partitions=sum(topic.partitions for topic in topics),
        segments=sum(log_dir.segments for log_dir in log_dirs),
        log_bytes=sum(log_dir.log_bytes for log_dir in log_dirs),
        disk_bytes=sum(log_dir.disk_bytes for log_dir in log_dirs),
        log_dirs=log_dirs,
        topics=topics,
    )


def is_internal(topic: str) -> bool:
    return topic.startswith("__")


def skew(sizes: Iterable[int]) -> float | None:
    """The largest against the mean: 1 is even."""
    values = list(sizes)
    return max(values) * len(values) / sum(values) if len(values) > 1 and any(values) else None


def _count_log_dir(log_dir: LogDir) -> LogDirTotal:
    partitions = log_dir.partitions.values()
    folders = tuple(FolderTotal(p.name, p.topic, p.index, p.stage, **p.usage._asdict()) for p in partitions)
    files = log_dir.files.values()
    volume = None
    with suppress(OSError):
        volume = None if unpacked_root(log_dir.path) else shutil.disk_usage(log_dir.path)
    return LogDirTotal(
        id=log_dir.id,
        path=log_dir.path,
        broker=log_dir.broker.id,
        partitions=len(folders),
        segments=sum(folder.segments for folder in folders),
        log_bytes=sum(folder.log_bytes for folder in folders),
        disk_bytes=sum(folder.disk_bytes for folder in folders) + sum(file.allocated for file in files),
        service_log_bytes=sum(file.size for file in log_dir.service_logs),
        volume_bytes=volume.used + volume.free if volume else None,
        volume_used_bytes=volume.used if volume else None,
        _folders=folders,
    )


def _count_topic(name: str, folders: list[FolderTotal]) -> TopicTotal:
    in_service = [folder for folder in folders if not folder.stage]
    return TopicTotal(
        name=name,
        internal=is_internal(name),
        partitions=len({folder.partition for folder in in_service}),
        replicas=len(in_service),
        set_aside=len(folders) - len(in_service),
        segments=sum(folder.segments for folder in in_service),
        log_bytes=sum(folder.log_bytes for folder in in_service),
    )
