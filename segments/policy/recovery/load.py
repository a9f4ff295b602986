"""What a starting broker does to one partition folder, as a plan with reasons. Nothing is changed here.

1. Leftovers of deletion and compaction are cleared.
2. Each segment is opened. One that lacks its `.index`, or has a bad `.txnindex`, is recovered, however the broker
   stopped. Truncating it leaves later segments alone.
3. After an unclean stop, the segment that holds the recovery point and all later ones are recovered. The first
   truncation deletes every later segment.
4. The log ends where its last segment does. If that is below the checkpointed log start, all segments go.
5. Producer state is replayed from the newest usable snapshot.

The sandbox's brokers carry the plan out; the forecast reports it.
"""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from segments.errors import FormatError
from segments.format.cursor import INT_MAX
from segments.format.damage import Damage, DamageKind
from segments.format.indexes import OFFSET_ENTRY, TIME_ENTRY, OffsetIndex, TimeIndex, TransactionIndex
from segments.format.limits import MAX_TEXT_BYTES
from segments.format.names import FileKind, segment_file_name
from segments.format.snapshot import parse_snapshot
from segments.format.source import BytesSource, Source, read_bytes
from segments.policy.config.effective import LogConfig
from segments.policy.recovery import reading
from segments.policy.recovery.files import INDEX_SUFFIXES, LoadStep, clear_leftovers, offset_in_name
from segments.policy.recovery.reading import LoadFailure, Recovery
from segments.policy.recovery.rules import Shutdown, first_unflushed, forced_recovery, loaded_max_timestamp
from segments.policy.recovery.snapshots import Snapshots
from segments.replay.indexes import IndexRefusal
from segments.replay.survey import Survey


class Folder(Protocol):
    """A partition folder, read-only."""

    @property
    def sizes(self) -> Mapping[str, int]:
        """The sizes of its regular files, by name."""

    def open(self, name: str) -> AbstractContextManager[Source]: ...

    def survey(self, name: str) -> Survey | None:
        """What is known of a `.log` from its first byte on. Recovery reads only the bytes after the survey."""


class LoadedSegment(NamedTuple):
    """A segment after the start. `stored_as` names the file that held its bytes before; a new segment has none."""

    base_offset: int
    size: int
    max_timestamp: int  # as the broker will believe it; negative where it goes by the file's time
    stored_as: str


class LogCut(NamedTuple):
    """The bytes of `name` from `position` on leave the log. `first_offset` is the first offset that they can hold."""

    kind: Literal["truncated", "deleted", "stranded", "replaced"]
    name: str
    position: int
    first_offset: int
    reason: str
    torn: bool = False  # the file ended inside a batch


class LoadPlan(NamedTuple):
    """What a start does to a folder. With a `failure`: the steps and cuts made before it, and no segments."""

    steps: tuple[LoadStep, ...]
    cuts: tuple[LogCut, ...]
    bytes_to_read: int
    failure: LoadFailure | None = None
    segments: tuple[LoadedSegment, ...] = ()
    snapshots: tuple[int, ...] = ()  # the offsets of the producer snapshots that are there afterwards
    has_producers: bool = True  # False where the broker replays nothing, and takes the log to have no producers
    log_start_offset: int = 0
    log_end_offset: int = 0
    recovery_point: int = 0


def plan_load(
    folder: Folder,
    shutdown: Shutdown,
    config: LogConfig,
    *,
    recovery_point: int = 0,
    log_start_offset: int = 0,
    marked_for_deletion: bool = False,
) -> LoadPlan:
    """Plan the loading of a folder. The two offsets come from the checkpoints. A `-delete` folder is only opened."""
    loader = _Loader(folder, shutdown, config, log_start_offset)
    try:
        loader.open_segments()
        return loader.progress() if marked_for_deletion else loader.finish(recovery_point)
    except LoadFailure as failure:
        return loader.progress()._replace(failure=failure)


@dataclass
class _Segment:
    base_offset: int
    stored_as: str
    size: int
    start: int = 0  # within the file; above zero for the later pieces of a split
    recovery: Recovery | None = None

    @property
    def name(self) -> str:
        return segment_file_name(self.base_offset)


class _Slice(NamedTuple):
    source: Source
    start: int
    size: int

    def read_into(self, buffer: memoryview, position: int) -> int:
        return self.source.read_into(buffer[: max(self.size - position, 0)], self.start + position)


