"""Judges a rescue by its written snapshot and by the folders as they would be. It uses nothing of the planner."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from segments.disk.files import describe_file, parse_file
from segments.disk.inventory import Broker, Partition
from segments.disk.metadata import MetadataReader
from segments.disk.segment import Segment
from segments.doctor.changes import Commit
from segments.doctor.verify.proposal import rejection
from segments.format import checkpoints, names
from segments.format.batch import Batch
from segments.format.properties import parse_properties, to_integer
from segments.policy.config.effective import Layers, log_config
from segments.replay.metadata import ClusterImage, PartitionImage

_KAFKA_DELETES_ALL = {"log.retention.ms": "1", "log.retention.bytes": "1", "log.cleanup.policy": "compact,delete"}


class RescueProposal(NamedTuple):
    """A rescue's changes, and what its plan promises."""

    brokers: Sequence[Broker]
    commits: Sequence[Commit]
    partitions: Collection[tuple[str, int]]  # those that it rescues; all others stay as they are
    keeps_all: Collection[str]  # the topics whose settings are unknown
    earlier: Partition | None  # the metadata that it builds on


class _Copy(NamedTuple):
    """A partition folder that is in service afterwards."""

    broker: int | None
    path: Path
    topic_id: str | None
    last_epoch: int | None
    end_offset: int
    last_producer_id: int


def verify_rescue(proposal: RescueProposal, staged: Mapping[Path, Path]) -> None:
    """Raise if Kafka, started on the result, would set a rescued folder aside, cut it, or forget other metadata."""
    after = _After(proposal.commits, staged)
    path, image, voters = _snapshot(proposal.brokers, after)
    _require_one_cluster(proposal.brokers, after, voters, path)
    copies = _copies(proposal, after)
    for key, of_partition in copies.items():
        if fault := _partition_fault(image, key, of_partition):
            raise rejection(path, fault)
    for topic in proposal.keeps_all:
        config = log_config(Layers(topic=image.topic_configs(topic), static=_KAFKA_DELETES_ALL))
        if config.compact or config.retention_ms >= 0 or config.retention_bytes >= 0:
            raise rejection(path, f"Kafka could delete records of {topic}, whose settings are unknown")
    if proposal.earlier and (fault := _forgotten(proposal, image, copies)):
        raise rejection(path, fault)


class _After:
    """The files as the commits leave them. A path is always the one from before the rescue."""

    def __init__(self, commits: Sequence[Commit], staged: Mapping[Path, Path]) -> None:
        changes = {commit.folder / change.name: change for commit in commits for change in commit.changes}
        self.written = {path: staged[path] for path, change in changes.items() if change.content}
        self.renamed = {path: change.renamed_to for path, change in changes.items() if change.renamed_to}
        self.removed = changes.keys() - self.written.keys() - self.renamed.keys()
        self.rewritten_logs = {path.parent for path in self.written if path.suffix == ".log"}
        for path in self.removed:
            if names.METADATA_FOLDER not in (path.name, path.parent.name) and any(map(os.path.getsize, _logs(path))):
                raise rejection(path, "it holds records, and would be removed")
        for path, new in self.written.items():
            if path.suffix == ".log" and path.exists():
                _require_only_appended(path, new)

    def content(self, path: Path) -> Path:
        return self.written.get(path, path)

    def name(self, path: Path) -> str | None:
        return None if path in self.removed else self.renamed.get(path, path.name)


def _logs(path: Path) -> list[Path]:
    return [path] if path.suffix == ".log" else list(path.glob("*.log"))


def _segment(path: Path, name: str) -> Segment:
    """The file at `path`, read as a segment or snapshot called `name`."""
    return Segment(describe_file(path.parent, name, os.stat(path))._replace(name=path.name))


def _require_only_appended(old: Path, new: Path) -> None:
    before, after = (_segment(path, old.name).batches() for path in (old, new))
    kept = (item for item in before if isinstance(item, Batch))
    end = -1
    for batch in after:
        earlier = next(kept, batch)
        if not isinstance(batch, Batch) or earlier != batch or batch.base_offset <= end:
            raise rejection(old, f"it is not the old log with batches added, at position {batch.position}")
        end = batch.last_offset
    if next(kept, None):
        raise rejection(old, "it lacks batches of the old log")


def _snapshot(brokers: Sequence[Broker], after: _After) -> tuple[Path, ClusterImage, Mapping[int, str]]:
    """The one snapshot that every node has, with its image and its voters."""
    found = []
    for broker in brokers:
        folders = {log_dir.path / names.METADATA_FOLDER for log_dir in broker.log_dirs}
        own = [path for path in after.written if path.parent in folders and path.suffix == ".checkpoint"]
        left = [path for folder in folders - after.removed for path in folder.glob("0*") if after.name(path)]
        if len(own) != 1 or left:
            raise rejection(min(folders), "the node would not have the new snapshot alone")
        found += own
    path = found[0]
    if any(
        each.name != path.name or not filecmp.cmp(after.content(each), after.content(path), False) for each in found
    ):
        raise rejection(path, "it differs between the nodes")
    reader = MetadataReader(Partition(brokers[0].log_dirs[0], "", ()))
    image, file = reader.load([_segment(after.content(path), path.name).log])
    if file is None or reader.problems or "metadata.version" not in image.features:
        raise rejection(path, "it does not read back as a whole snapshot")
    return path, image, reader.voters


