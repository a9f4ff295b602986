"""What one partition folder holds, whether it is in service or was set aside."""

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from segments.disk.files import File
from segments.disk.inventory import Partition
from segments.disk.producers import producer_state
from segments.disk.segment import Segment
from segments.doctor.rescue.nodes import Node
from segments.errors import SegscopeError
from segments.format.names import REMOTE_INDEX_CACHE, SEGMENT_KINDS, FileKind
from segments.format.snapshot import parse_snapshot
from segments.format.walk import Run
from segments.progress import OnRead
from segments.replay.producers import Producers


class Contents(NamedTuple):
    """What only reading a whole log shows. A value that no batch has is -1."""

    highest_epoch: int
    highest_producer_id: int
    highest_coordinator_epoch: int
    is_damaged: bool


class Replica:
    """A partition folder as a rescue would put it in service."""

    def __init__(self, node: Node, folder: Partition) -> None:
        self.node = node
        self.folder = folder
        self.topic_id = folder.topic_id
        self.epochs = folder.leader_epochs
        self._revived = self._revived_segments() if folder.stage else []
        self.segments = [*self._revived, *folder.segments]
        self.last_batch = next(filter(None, (each.tail.last_batch for each in reversed(self.segments))), None)
        self.end_offset = self.segments[-1].next_offset if self.segments else folder.log_start_offset
        self.size = sum(segment.size for segment in self.segments)
        self.contents = Contents(-1, -1, -1, False)  # until `read`

    @property
    def highest_epoch(self) -> int:
        last = self.last_batch.leader_epoch if self.last_batch else -1
        return max(last, self.contents.highest_epoch, *(entry.epoch for entry in self.epochs))

    @cached_property
    def highest_producer_id(self) -> int:
        """Of the producers that Kafka would load. Unlike `contents`, it reads only from the newest snapshot on."""
        return max((each.producer_id for each in producer_state(self.folder).producers.entries()), default=-1)

    @property
    def revived_files(self) -> list[File]:
        """The `.deleted` files that go back in service."""
        bases = {segment.base_offset for segment in self._revived}
        marked = (file for file in self.folder.files.values() if file.stage == "deleted" and file.base_offset in bases)
        return [file for file in marked if file.kind in SEGMENT_KINDS and file.name.count(".") == 2]

    @cached_property
    def is_tiered(self) -> bool:
        """Whether its first records are in remote storage. Only then do its epochs start before its segments."""
        starts_earlier = self.epochs and self.segments and self.epochs[0].start_offset < self.segments[0].base_offset
        # Only a broker with tiered storage makes this folder.
        return bool(starts_earlier) and any(
            REMOTE_INDEX_CACHE in each.listing.folders for each in self.node.broker.log_dirs
        )

    @cached_property
    def start_offset(self) -> int:
        """Its log start. The checkpoint forgets a folder that is set aside, but its first epoch starts there."""
        if self.is_tiered:
            return self.epochs[0].start_offset
        first = self._revived[0].base_offset if self._revived else self.folder.log_start_offset
        if not (self.segments and self.epochs) or self.epochs[0].start_offset <= first:
            return first
        # An epoch that simply began there, in a file that lacks its earlier rows, must hide nothing.
        epoch, start = self.epochs[0]
        segment = [each for each in self.segments if each.base_offset < start][-1]
        before = next((each for each in segment.good_batches() if each.last_offset >= start - 1), None)
        return start if before and before.leader_epoch == epoch and start <= self.end_offset else first

    def read(self, on_read: OnRead) -> None:
        """Read every batch, for `contents`. A producer that has expired is in no snapshot, but its batches stay."""
        producers, epoch, is_damaged = Producers(), -1, False
        for segment in self.segments:
            for item in segment.walk():
                if isinstance(item, Run):
                    producers.add_run(item)
                    epoch = max(epoch, item.first_epoch, item.last_epoch)
                    on_read(item.size)
                else:
                    is_damaged |= not (item.is_unfinished and segment is self.segments[-1])
        entries = producers.entries()
        for file in self.folder.files_of(FileKind.PRODUCER_SNAPSHOT)[-1:]:
            with suppress(SegscopeError):
                entries += file.parse(parse_snapshot)
        producer_id = max((each.producer_id for each in entries), default=-1)
        coordinator_epoch = max((each.coordinator_epoch for each in entries), default=-1)
        self.contents = Contents(epoch, producer_id, coordinator_epoch, is_damaged)

    def _revived_segments(self) -> list[Segment]:
        """The `.deleted` segments that the erasing of the folder had reached. It goes from the oldest to the newest.

        Those that retention, compaction or a truncation had given up lie below the log start, overlap, or come later.
        """
        in_service, revived = self.folder.segments, []
        start = self.epochs[0].start_offset if self.epochs else 0
        logs = (file for file in self.folder.files.values() if file.name.endswith(".log.deleted"))
        reached = 0
        for segment in (Segment(log) for log in logs if log.kind is FileKind.LOG):
            is_before = not in_service or max(segment.next_offset, segment.base_offset + 1) <= in_service[0].base_offset
            is_live = segment.next_offset > start or segment.base_offset == start
            if is_before and is_live and segment.base_offset >= reached:
                revived.append(segment)
                reached = segment.next_offset
        return revived