class _Loader:
    def __init__(self, folder: Folder, shutdown: Shutdown, config: LogConfig, log_start_offset: int) -> None:
        self.folder = folder
        self.shutdown = shutdown
        self.config = config
        self.checkpointed_start = log_start_offset
        self.files = {name: name for name in folder.sizes}  # the name by now, and the name before the start
        self.segments: dict[int, _Segment] = {}
        self.snapshots = Snapshots((), self._is_valid_snapshot)
        self.steps: list[LoadStep] = []
        self.cuts: list[LogCut] = []
        self.bytes_to_read = 0
        self.recovered_to: int | None = None  # the snapshot that the last recovery wrote

    def progress(self) -> LoadPlan:
        return LoadPlan(steps=tuple(self.steps), cuts=tuple(self.cuts), bytes_to_read=self.bytes_to_read)

    def open_segments(self) -> None:
        self._clear_leftovers()
        numbered = [(offset, name) for name in sorted(self.files) if (offset := offset_in_name(name)) is not None]
        snapshots = (offset for offset, name in numbered if name.endswith(".snapshot"))
        self.snapshots = Snapshots(snapshots, self._is_valid_snapshot)
        for offset, name in numbered:
            if name.endswith(INDEX_SUFFIXES) and segment_file_name(offset) not in self.files:
                self._take(LoadStep("delete", name, "It is an index without a log."))
        for base_offset in sorted({offset for offset, name in numbered if name.endswith(".log")}):
            stored_as = self.files.get(segment_file_name(base_offset), "")
            segment = _Segment(base_offset, stored_as, self.folder.sizes.get(stored_as, 0))
            if segment.size > INT_MAX:
                raise LoadFailure("segment-too-large", "a segment cannot be 2 GiB or larger", stored_as)
            if not (why := self._needs_recovery(segment)):
                self.segments[base_offset] = segment
            elif refusal := self._recover(segment, why):
                raise LoadFailure(refusal.code, refusal.message, stored_as, refusal.position)

    def finish(self, recovery_point: int) -> LoadPlan:
        if self.shutdown == "unclean":
            self._recover_unflushed(recovery_point)
        end, newest = self._find_end()
        bases = sorted(self.segments)
        # A tiered log starts in remote storage, below its first local segment.
        start = max(self.checkpointed_start, 0 if self.config.remote_storage_enable else bases[0])
        if self.shutdown == "running" and end:
            self.snapshots.write(end)
        self.snapshots.remove_strays(bases)
        self._replay_producers(start, end, clean=self.shutdown != "unclean")
        for name in sorted(self.files):
            if name.endswith(".snapshot") and offset_in_name(name) not in self.snapshots.original:
                reason = "This producer snapshot is superseded, corrupt or outside the log."
                self._take(LoadStep("delete", name, reason))
        return self.progress()._replace(
            segments=tuple(self._loaded(self.segments[base], base == bases[-1], newest) for base in bases),
            snapshots=tuple(sorted(self.snapshots.offsets)),
            has_producers=self.snapshots.has_producers,
            log_start_offset=start,
            log_end_offset=end,
            recovery_point=max(start, min(recovery_point, end) if self.shutdown == "unclean" else end),
        )

    def _take(self, step: LoadStep) -> None:
        self.steps.append(step)
        if step.action == "rename":
            self.files[step.target] = self.files.pop(step.name)
        elif step.action == "delete":
            del self.files[step.name]

    def _clear_leftovers(self) -> None:
        def next_offset_of(swap: str) -> int:
            segment = _Segment(offset_in_name(swap) or 0, swap, self.folder.sizes[swap])
            index = swap.replace(".log.", ".index.")
            # Opening it leaves an empty index behind, which saves the segment from recovery.
            self.files.setdefault(index, "")
            with self._log(segment) as log, self._open(self.files[index]) as entries:
                offsets = OffsetIndex(entries, segment.base_offset)
                return reading.read_tail(log, offsets, offsets.slots).next_offset

        for step in clear_leftovers(list(self.files), next_offset_of):
            if step.name.endswith(".log.swap") and step.action == "rename":
                reason = "An interrupted compaction is put in place without being verified."
                self.cuts.append(LogCut("replaced", step.name, 0, offset_in_name(step.name) or 0, reason))
            self._take(step)
        for name in [name for name in self.files if name.endswith(".swap")]:
            self.files[name.removesuffix(".swap")] = self.files.pop(name)

    def _needs_recovery(self, segment: _Segment) -> str | None:
        base_offset = segment.base_offset
        has_index = segment_file_name(base_offset, FileKind.INDEX) in self.files
        name = self._stored_name(base_offset, FileKind.TXN_INDEX)
        with self._open(name) as source:
            try:
                return forced_recovery(base_offset, has_index, TransactionIndex(source, base_offset) if name else ())
            except FormatError as error:
                raise LoadFailure("bad-txn-index", error.cause, name, error.position) from None

    def _recover_unflushed(self, recovery_point: int) -> None:
        bases = sorted(self.segments)
        unflushed = bases[first_unflushed(bases, recovery_point) :]
        for count, base_offset in enumerate(unflushed, 1):
            segment = self.segments[base_offset]
            size = segment.size
            self._recover(segment, f"The stop was unclean, and it ends after the recovery point {recovery_point}.")
            if self.segments.get(base_offset) is not segment:  # it was split
                self._recover_unflushed(recovery_point)
                return
            if segment.size < size:
                self._drop(unflushed[count:], f"It follows segment {base_offset}, which recovery truncates.")
                return

    def _recover(self, segment: _Segment, why: str) -> IndexRefusal | None:
        """Recover a segment. Returns the refusal of an offset that runs backwards, which empties the segment."""
        base_offset = segment.base_offset
        if base_offset != self.recovered_to:  # or there is nothing to replay, and finding that out visits every segment
            self._replay_producers(self.checkpointed_start, base_offset, clean=False)
        self.recovered_to = None
        survey = self._survey(segment)
        known = survey and reading.recovery_from_survey(survey, base_offset, self.config)
        with self._log(segment) as log:
            recovery = segment.recovery or reading.recover(log, base_offset, self.config, known)
            refusal = recovery.refusal
            if isinstance(refusal, IndexRefusal) and refusal.code == "offset-overflow":
                self._split(segment, reading.split_points(log, base_offset, refusal), refusal)
                return None
        self.bytes_to_read += refusal.position if refusal else segment.size
        if refusal:
            cause = refusal.cause if isinstance(refusal, Damage) else refusal.message
            verb = "stops" if isinstance(refusal, Damage) else "empties the segment for the batch"
            reason = f"Recovery {verb} at byte {refusal.position:,}: {cause.rstrip('.')}."
            position = segment.start + recovery.valid_bytes
            torn = isinstance(refusal, Damage) and refusal.kind is DamageKind.TORN_TAIL
            self.cuts.append(LogCut("truncated", segment.stored_as, position, recovery.next_offset, reason, torn))
            why = f"{why} {reason}"
        self.steps.append(LoadStep("recover", segment.name, why, size=recovery.valid_bytes))
        segment.size, segment.recovery = recovery.valid_bytes, recovery._replace(refusal=None)
        self.segments[base_offset] = segment
        if recovery.next_offset > max(base_offset, self.checkpointed_start):
            self.snapshots.write(recovery.next_offset)
            self.recovered_to = recovery.next_offset
        return refusal if isinstance(refusal, IndexRefusal) else None

    def _split(self, segment: _Segment, pieces: list[tuple[int, int]], overflow: IndexRefusal) -> None:
        self.steps.append(LoadStep("split", segment.name, f"The {overflow.message}.", pieces=tuple(pieces)))
        self.segments.pop(segment.base_offset, None)
        ends = [position for _, position in pieces[1:]] + [segment.size]
        for (base_offset, position), end in zip(pieces, ends, strict=True):
            piece = _Segment(base_offset, segment.stored_as, end - position, segment.start + position)
            with self._log(piece) as log:
                recovery = reading.recover(log, base_offset, self.config)
            if isinstance(recovery.refusal, IndexRefusal):
                raise LoadFailure(recovery.refusal.code, recovery.refusal.message, segment.stored_as, position)
            piece.recovery = recovery
            self.segments[base_offset] = piece

    def _drop(self, base_offsets: list[int], reason: str) -> None:
        for base_offset in base_offsets:
            segment = self.segments.pop(base_offset)
            self.steps.append(LoadStep("drop", segment.name, reason))
            if segment.size:
                self.cuts.append(LogCut("deleted", segment.stored_as, segment.start, base_offset, reason))
        self.snapshots.keep(self.snapshots.offsets - set(base_offsets))

    def _find_end(self) -> tuple[int, int]:
        """The log end offset, and a timestamp that a stop still to come will add to the last time index."""
        start = self.checkpointed_start
        if self.segments:
            end, newest = self._end_of(self.segments[max(self.segments)])
            if end >= start:
                return end, newest
            self._drop(sorted(self.segments), f"The log ends at {end}, below its checkpointed start {start}.")
            self.snapshots.keep(())
        self.segments[start] = _Segment(start, "", 0, recovery=Recovery(0, start, -1))
        self.steps.append(LoadStep("create", segment_file_name(start), "A partition needs one segment."))
        return start, -1

    def _end_of(self, segment: _Segment) -> tuple[int, int]:
        if segment.recovery:
            return segment.recovery.next_offset, -1
        base_offset, running = segment.base_offset, self.shutdown == "running"
        with self._open(self._stored_name(base_offset, FileKind.INDEX)) as entries:
            index = OffsetIndex(entries, base_offset)
            # Counted before the log is opened, so that a live broker's index is never ahead of its log.
            slots = len(index) if running else index.slots
            with self._open(segment.stored_as) as log, _naming_file(segment.stored_as):
                tail = reading.read_tail(log, index, slots, trim=running)
        if not running:
            self._require_indexes_fit(base_offset, FileKind.INDEX, OFFSET_ENTRY.size)
            self._require_indexes_fit(base_offset, FileKind.TIME_INDEX, TIME_ENTRY.size)
        if tail.end < segment.size and not tail.trimmed:
            reason = (
                f"After a clean stop the broker trusts the index and the lengths, which end at byte {tail.end:,}. "
                "It appends behind the rest, where no consumer gets to."
            )
            self.cuts.append(LogCut("stranded", segment.stored_as, tail.end, tail.next_offset, reason))
        return tail.next_offset, tail.max_timestamp if running else -1

    def _require_indexes_fit(self, base_offset: int, kind: FileKind, entry_size: int) -> None:
        name, room = self._stored_name(base_offset, kind), self.config.segment_index_bytes
        if self.folder.sizes.get(name, 0) // entry_size > room // entry_size:
            raise LoadFailure("index-full", f"the active index is larger than segment.index.bytes ({room:,})", name)

    def _replay_producers(self, start: int, end: int, *, clean: bool) -> None:
        for base_offset, offset in self.snapshots.rebuild(sorted(self.segments), start, end, clean=clean):
            segment, survey = self.segments[base_offset], self._survey(self.segments[base_offset])
            with self._log(segment) as log, self._open(self._stored_name(base_offset, FileKind.INDEX)) as entries:
                index = OffsetIndex(entries, base_offset)
                position = 0 if segment.recovery else reading.position_for(index, index.slots, offset)
                self.bytes_to_read += max(segment.size - position, 0)
                if not segment.recovery and not (survey and survey.flawless and position == 0):
                    for _ in reading.skim(log, position):
                        pass

    def _loaded(self, segment: _Segment, is_active: bool, newest_in_tail: int) -> LoadedSegment:
        if segment.recovery:
            newest = segment.recovery.max_timestamp
        else:
            with self._open(self._stored_name(segment.base_offset, FileKind.TIME_INDEX)) as source:
                index = TimeIndex(source, segment.base_offset)
                indexed = loaded_max_timestamp(index, trimmed_first=is_active and self.shutdown == "running")
            newest = max(indexed, newest_in_tail if is_active else -1)
        return LoadedSegment(segment.base_offset, segment.size, newest, segment.stored_as)

    def _is_valid_snapshot(self, offset: int) -> bool:
        with self._open(self._stored_name(offset, FileKind.PRODUCER_SNAPSHOT)) as source:
            try:
                parse_snapshot(read_bytes(source, 0, MAX_TEXT_BYTES))
            except FormatError:
                return False
        return True

    def _survey(self, segment: _Segment) -> Survey | None:
        survey = self.folder.survey(segment.stored_as) if segment.stored_as else Survey()
        return survey if survey and survey.size <= segment.size and not segment.start else None

    def _stored_name(self, base_offset: int, kind: FileKind) -> str:
        return self.files.get(segment_file_name(base_offset, kind), "")

    def _open(self, stored_as: str) -> AbstractContextManager[Source]:
        """Open a file by its name before the start. A file that is absent reads as empty."""
        return self.folder.open(stored_as) if stored_as else nullcontext(BytesSource(b""))

    @contextmanager
    def _log(self, segment: _Segment) -> Iterator[Source]:
        with self._open(segment.stored_as) as source, _naming_file(segment.stored_as):
            yield _Slice(source, segment.start, segment.size)


@contextmanager
def _naming_file(name: str) -> Iterator[None]:
    try:
        yield
    except LoadFailure as failure:
        failure.name = failure.name or name
        raise
