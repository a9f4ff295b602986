"""The part of a tiered partition that is only in remote storage.

A `Partition` holds local files alone. Only readers ask `whole_log` for one that begins with its remote segments, so
nothing that forecasts, repairs or measures a disk can take those for local ones.
"""

import os
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from segments.disk.files import File, Stored
from segments.disk.inventory import Cluster, Partition
from segments.disk.lookup import seek
from segments.disk.metadata import NO_TOPIC, cluster_metadata
from segments.disk.remote_store import RemoteStore, segment_id, store_of
from segments.disk.segment import SMALL_CHUNK, Segment
from segments.disk.uploads import Upload, uploads_of
from segments.format import names
from segments.format.batch import Batch
from segments.replay.epochs import LeaderEpochs


class RemoteSegment(NamedTuple):
    """A finished upload, with the offsets that a broker serves from it. `segment` is None if the copy lacks it."""

    upload: Upload
    offsets: range
    segment: Segment | None


class WholeLog(Partition):
    """A tiered partition whose segments begin with the remote ones. `start` is the broker's log start offset."""

    def __init__(self, local: Partition, start: int, remote: list[RemoteSegment]) -> None:
        super().__init__(local.log_dir, local.name, local.only)
        self.local, self.start, self.remote = local, start, remote

    @classmethod
    def of(cls, local: Partition, served: list[tuple[Upload, range]], store: RemoteStore) -> "WholeLog":
        found = [
            RemoteSegment(one, offsets, store.segment(one.id, one.start_offset, one.size)) for one, offsets in served
        ]
        return cls(local, whole_log_start(local), found)

    @cached_property
    def files(self) -> dict[str, File]:
        remote = (file for each in self.remote if each.segment for file in each.segment.files)
        return {file.name: file for file in remote} | self.local.files

    @cached_property
    def joined(self) -> list[tuple[Segment, int]]:
        """The remote segments that are read, each with the offset at which it gives way.

        Each leader rolls its own segments, so uploads overlap each other and the local log. The later one is read.
        """
        chosen: list[RemoteSegment] = []
        limit = self.local.segments[0].base_offset if self.local.segments else 1 << 63
        for each in (each for each in self.remote if each.segment and each.offsets):
            reached = chosen[-1].offsets.stop if chosen else self.start
            if reached < min(each.offsets.stop, limit) and each.upload.start_offset < limit:
                if chosen and chosen[-1].upload.start_offset == each.upload.start_offset:
                    chosen.pop()
                chosen.append(each)
        bases = [*(each.upload.start_offset for each in chosen[1:]), limit]
        stops = (min(each.offsets.stop, base) for each, base in zip(chosen, bases, strict=False))
        return [
            (each.segment if stop > each.upload.end_offset else _cut(each.segment, stop), stop)
            for each, stop in zip(chosen, stops, strict=True)
            if each.segment
        ]

    @cached_property
    def segments(self) -> list[Segment]:
        return [segment for segment, _ in self.joined] + self.local.segments

    @property
    def log_start_offset(self) -> int:
        return max(self.start, super().log_start_offset)

    @property
    def gaps(self) -> list[range]:
        """The offsets below the local log that no segment in the copy holds."""
        starts = [self.start, *(stop for _, stop in self.joined)]
        stops = [*(segment.base_offset for segment, _ in self.joined), self.local.log_start_offset]
        return list(filter(None, map(range, starts, stops)))

    def afresh(self) -> "WholeLog":
        return WholeLog(self.local.afresh(), self.start, self.remote)

    def forget(self) -> None:
        self.local.forget()
        for cached in ("listing", "files", "joined", "segments"):
            self.__dict__.pop(cached, None)


def whole_log(partition: Partition) -> Partition:
    """The partition with its remote segments, if it has any and a copy of the store was given."""
    cluster = partition.log_dir.broker.cluster
    if cluster.remote is None or not (uploads := served_uploads(partition)):
        return partition
    return WholeLog.of(partition, uploads, store_of(cluster))


def served_uploads(partition: Partition) -> list[tuple[Upload, range]]:
    """The finished uploads, each with the offsets that are part of this replica's log. Those may be none."""
    uploads = [each for each in uploads_of(partition.log_dir.broker.cluster).of(partition) if each.is_finished]
    if not uploads or partition.stage or partition.only is not None or _is_set_to_tier(partition) is False:
        return []
    history, start = LeaderEpochs(partition.leader_epochs), whole_log_start(partition)
    # Where the history is lost, nothing speaks against an upload.
    known_from = max(start, history.entries[0].start_offset if history.entries else 1 << 63)
    return [
        (each, range(max(start, each.start_offset), each.shared_with(history, known_from).stop)) for each in uploads
    ]


