"""The changes to files and folders that go with a new snapshot, in an order that is safe to interrupt.

The folders come first. Under the old metadata, a start would only set them aside again. Then each node gets the
snapshot, which outranks its old log from that moment, and only then does the old log go.
"""

import os
from base64 import urlsafe_b64decode
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from segments import units
from segments.disk.inventory import LogDir
from segments.doctor.changes import Change, Commit, Patch, Slice, write_bytes, write_pieces
from segments.doctor.rescue.nodes import Node, derived_id
from segments.doctor.rescue.replica import Replica
from segments.doctor.rescue.result import FileStep
from segments.format import checkpoints, names
from segments.format.checkpoints import EpochEntry, TopicPartition
from segments.format.names import FileKind
from segments.format.properties import encode_meta_properties


class FileChanges:
    """Collects the commits of a rescue, and a step for each that the user should know of."""

    def __init__(self) -> None:
        self.steps: list[FileStep] = []
        self._inside: list[Commit] = []
        self._aside: list[Commit] = []
        self._back: list[Commit] = []
        self._snapshots: list[Commit] = []
        self._old_metadata: list[Commit] = []
        self._log_starts: dict[LogDir, dict[TopicPartition, int]] = defaultdict(dict)

    @property
    def commits(self) -> list[Commit]:
        renames = [*self._aside, *self._checkpoints(), *self._back]
        return [*self._inside, *renames, *self._snapshots, *self._old_metadata]

    def put_in_service(self, replica: Replica, topic: str, topic_id: str, *, was_deleted: bool) -> None:
        """The folder of a topic that `was_deleted` may have been set aside, and renamed back by hand."""
        folder, log_dir = replica.folder, replica.folder.log_dir
        if replica.topic_id is None:
            content = checkpoints.encode_partition_metadata(topic_id)
            self._change(replica, write_bytes(names.PARTITION_METADATA, content))
            self._step("write-topic-id", folder.path, f"Write the topic id {topic_id} into partition.metadata.")
        if not (folder.stage or was_deleted):
            return
        # A folder that was set aside was never closed, whatever the log dir's marker says. Without the index of its
        # last segment, Kafka reads that segment again, and so learns its producers and open transactions.
        last = replica.segments[-1] if replica.segments else None
        is_stale = last and log_dir.clean_shutdown and not replica.contents.is_damaged
        stale_index = names.segment_file_name(last.base_offset, FileKind.INDEX) if last and is_stale else None
        if stale_index in folder.files:
            self._change(replica, Change(stale_index))
        restored = {file.name: file.name.removesuffix(".deleted") for file in replica.revived_files}
        # A log comes last, since a start removes indexes without a log, but cuts at a log without its index.
        for old, new in sorted(restored.items(), key=lambda pair: pair[1].endswith(".log")):
            if new != stale_index and new not in folder.files:
                self._change(replica, Change(old, renamed_to=new))
        if segments := sum(name.endswith(".log") for name in restored.values()):
            self._step("restore-segments", folder.path, f"Take .deleted off {units.plural(segments, 'segment')}.")
        self._log_starts[log_dir][topic, folder.index] = replica.start_offset
        if (name := f"{topic}-{folder.index}") != folder.name:
            self._back.append(Commit(log_dir.path, log_dir.path, (Change(folder.name, renamed_to=name),)))
            self._step("restore-folder", folder.path, f"Rename it to {name}. It holds {units.size(replica.size)}.")

    def set_aside(self, replica: Replica) -> None:
        """Free the name of a folder in service that is not the chosen one."""
        folder, log_dir = replica.folder, replica.folder.log_dir
        self._log_starts[log_dir].setdefault(folder.key, 0)
        if not replica.end_offset and not replica.size:
            change = Change(folder.name)
            self._step("remove-folder", folder.path, "Remove it. It has never held a record.")
        else:
            tags = (
                urlsafe_b64decode(f"{derived_id(replica.topic_id, folder.name, number)}==").hex() for number in count()
            )
            free = (names.set_aside_name(folder.topic, folder.index, "stray", tag) for tag in tags)
            change = Change(folder.name, renamed_to=next(name for name in free if name not in log_dir.partitions))
            self._step(
                "set-aside", folder.path, f"Rename it to {change.renamed_to}. It holds {units.size(replica.size)}."
            )
        self._aside.append(Commit(log_dir.path, log_dir.path, (change,)))

    def append(self, replica: Replica, batches: bytes, epoch: int, count: int) -> None:
        """Add batches of a new leader epoch after the last good one."""
        segment = replica.segments[-1]
        last = segment.tail.last_batch
        kept = [Slice(segment.log, 0, last.position + last.size)] if last else []
        self._change(replica, write_pieces(segment.log.name, [*kept, Patch(0, batches)]))
        rows = [row for row in replica.epochs if row.start_offset < replica.end_offset]
        rows.append(EpochEntry(epoch, replica.end_offset))
        self._change(replica, write_bytes(names.LEADER_EPOCHS, checkpoints.encode_leader_epochs(rows)))
        self._step(
            "write-commits", segment.log.path, f"Append {units.plural(count, 'record')} with the groups' commits."
        )

    def write_identity(self, node: Node, cluster_id: str) -> None:
        for log_dir in node.broker.log_dirs:
            directory_id = node.directory_id(log_dir)
            if log_dir.identity != (1, cluster_id, node.id, directory_id):
                change = write_bytes(names.META_PROPERTIES, encode_meta_properties(cluster_id, node.id, directory_id))
                self._inside.append(Commit(log_dir.path, log_dir.path, (change,)))
                was = log_dir.identity.cluster_id
                other = f" It has the cluster id {was} now." if was not in (None, cluster_id) else ""
                message = f"Write it for KRaft node {node.id} of cluster {cluster_id}.{other}"
                self._step("write-identity", log_dir.path / names.META_PROPERTIES, message)

    def write_metadata(self, node: Node, name: str, offset: int, snapshot: bytes) -> None:
        home = node.home.path
        # Each path is below the log dir, so that the folder is made where it is missing.
        self._snapshots.append(Commit(home, home, (write_bytes(f"{names.METADATA_FOLDER}/{name}", snapshot),)))
        replaced = 0
        for log_dir in node.broker.log_dirs:
            if folder := log_dir.partitions.get(names.METADATA_FOLDER):
                old = sorted(os.listdir(folder.path))
                replaced += len(old)
                if log_dir is not node.home:
                    self._old_metadata.append(Commit(log_dir.path, log_dir.path, (Change(folder.name),)))
                elif old:
                    self._old_metadata.append(Commit(home, folder.path, tuple(map(Change, old))))
        empty_log = (
            names.segment_file_name(offset, kind) for kind in (FileKind.INDEX, FileKind.TIME_INDEX, FileKind.LOG)
        )
        changes = tuple(write_bytes(f"{names.METADATA_FOLDER}/{each}", b"") for each in empty_log)
        self._old_metadata.append(Commit(home, home, changes))
        instead = f", in the place of {units.plural(replaced, 'file')}" if replaced else ""
        self._step("write-snapshot", home / names.METADATA_FOLDER, f"Write {name} and an empty log{instead}.")

    def _checkpoints(self) -> Iterator[Commit]:
        """The rows under a name that changes hands are another folder's. Only the log start must be known."""
        for log_dir, starts in self._log_starts.items():
            for name in names.OFFSET_CHECKPOINTS:
                before = log_dir.checkpoint(name)
                rows = {key: offset for key, offset in before.items() if key not in starts}
                if name == names.LOG_START_OFFSETS:
                    rows |= {key: offset for key, offset in starts.items() if offset}
                if rows != before:
                    change = write_bytes(name, checkpoints.encode_offset_checkpoint(rows))
                    yield Commit(log_dir.path, log_dir.path, (change,))

    def _change(self, replica: Replica, change: Change) -> None:
        self._inside.append(Commit(replica.folder.log_dir.path, replica.folder.path, (change,)))

    def _step(self, code: str, path: Path, message: str) -> None:
        self.steps.append(FileStep(code, path, message))


def next_snapshot_id(nodes: Sequence[Node], voted_epochs: Sequence[int]) -> tuple[int, int]:
    """An end offset and an epoch above those of every old metadata log, so that Kafka prefers the snapshot.

    Where no node has any, the epoch is 0. So if a quorum lives on elsewhere, this snapshot never replaces its log.
    """
    offset, epoch = 0, max(voted_epochs, default=0)
    for folder in filter(None, (node.broker.metadata_partition for node in nodes)):
        parsed = [names.parse_file_name(name) for name in folder.files]
        offset = max(offset, folder.log_end_offset, *(each.base_offset or 0 for each in parsed))
        epochs = [*(each.epoch or 0 for each in parsed), *(row.epoch for row in folder.leader_epochs)]
        epoch = max(epoch, folder.last_batch.leader_epoch if folder.last_batch else 0, *epochs)
    return offset + 1, epoch and epoch + 1
