"""One replica's log on a running broker: append, roll, flush, and the deletion of old segments."""

from bisect import bisect_left, insort
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from segments import units
from segments.disk.broker_memory import ActiveMemory, BrokerMemory, LogMemory, PendingDeletion
from segments.engine.context import RunContext
from segments.engine.reading import base_offsets, closed_segment, segment_path
from segments.engine.segment import SegmentWriter
from segments.format import names
from segments.format.batch import parse_header
from segments.format.checkpoints import EpochEntry, encode_leader_epochs, encode_partition_metadata
from segments.format.cursor import LONG_MAX, Buffer
from segments.format.kernel import kernel
from segments.format.names import SEGMENT_KINDS, FileKind
from segments.format.snapshot import ProducerEntry, encode_snapshot
from segments.format.walk import Run
from segments.policy.compaction import CleanerSegment
from segments.policy.config.effective import BrokerConfig, LogConfig
from segments.policy.retention import largest_timestamp
from segments.policy.roll import draw_jitter, should_roll
from segments.replay.epochs import LeaderEpochs
from segments.replay.producers import Producers


@dataclass
class RunningBroker:
    """The broker that a log lives on."""

    context: RunContext
    id: int
    memory: BrokerMemory
    config: BrokerConfig

    def delete_later(self, paths: Iterable[Path], delay_ms: int) -> None:
        journal, due = self.context.journal, self.context.clock + delay_ms
        if delay_ms > 0:
            self.memory.deletions.append(PendingDeletion(due, [*map(journal.relative, paths)]))
        else:
            for path in paths:
                journal.remove(path)