def whole_log_start(partition: Partition) -> int:
    """The checkpointed log start, unless remote retention has passed it since the checkpoint was written."""
    uploads = uploads_of(partition.log_dir.broker.cluster).of(partition)
    first = min([partition.log_start_offset, *(each.start_offset for each in uploads if each.is_finished)])
    row = partition.checkpointed(names.LOG_START_OFFSETS)
    deleted = (each for each in uploads if each.state.startswith("DELETE"))
    is_passed = row is None or any(each.start_offset < first <= each.end_offset + 1 for each in deleted)
    return max(row or 0, first if is_passed else 0)


def _cut(segment: Segment, offset: int) -> Segment:
    """The segment without its batches from `offset` on."""
    items = segment.batches(seek(segment, offset).position, chunk=SMALL_CHUNK)
    later = (item.position for item in items if isinstance(item, Batch) and item.last_offset >= offset)
    log = segment.log._replace(size=next(later, segment.size), stored=Stored(segment.log.path.name, 0))
    return Segment(log, segment.index, segment.time_index, segment.txn_index)


def owner_of_remote(cluster: Cluster, path: Path) -> tuple[Upload, list[Partition]] | None:
    """The upload that a file of the store belongs to, and the replicas at hand of its partition."""
    id = segment_id(path) if cluster.remote and path.is_relative_to(cluster.remote) else None
    upload = uploads_of(cluster).by_id.get(id) if id else None
    if upload is None or upload.topic not in cluster.topics:
        return None
    copies = cluster.topics[upload.topic].replicas.get(upload.partition, [])
    return upload, [copy for copy in copies if copy.topic_id == upload.topic_id]


def local_part(partition: Partition) -> Partition:
    return partition.local if isinstance(partition, WholeLog) else partition


def remote_offsets(partition: Partition) -> range:
    """The offsets that a broker serves from remote storage. Even an empty range starts at the log start offset.

    A tiered log starts at its checkpointed row, wherever its files start. Any other log has a row below its files only
    until the next checkpoint is written.
    """
    if isinstance(partition, WholeLog):
        return range(partition.start, partition.local.log_start_offset)
    local, row = partition.log_start_offset, partition.checkpointed(names.LOG_START_OFFSETS)
    is_remote = row is not None and row < local and partition.only is None and is_tiered(partition)
    return range((row or 0) if is_remote else local, local)


def unread_offsets(partition: Partition) -> list[range]:
    """The offsets of the log that are in remote storage, and cannot be read here."""
    return partition.gaps if isinstance(partition, WholeLog) else list(filter(None, [remote_offsets(partition)]))


def remote_note(partition: Partition, offsets: range) -> str:
    """Why these `unread_offsets` cannot be read."""
    cluster = partition.log_dir.broker.cluster
    these = f"Offsets {offsets.start} to {offsets.stop - 1} of {partition.name} are only in remote storage."
    if cluster.remote is None:
        return (
            f"{these} The broker serves them. To read them here, give read or serve a copy of the store with --remote."
        )
    if not isinstance(partition, WholeLog) and served_uploads(partition):
        return these
    if not (uploads := uploads_of(cluster)).knows(partition):
        return f"{these} They cannot be found there. {uploads.lacking or 'The folder has no topic id.'}"
    return f"{these} No segment in {cluster.remote} holds them. A check tells more."


def _is_set_to_tier(partition: Partition) -> bool | None:
    metadata = cluster_metadata(partition.log_dir.broker.cluster, only=NO_TOPIC)
    if metadata and partition.topic in metadata.image.topics:
        return metadata.image.topic_configs(partition.topic).get("remote.storage.enable", "").lower() == "true"
    return None


def is_tiered(partition: Partition) -> bool:
    if (is_set := _is_set_to_tier(partition)) is not None:
        return is_set
    # Only a broker with tiered storage makes this folder.
    return any(os.path.isdir(log_dir.path / names.REMOTE_INDEX_CACHE) for log_dir in partition.log_dir.broker.log_dirs)