def _require_one_cluster(brokers: Sequence[Broker], after: _After, voters: Mapping[int, str], path: Path) -> None:
    cluster_ids, homes = set(), {}
    for log_dir in (each for broker in brokers for each in broker.log_dirs):
        meta = parse_file(after.content(log_dir.path / names.META_PROPERTIES), parse_properties)
        cluster_ids.add(meta.get("cluster.id"))
        if log_dir.path / names.METADATA_FOLDER / path.name in after.written:
            homes[to_integer(meta.get("node.id"))] = meta.get("directory.id")
    if len(cluster_ids) != 1 or None in cluster_ids:
        raise rejection(path, "the log dirs would not have one cluster id")
    if any(homes.get(id) != directory_id for id, directory_id in voters.items()):
        raise rejection(path, "a voter would not have the directory id that it records")


def _copies(proposal: RescueProposal, after: _After) -> dict[tuple[str, int], list[_Copy]]:
    """The folders in service afterwards, of each partition that is rescued or written to."""
    folders = defaultdict(list)
    for folder in (each for broker in proposal.brokers for each in broker.partitions if not each.is_metadata):
        name = names.parse_folder_name(after.name(folder.path) or "")
        if name and not name.stage:
            folders[name.topic, name.partition].append(folder)
    return {
        key: [_read(folder, after) for folder in found]
        for key, found in folders.items()
        if key in proposal.partitions or any(folder.path in after.rewritten_logs for folder in found)
    }


def _read(folder: Partition, after: _After) -> _Copy:
    named = ((after.name(file.path) or "", file.path) for file in folder.files.values())
    segments = [
        _segment(after.content(path), name) for name, path in sorted(named) if re.fullmatch(r"[0-9]+\.log", name)
    ]
    last = next(filter(None, (segment.tail.last_batch for segment in reversed(segments))), None)
    topic_id = parse_file(after.content(folder.path / names.PARTITION_METADATA), checkpoints.parse_partition_metadata)
    end = segments[-1].next_offset if segments else 0
    epoch, producer_id = (last.leader_epoch, last.producer_id) if last else (None, -1)
    return _Copy(folder.log_dir.broker.id, folder.path, topic_id, epoch, end, producer_id)


def _partition_fault(image: ClusterImage, key: tuple[str, int], copies: Sequence[_Copy]) -> str | None:
    name, state = f"{key[0]}-{key[1]}", image.partition(*key)
    if state is None:
        return f"it lacks {name}"
    if len({copy.broker for copy in copies}) < len(copies):
        return f"a broker would have {name} twice"
    for copy in copies:
        if copy.topic_id != image.topics[key[0]].id or copy.broker not in state.replicas:
            return f"Kafka would set {copy.path} aside"
        if copy.last_producer_id >= image.next_producer_id:
            return f"the producer id {copy.last_producer_id} of {copy.path} would be given out again"
    latest = max((copy.last_epoch for copy in copies if copy.last_epoch is not None), default=-1)
    if latest >= state.leader_epoch:
        return f"{name} has records of leader epoch {latest}, which is not below its own"
    ends = {copy.broker: copy.end_offset for copy in copies if copy.last_epoch in (latest, None)}
    complete = {broker for broker, end in ends.items() if end == max(ends.values())}
    leaders = {*state.isr, *state.elr, *state.last_known_elr}
    return None if leaders and leaders <= complete else f"a replica of {name} that is behind could lead, or none could"


def _forgotten(proposal: RescueProposal, image: ClusterImage, changed: Collection[tuple[str, int]]) -> str | None:
    """What the snapshot lacks of the earlier metadata, outside the rescued topics."""
    assert proposal.earlier
    reader = MetadataReader(proposal.earlier)
    earlier, _ = reader.load(reader.snapshots[::-1])
    for _, _, _, message in reader.log():
        earlier.apply(message)
    rescued = {topic for topic, _ in proposal.partitions}
    for name, topic in earlier.topics.items():
        if name not in rescued:
            kept = (index for index in topic.partitions if (name, index) not in changed)
            is_same = all(_alike(image.partition(name, index), topic.partitions[index]) for index in kept)
            if not is_same or image.topic_configs(name) != earlier.topic_configs(name):
                return f"it changes topic {name}"
    is_whole = earlier.brokers == image.brokers and earlier.controllers == image.controllers
    return None if is_whole and earlier.next_producer_id <= image.next_producer_id else "it forgets nodes or producers"


def _alike(new: PartitionImage | None, old: PartitionImage) -> bool:
    """An old metadata.version records no log dirs, and Kafka's snapshots of it write them as unknown."""
    return new is not None and new._replace(directories=()) == old._replace(directories=())
