"""A KRaft cluster's metadata, from the newest good snapshot and the log after it.

Damage never stops the replay. It goes on with what can be read, and the result says what is missing.

Nearly all records are about partitions, and most questions are not. So a replay can be narrowed with `only`, to the
partitions of one topic, or with `NO_TOPIC` to none. It still reads all else, and finds the same problems.
"""

import threading
from base64 import urlsafe_b64decode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from segments.disk.files import File
from segments.disk.inventory import Broker, Cluster, Partition
from segments.disk.lookup import seek
from segments.disk.partition_cache import PartitionCache
from segments.disk.segment import walk_file
from segments.errors import FormatError
from segments.format.batch import Batch
from segments.format.control import control_type, control_type_id
from segments.format.damage import Damage
from segments.format.kernel import kernel
from segments.format.names import FileKind
from segments.format.records import Record, iter_records, records_bytes
from segments.format.walk import flatten
from segments.payloads import internal
from segments.policy.recovery.metadata import why_refused
from segments.progress import OnRead
from segments.replay.metadata import ClusterImage, MetadataEntry, in_effect

MAX_PROBLEMS = 20
NO_TOPIC = ""
_METADATA_KINDS = (FileKind.LOG, FileKind.INDEX, FileKind.KRAFT_SNAPSHOT)
# An idle controller writes one of these twice a second.
_NO_OP = b"\x01\x14\x00\x00"


class Problem(NamedTuple):
    path: Path
    position: int | None
    message: str

    def __str__(self) -> str:
        return f"{self.path}{'' if self.position is None else f', position {self.position}'}: {self.message}"


class RefusedRecord(NamedTuple):
    """A metadata record with a good CRC that Kafka cannot replay."""

    offset: int
    cause: str


class Metadata(NamedTuple):
    """A cluster's metadata as one node has it.

    Shared between callers: do not change the image. Where `complete` is false, what it lacks may still exist.
    """

    image: ClusterImage
    broker: int | None  # whose copy was read
    snapshot: Path | None
    end_offset: int
    timestamp: int | None  # of the last record
    complete: bool
    problems: tuple[Problem, ...]
    voters: Mapping[int, str]  # of a dynamic quorum, each with its directory id
    refused: RefusedRecord | None  # the first; a narrowed replay cannot tell
    only: str | None = None  # the one topic whose partitions are known, if the replay was narrowed

    def covers(self, only: str | None) -> bool:
        return self.only is None or only in (NO_TOPIC, self.only)


