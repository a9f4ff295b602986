"""The log cleaner's round: map the keys of the dirty segments, then rewrite all up to there, group by group.

Unlike Kafka's, it verifies every CRC first. It gives up at damage rather than put a fresh CRC on bad bytes.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

from segments import units
from segments.disk.lookup import seek
from segments.engine.cleaner.batches import BatchCleaner
from segments.engine.cluster import SandboxCluster
from segments.engine.log import Log
from segments.engine.reading import aborted_transactions, disk_segment, walk_segment
from segments.engine.segment import SegmentWriter
from segments.errors import FormatError, SegscopeError
from segments.format.batch import iter_batches
from segments.format.cursor import Buffer
from segments.format.damage import Damage
from segments.format.indexes import AbortedTxn
from segments.format.walk import Run
from segments.policy import compaction
from segments.policy.compaction import CleanerSegment, DirtyRange
from segments.policy.roll import full_index
from segments.replay.indexes import IndexRefusal


def dirty_range_of(log: Log, segments: Sequence[CleanerSegment], now: int) -> DirtyRange:
    return compaction.dirty_range(
        segments,
        log.config,
        now,
        checkpoint=log.memory.cleaner_offset,
        log_start_offset=log.start,
        log_end_offset=log.end,
        last_stable_offset=max(log.start, log.producers.last_stable_offset(log.end)),
    )


def compact(
    cluster: SandboxCluster, topic: str | None = None, partition: int | None = None, *, force: bool = False
) -> str:
    """Run the cleaner. A log with damage gets an `uncleanable` event.

    `force` cleans whatever the dirty ratio; the active segment, open transactions and the minimum lag still hold.
    """
    context = cluster.context
    for name, state in cluster.select(topic, partition):
        for log in cluster.replicas(name, state):
            if not log.host.config.cleaner_runs:
                log.note("skip", "The cleaner is off: see log.cleaner.enable and log.cleaner.threads.", "cleaner-off")
            elif log.config.compact or topic is not None:
                found = dirty_range_of(log, log.segments(), context.clock)
                forced = force and log.config.compact and found.first_uncleanable_offset > log.bases[0]
                if found.due or forced:
                    clean_while_due(log, force=forced)
                else:
                    why = found.limited_by if log.config.compact else "policy"
                    log.note("skip", f"Not cleaned. {found.reason}", why)
    failed = f"; {context.counts['uncleanable']:,} could not be cleaned" if "uncleanable" in context.counts else ""
    return f"The cleaner ran {units.plural(context.counts['compact'], 'round')}{failed}."


def clean_while_due(log: Log, *, force: bool = False) -> bool:
    """Run rounds until none is due, since a full key map ends one early. False if the log cannot be cleaned."""
    while (found := dirty_range_of(log, segments := log.segments(), log.now)).due or force:
        try:
            end = _Round(log, segments, found).run()
        except (FormatError, IndexRefusal) as error:
            log.note("uncleanable", f"The cleaner gave up, and left the rest as it is: {error.message}", error.code)
            return False
        log.memory.cleaner_offset = end
        force = force and end < found.first_uncleanable_offset
    return True


class _Round:
    """One round of the cleaner on one log."""

    def __init__(self, log: Log, segments: list[CleanerSegment], found: DirtyRange) -> None:
        self.log = log
        self.segments = segments
        self.found = found
        self.batches = BatchCleaner(log)
        entries = (txn for segment in segments for txn in aborted_transactions(log.folder, segment.base_offset))
        self.aborted = [txn for txn in entries if txn.last_offset >= log.start]
        self.read_bytes = self.written_bytes = 0
        self.total_bytes = found.clean_bytes + 2 * found.dirty_bytes

    def run(self) -> int:
        """Clean, and return the offset up to which the log is now clean."""
        log, found = self.log, self.found
        clean = compaction.segments_between(self.segments, 0, found.first_dirty_offset)
        legacy_horizon = compaction.legacy_delete_horizon(self._modified(clean[-1]) if clean else None, log.config)
        end = self._map_keys() + 1
        covered = compaction.segments_between(self.segments, 0, end)
        groups = compaction.group_segments(covered, log.config, found.first_uncleanable_offset)
        self.batches.start_filtering(end - 1)
        for group in groups:
            self._rewrite(group, legacy_horizon)
        before = sum(segment.size for segment in covered)
        batches, plural, size = self.batches, units.plural, units.size
        message = (
            f"{found.reason if found.due else 'Forced.'} Cleaned up to offset {end} with "
            f"{plural(batches.key_count, 'key')}: {batches.kept:,} of {plural(batches.read, 'record')} stay, and "
            f"{plural(len(covered), 'segment')} of {size(before)} became {len(groups):,} of {size(self.written_bytes)}."
        )
        if end < found.first_uncleanable_offset:
            message += " The key map (log.cleaner.dedupe.buffer.size) was full."
        reason = "dirty-ratio" if found.ratio > log.config.min_cleanable_dirty_ratio else "max-compaction-lag"
        log.note("compact", message, reason if found.due else "forced", end)
        return end

    def _map_keys(self) -> int:
        """Fill the key map, and return the last offset that it covers."""
        start, end = self.found.first_dirty_offset, self.found.first_uncleanable_offset
        capacity = compaction.map_capacity(self.log.host.config)
        if capacity < 1:
            message = "log.cleaner.dedupe.buffer.size and the load factor leave no room for a single key."
            raise SegscopeError("invalid-config", message, field="log.cleaner.dedupe.buffer.size")
        dirty, covered = compaction.segments_between(self.segments, start, end), start - 1
        for segment in dirty:
            position = 0
            if segment is dirty[0]:
                aborted = self._aborted_between(segment.base_offset, end)
                self.batches.transactions.add_aborted((txn.producer_id, txn.first_offset) for txn in aborted)
                # From where Kafka reads, since that decides which aborts it takes for finished.
                found = seek(disk_segment(self.log.folder, segment.base_offset), start)
                position = found.entry.position if found.entry and not found.entry_is_wrong else 0
            covered = max(covered, segment.base_offset - 1)
            for run in self._runs(segment, position):
                with self._naming(segment):
                    reached, full = self.batches.map(run, start, capacity)
                covered = max(covered, reached)
                if full:
                    return covered
        return end - 1

    def _rewrite(self, group: list[CleanerSegment], legacy_horizon: int) -> None:
        log = self.log
        output = log.new_segment(group[0].base_offset, ".cleaned")
        output.create()
        try:
            for segment in group:
                self._copy(segment, output, self._modified(segment) <= legacy_horizon)
            output.seal()
        except Exception:
            for path in output.files:
                log.journal.remove(path)
            raise
        self.written_bytes += output.size
        written = [path for path in output.files if path.exists()]
        for path in written:
            log.journal.stamp(path, self._modified(group[-1]))
            log.journal.rename(path, path.with_suffix(".swap"))
        log.replace([segment.base_offset for segment in group])
        for path in written:
            log.journal.rename(path.with_suffix(".swap"), path.with_suffix(""))

    def _copy(self, segment: CleanerSegment, output: SegmentWriter, legacy_expired: bool) -> None:
        now, following = self.log.now, self.segments[bisect_left(self.segments, segment) + 1]
        entries = self._aborted_between(segment.base_offset, following.base_offset)
        aborted = {(txn.producer_id, txn.first_offset): txn for txn in entries}
        self.batches.transactions.add_aborted(aborted)
        for run in self._runs(segment):
            with self._naming(segment):
                for data, abort in self.batches.filter(run, legacy_expired):
                    self._append(output, data)
                    del data  # before the next batch is read
                    if abort in aborted:
                        output.add_aborted(aborted[abort], now)

    def _append(self, output: SegmentWriter, data: Buffer) -> None:
        """Write cleaned batches. The output cannot roll, so a full index ends the round, as it does in Kafka."""
        indexer, index_bytes, now = output.indexer, output.memory.index_bytes, self.log.now
        before, entries = indexer.state, indexer.add(data)
        if not full_index(indexer.state, index_bytes):
            output.append(data, now, entries)
            return
        indexer.state = before
        for batch in iter_batches(data):
            before = indexer.state
            output.append(batch.data, now)
            if full_index(before, index_bytes) and indexer.state.offset_entries > before.offset_entries:
                cause = f"the cleaned segment's indexes outgrow segment.index.bytes ({index_bytes:,})"
                raise FormatError(cause, code="index-full")

    def _aborted_between(self, start: int, end: int) -> Iterator[AbortedTxn]:
        for txn in islice(self.aborted, bisect_left(self.aborted, start, key=lambda txn: txn.last_offset), None):
            if txn.first_offset < end:
                yield txn
            if txn.last_stable_offset >= end:
                return

    def _runs(self, segment: CleanerSegment, position: int = 0) -> Iterator[Run]:
        for item in walk_segment(self.log.folder, segment.base_offset, position):
            if isinstance(item, Damage):
                path = str(self.log.path(segment.base_offset))
                raise FormatError(item.cause, position=item.position, path=path, code=item.kind.value)
            self.log.context.report(self.read_bytes, self.total_bytes, f"bytes of {self.log.folder.name}")
            self.read_bytes += item.size
            yield item

    @contextmanager
    def _naming(self, segment: CleanerSegment) -> Iterator[None]:
        try:
            yield
        except FormatError as error:
            raise error.in_file(self.log.path(segment.base_offset)) from None

    def _modified(self, segment: CleanerSegment) -> int:
        return self.log.path(segment.base_offset).lstat().st_mtime_ns // 1_000_000