class Log:
    """One replica's log on a running broker.

    Every running in-sync replica gets each append at once, so the high watermark is always the log end.
    """

    def __init__(self, host: RunningBroker, topic: str, partition: int, memory: LogMemory, config: LogConfig) -> None:
        self.host = host
        self.context = host.context
        self.journal = host.context.journal
        self.topic = topic
        self.partition = partition
        self.memory = memory
        self.config = config
        self.folder = self.journal.root / memory.log_dir / f"{topic}-{partition}"
        self.producers = Producers(map(ProducerEntry._make, memory.producers))
        self.epochs = LeaderEpochs(map(EpochEntry._make, memory.epochs))
        self._writer: SegmentWriter | None = None
        self._closed: dict[int, CleanerSegment] = {}

    @property
    def now(self) -> int:
        return self.context.clock

    @property
    def start(self) -> int:
        return self.memory.log_start_offset

    @property
    def end(self) -> int:
        return self.memory.log_end_offset

    @property
    def active(self) -> SegmentWriter:
        if self._writer is None:
            self._writer = SegmentWriter(self.context, self.folder, self.memory.active)
            self._writer.adopt_outside_changes()
        return self._writer

    @cached_property
    def bases(self) -> list[int]:
        """The base offset of every segment, oldest first."""
        active = self.memory.active.base_offset
        return [*(base for base in base_offsets(self.folder, FileKind.LOG) if base < active), active]

    @cached_property
    def snapshots(self) -> list[int]:
        return base_offsets(self.folder, FileKind.PRODUCER_SNAPSHOT)

    def note(self, kind: str, message: str, reason: str | None = None, offset: int | None = None) -> None:
        where = {"broker": self.host.id, "topic": self.topic, "partition": self.partition, "offset": offset}
        self.context.note(kind, message, reason, **where)

    def path(self, base_offset: int, kind: FileKind = FileKind.LOG, suffix: str = "") -> Path:
        return segment_path(self.folder, base_offset, kind, suffix)

    def segments(self) -> list[CleanerSegment]:
        """The sizes and times that retention and the cleaner judge by."""
        self.drain()
        for base in self.bases[:-1]:
            if base not in self._closed:
                self._closed[base] = closed_segment(self.folder, base)
        active = self.memory.active
        path = self.path(active.base_offset)
        status = path.stat() if path.exists() else None
        modified = status.st_mtime_ns // 1_000_000 if status else active.created_at
        size = status.st_size if status and not active.preallocated else active.index.get("size", 0)
        largest = largest_timestamp(active.index.get("max_timestamp"), modified)
        last = CleanerSegment(active.base_offset, size, largest, active.first_timestamp)
        return [*(self._closed[base] for base in self.bases[:-1]), last]

    def append(self, data: Buffer, *, paced: bool = False) -> None:
        """Append whole batches that already have their offsets. With `paced`, each arrives at its own timestamp.

        The result is as if they came one by one: a stretch goes in at once only where nothing falls due inside it.
        """
        view = memoryview(data)
        while view:
            first = parse_header(view)
            assert first, "only whole batches are appended"
            room = min(len(view), self.config.segment_bytes - self.active.size) if self.active.size else 0
            while room > first.size and not (taken := self._append_stretch(view[:room], paced)):
                room //= 2
            if room <= first.size:
                run = _as_run(view[: first.size])
                now = run.max_timestamp if paced else self.now
                if roll := should_roll(self.active.memory, self.active.indexer.state, run, self.config, now):
                    self.roll(roll.rule, roll.reason, run.first_offset)
                if self.active.size == 0:
                    self.memory.active.first_timestamp = run.max_timestamp
                self.active.append(run.data, now)
                self._appended(run, now)
                taken = run.size
            view = view[taken:]
        if pending := min(self.active.pending, len(data)):
            self.context.buffered(pending, self.drain)

    def _append_stretch(self, view: memoryview, paced: bool) -> int:
        run, active = _as_run(view), self.active
        now = run.max_timestamp if paced else self.now
        if self._flush_reason(run.last_offset + 1, now):
            return 0
        before = active.indexer.state
        entries = active.indexer.add(run.data)
        # Judged with the indexes as they will be, so that none fills up on the way.
        if should_roll(active.memory, active.indexer.state._replace(size=before.size), run, self.config, now):
            active.indexer.state = before
            return 0
        active.append(run.data, now, entries)
        self._appended(run, now)
        return run.size

    def _appended(self, run: Run, now: int) -> None:
        memory = self.memory
        memory.log_end_offset = run.last_offset + 1
        self.epochs.add_run(run)
        for transaction in self.producers.add_run(run):
            if not transaction.committed:
                self.active.add_aborted(transaction.index_entry, now)
        if memory.unflushed_since is None:
            memory.unflushed_since = now
        if key := self._flush_reason(self.end, now):
            self.flush(key, now)

    def _flush_reason(self, end: int, now: int) -> str | None:
        if end - self.memory.recovery_point >= self.config.flush_messages:
            return "flush.messages"
        return "flush.ms" if now >= self.flush_due_at(now) else None

    def flush_due_at(self, now: int) -> int:
        """The time at which `flush.ms` asks for the next flush.

        Kafka checks `flush.ms` only on its flush scheduler, which by default never runs. Without one, we go by the
        oldest unflushed record, so that the setting works alone.
        """
        since = now if self.memory.unflushed_since is None else self.memory.unflushed_since
        interval = self.host.config.log_flush_scheduler_interval_ms
        if interval == LONG_MAX:
            return since + self.config.flush_ms
        earliest = max(since + 1, self.memory.flushed_at + self.config.flush_ms)
        return earliest + (self.host.memory.started_at - earliest) % interval

    def flush(self, key: str | None, now: int) -> None:
        """Flush the active segment with a real fsync. `key` is the setting that asked for it."""
        unflushed = units.plural(self.end - self.memory.recovery_point, "record")
        if key and self.context.is_first("flush", self.folder, key):
            limit = self.config.flush_messages if key == "flush.messages" else self.config.flush_ms
            self.note("flush", f"Flushed {unflushed} with fsync, as {key} is {limit:,}.", key, self.end)
        self.active.fsync()
        self._flushed(self.end, now)

    def _flushed(self, offset: int, now: int) -> None:
        self.memory.recovery_point, self.memory.flushed_at, self.memory.unflushed_since = offset, now, None

    def roll(self, rule: str, reason: str, base_offset: int | None = None) -> None:
        """Close the active segment, and start a new one.

        The closed segment counts as flushed: Kafka syncs it in the background, and nobody waits for that.
        """
        base = self.end if base_offset is None else base_offset
        if base == self.active.base_offset:
            self.retire([base], keep_snapshots=True)
        else:
            self.active.seal()
        self.open_segment(base)
        self.take_snapshot(base)
        self._flushed(base, self.now)
        self.note("roll", f"Rolled a new segment at offset {base}: {reason}.", rule, base)

    def new_segment(self, base_offset: int, suffix: str = "") -> SegmentWriter:
        """A writer for a segment that is opened now, with the current settings. It creates no files yet."""
        config = self.config
        jitter = draw_jitter(config, f"{self.host.id} {self.folder.name} {base_offset}")
        memory = ActiveMemory(base_offset, self.now, jitter, config.segment_index_bytes, config.index_interval_bytes)
        return SegmentWriter(self.context, self.folder, memory, suffix)

    def open_segment(self, base_offset: int) -> None:
        """Start an empty active segment."""
        self.activate(self.new_segment(base_offset))
        self.active.create(self.config.segment_bytes if self.config.preallocate else 0)

    def activate(self, writer: SegmentWriter) -> None:
        if writer.base_offset not in self.bases[-1:]:
            self.bases.append(writer.base_offset)
        self._writer, self.memory.active = writer, writer.memory
        self._closed.pop(writer.base_offset, None)

    def take_snapshot(self, offset: int) -> None:
        if offset > max(self.snapshots[-1:] or [self.start]):
            self.write_snapshot(offset, self.producers)

    def write_snapshot(self, offset: int, producers: Producers) -> None:
        insort(self.snapshots, offset)
        path = self.path(offset, FileKind.PRODUCER_SNAPSHOT)
        self.journal.replace(path, encode_snapshot(producers.entries()), self.now)

    def raise_start(self, offset: int) -> None:
        if offset > self.start:
            self.memory.log_start_offset = offset
            self.memory.recovery_point = max(self.memory.recovery_point, offset)
            self.epochs.truncate_from_start(offset)

    def retire(self, bases: list[int], *, keep_snapshots: bool = False) -> None:
        """Rename segments to `.deleted`. They go for good after `file.delete.delay.ms`."""
        self.drain()
        _discard(self.bases, bases)
        kinds = SEGMENT_KINDS if keep_snapshots else (*SEGMENT_KINDS, FileKind.PRODUCER_SNAPSHOT)
        if not keep_snapshots:
            _discard(self.snapshots, bases)
        for base in bases:
            self._closed.pop(base, None)
            renamed = [self.path(base, kind, ".deleted") for kind in kinds]
            for path in renamed:
                if path.with_suffix("").exists():
                    self.journal.rename(path.with_suffix(""), path)
            self.host.delete_later(renamed, self.config.file_delete_delay_ms)

    def replace(self, bases: list[int]) -> None:
        """Make way for the cleaner's output, which takes the first segment's name and its snapshot."""
        self.retire(bases[:1], keep_snapshots=True)
        self.retire(bases[1:])
        insort(self.bases, bases[0])

    def drain(self) -> None:
        if self._writer:
            self._writer.drain()

    def save(self) -> None:
        """Write what is pending, and bring `memory` up to date."""
        self.drain()
        memory = self.memory
        memory.producers = [list(entry) for entry in self.producers.entries()]
        memory.start_is_checkpointed = self.start > 0 and self.start > self.bases[0]
        epochs = [list(entry) for entry in self.epochs.entries]
        if epochs != memory.epochs:
            memory.epochs = epochs
            self.save_epochs()

    def make_folder(self, topic_id: str) -> None:
        self.journal.make_folder(self.folder)
        self.journal.replace(self.folder / names.PARTITION_METADATA, encode_partition_metadata(topic_id), self.now)

    def save_epochs(self) -> None:
        if self.folder.is_dir():
            checkpoint = encode_leader_epochs(self.epochs.entries)
            self.journal.replace(self.folder / names.LEADER_EPOCHS, checkpoint, self.now)


def _discard(ordered: list[int], leaving: list[int]) -> None:
    for offset in reversed(leaving):
        at = bisect_left(ordered, offset)
        if ordered[at : at + 1] == [offset]:
            del ordered[at]


def _as_run(view: memoryview) -> Run:
    summary = kernel.scan(view, False)
    return Run(0, view[: summary.size], *summary)