class MetadataReader:
    """Reads one node's snapshots and log, and keeps account of what it could not read."""

    def __init__(self, folder: Partition, on_read: OnRead | None = None, only: str | None = None) -> None:
        self.segments = folder.segments
        # The snapshot at offset 0 only seeds the log, which then repeats it.
        self.snapshots = [file for file in folder.files_of(FileKind.KRAFT_SNAPSHOT) if file.base_offset]
        self.problems: list[Problem] = []
        self.complete = True
        self.end_offset = 0
        self.timestamp: int | None = None
        self.voters: dict[int, str] = {}
        self.refused: RefusedRecord | None = None
        self.has_unknown_records = False
        self._on_read = on_read
        self.only = only
        self._topic_ids: tuple[bytes, ...] = ()  # all that `only` has had so far

    def load(self, candidates: Sequence[File], into: ClusterImage | None = None) -> tuple[ClusterImage, File | None]:
        """The image in the first of these snapshots that is whole; an empty one if none is."""
        image = into or ClusterImage()
        file = next(filter(self._is_whole, candidates), None)
        if file:
            self.end_offset = file.base_offset or 0
            for batch in flatten(walk_file(file)):
                if isinstance(batch, Damage):
                    continue
                for _, _, _, message in self._entries(file, batch, 0):
                    image.apply(message)
                    if message.name == "SnapshotHeaderRecord":
                        self.timestamp = message.fields["lastContainedLogTimestamp"]
        return image, file

    def log(self) -> Iterator[MetadataEntry]:
        """The records that took effect after the loaded snapshot, control records among them."""
        return in_effect(chain.from_iterable(self._log(self.end_offset)))

    def is_idle_from(self, offset: int) -> bool:
        """Whether the log from `offset` on is whole, and changes nothing."""
        self.end_offset = offset
        return next(chain.from_iterable(self._log(offset)), None) is None and not self.problems

    def refuse(self, offset: int, cause: str) -> None:
        """Note a record that Kafka cannot replay. After a gap it may only seem so."""
        if self.complete and not self.refused:
            self.refused = RefusedRecord(offset, cause)

    def _is_whole(self, file: File) -> bool:
        """Whether a snapshot is undamaged and ends with its footer."""
        last = None
        for item in walk_file(file):
            if isinstance(item, Damage):
                self._note(file, item.position, f"this snapshot was passed over: {item.cause}", loses=False)
                return False
            last = item.last_batch() if item.last_batch().is_control else None
        with suppress(FormatError):
            if last and any(control_type(r.key) == "SNAPSHOT_FOOTER" for r in iter_records(last)):
                return True
        self._note(file, None, "this snapshot was passed over: it has no footer", loses=False)
        return False

    def _log(self, start: int) -> Iterator[Iterator[MetadataEntry]]:
        """The records of each batch."""
        if not self.segments and self.snapshots:
            self._note(self.snapshots[-1], None, "the metadata log is not here, so later changes are unknown")
        first = max((at for at, segment in enumerate(self.segments) if segment.base_offset <= start), default=0)
        harm: tuple[File, Damage] | None = None
        for segment in self.segments[first:]:
            if segment.base_offset > self.end_offset:
                self._skip_to(segment.base_offset, segment.log, 0, harm)
                harm = None
            position = seek(segment, start).position if start > segment.base_offset else 0
            for item in segment.batches(position):
                if isinstance(item, Damage):
                    harm = harm or (segment.log, item)
                    continue
                if item.last_offset >= start:
                    if item.base_offset > self.end_offset:
                        self._skip_to(item.base_offset, segment.log, item.position, harm)
                    self.end_offset, self.timestamp = item.last_offset + 1, item.max_timestamp
                    yield self._entries(segment.log, item, start)
                harm = None
        # A write that was cut short was never acknowledged, and preallocated space holds nothing.
        if harm and not harm[1].is_unfinished:
            self._note(harm[0], harm[1].position, f"the log's last records cannot be read: {harm[1].cause}")

    def _skip_to(self, offset: int, file: File, position: int, harm: tuple[File, Damage] | None) -> None:
        """Note a gap in the offsets. The metadata log is never compacted, so every gap is a loss."""
        lost = f"the metadata records at offsets {self.end_offset} to {offset - 1}"
        if harm:
            self._note(harm[0], harm[1].position, f"{lost} cannot be read: {harm[1].cause}")
        else:
            self._note(file, position, f"{lost} are in no segment or snapshot here")
        self.end_offset = offset

    def _entries(self, file: File, batch: Batch, start: int) -> Iterator[MetadataEntry]:
        if self._on_read:
            self._on_read(batch.size)
        epoch, is_control, table = batch.leader_epoch, batch.is_control, internal.framed_table("metadata")
        read = kernel.read_framed
        try:
            for record in self._records(batch):
                offset, value = record.offset, record.value
                if offset < start or value == _NO_OP:
                    continue
                if is_control or not value or not (message := read(value, table)):
                    message = self._rare(file, batch, record)
                if message:
                    yield offset, epoch, record.timestamp, message
        except FormatError as error:
            self._note(file, batch.position, error.cause)

    def _rare(self, file: File, batch: Batch, record: Record) -> internal.Message | None:
        """A control record, or one that the kernel has refused. None where it cannot be decoded, which is noted."""
        offset, value = record.offset, record.value or b""
        try:
            if not batch.is_control:
                return internal.decode_framed("metadata", value)
            message = internal.decode_control(control_type_id(record.key), value)
        except FormatError as error:
            # A later Kafka may know a type or a version that we do not.
            if isinstance(error, internal.UnknownMessage):
                self.has_unknown_records = True
            elif not batch.is_control:
                self.refuse(offset, error.cause)
            skipped = f"the record at offset {offset} was skipped: {error.cause}"
            self._note(file, batch.position, skipped, loses=not batch.is_control)
            return None
        if message.name == "VotersRecord":
            self.voters = {each["voterId"]: each["voterDirectoryId"] for each in message.fields["voters"]}
        return message

    def _records(self, batch: Batch) -> Iterator[Record]:
        """A batch's records. A narrowed replay leaves out the sound ones that are about other topics' partitions."""
        body = records_bytes(batch)
        if self.only is None or batch.is_control:
            return iter_records(batch, body)
        if self.only and (name := self.only.encode(errors="replace")) in bytes(body):
            self._topic_ids += tuple(_ids_given(name, iter_records(batch, body)))
        table = internal.framed_table("metadata", "PartitionRecord", "PartitionChangeRecord")
        if batch.magic >= 2 and (sifted := kernel.sift_framed(body, table, self._topic_ids)):
            kept, count, dropped = sifted
            if count + dropped == batch.record_count:
                return iter_records(batch._replace(record_count=count), memoryview(kept)) if count else iter(())
        return iter_records(batch, body)

    def _note(self, file: File, position: int | None, message: str, *, loses: bool = True) -> None:
        self.complete &= not loses
        if len(self.problems) < MAX_PROBLEMS:
            self.problems.append(Problem(file.path, position, message))


def _ids_given(name: bytes, records: Iterator[Record]) -> Iterator[bytes]:
    """The ids with which these records create a topic of this name."""
    table = internal.framed_table("metadata", "TopicRecord")
    with suppress(FormatError):  # the replay tells of that
        for record in records:
            topic = record.value and kernel.read_framed(record.value, table)
            if topic and topic.fields["name"].encode() == name:
                yield urlsafe_b64decode(topic.fields["topicId"] + "==")


def broker_metadata(broker: Broker, on_read: OnRead | None = None, only: str | None = None) -> Metadata | None:
    """What this node knows. None where it has no metadata records: ZooKeeper, a sandbox, a partial copy."""
    folder = broker.metadata_partition
    if folder is None:
        return None
    if not (read := _cached(folder, only)):
        with _REPLAYING:  # another thread may be about to have the answer
            if not (read := _cached(folder, only)):
                _READ.put(folder, read := _read(folder, broker.live, on_read, only))
    return read.metadata and read.metadata._replace(broker=broker.id)


def formatted_voters(folder: Partition) -> Mapping[int, str]:
    """The voters that formatting wrote into the snapshot at offset 0. A static quorum has none there."""
    reader = MetadataReader(folder)
    reader.load([file for file in folder.files_of(FileKind.KRAFT_SNAPSHOT) if not file.base_offset])
    return reader.voters


def _most_advanced_first(cluster: Cluster) -> list[Broker]:
    """The brokers that have a metadata folder, by Raft's rule: the later epoch wins, and then the longer log."""

    def progress(folder: Partition) -> tuple[int, int]:
        last = folder.last_batch
        snapshot = max((file.base_offset or 0 for file in folder.files_of(FileKind.KRAFT_SNAPSHOT)), default=0)
        return (last.leader_epoch, last.last_offset + 1) if last else (-1, snapshot)

    ranks = {broker: progress(folder) for broker in cluster.brokers if (folder := broker.metadata_partition)}
    return sorted(ranks, key=lambda broker: ranks[broker], reverse=True)


def cluster_metadata(cluster: Cluster, on_read: OnRead | None = None, only: str | None = None) -> Metadata | None:
    """The most advanced copy that is complete, or else the most advanced."""
    fallback = None
    for broker in _most_advanced_first(cluster):
        metadata = broker_metadata(broker, on_read, only)
        if metadata and metadata.complete:
            return metadata
        fallback = fallback or metadata
    return fallback


class MetadataView:
    """A cluster's metadata, replayed when it is first asked for, and no further than the question needs."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._metadata: Metadata | None = None
        self._is_read = cluster.sandbox is not None

    @property
    def metadata(self) -> Metadata | None:
        return self.metadata_of(None)

    @metadata.setter
    def metadata(self, given: Metadata | None) -> None:
        self._metadata, self._is_read = given, True

    def metadata_of(self, only: str | None = NO_TOPIC) -> Metadata | None:
        """The metadata, in which all topics but this one may lack their partitions."""
        if not self._is_read or (self._metadata and not self._metadata.covers(only)):
            self.metadata = cluster_metadata(self.cluster, only=only)
        return self._metadata

    def image_of(self, only: str | None = NO_TOPIC) -> ClusterImage | None:
        return metadata.image if (metadata := self.metadata_of(only)) else None

    @property
    def image(self) -> ClusterImage | None:
        return self.image_of(None)


class _Read(NamedTuple):
    lineage: object  # while it stays the same, a live node's log has only grown
    metadata: Metadata | None


_READ = PartitionCache[_Read](8)
_REPLAYING = threading.Lock()


def _cached(folder: Partition, only: str | None) -> _Read | None:
    read = _READ.current(folder)
    return read if read and (not read.metadata or read.metadata.covers(only)) else None


def _read(folder: Partition, live: bool, on_read: OnRead | None, only: str | None) -> _Read:
    """A folder's metadata. A live controller appends twice a second even when idle, which is not worth a replay."""
    files = (file for file in folder.files.values() if file.kind in _METADATA_KINDS)
    # Only a new leader can have replaced what was read before.
    lineage = ([(file.name, file.inode) for file in files], folder.leader_epochs[-1:]) if live else None
    earlier, known = _READ.last(folder) or (None, None)
    reader = MetadataReader(folder)
    if known and not known.covers(only):
        only = None if known.only else only  # who asks about a second topic may ask about thousands
    elif live and known and known.complete and earlier == lineage and reader.is_idle_from(known.end_offset):
        timestamp = reader.timestamp or known.timestamp
        return _Read(lineage, known._replace(end_offset=reader.end_offset, timestamp=timestamp))
    return _Read(lineage, _replay(MetadataReader(folder, on_read, only)))


def _replay(reader: MetadataReader) -> Metadata | None:
    image, snapshot = reader.load(reader.snapshots[::-1])
    for offset, _, _, message in reader.log():
        # Nearly all records are such changes, and Kafka refuses none that finds its partition.
        if message.name == "PartitionChangeRecord" and image.change_partition(message.fields):
            continue
        if cause := why_refused(image, message):
            reader.refuse(offset, cause)
        image.apply(message)
    if not reader.end_offset and not reader.problems:
        return None
    path, complete = snapshot.path if snapshot else None, reader.complete and reader.end_offset > 0
    found = tuple(reader.problems), reader.voters, reader.refused if reader.only is None else None, reader.only
    return Metadata(image, None, path, reader.end_offset, reader.timestamp, complete, *found)
