"""Scans partition after partition on several threads, with only a few of them in memory at a time."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple

from segments.disk.files import File
from segments.disk.inventory import LogDir, Partition
from segments.disk.segment import Segment
from segments.disk.uncached import ReportingThrottler, Throttler
from segments.doctor.check.options import CheckOptions
from segments.doctor.check.scan.result import Depth, PayloadScan, Scan
from segments.doctor.check.scan.segment import Cut, PieceScan, join, plan_cuts, scan_piece
from segments.doctor.check.scanned import LogDirContext, read_at_start
from segments.format.limits import MIB
from segments.format.names import INDEX_KINDS, FileKind
from segments.parallel import WORTH_A_THREAD, default_threads, ordered_map
from segments.progress import OnRead, Progress

if TYPE_CHECKING:
    from segments.payloads.registry import Registry

_SMALLEST_PIECE = 16 * MIB
_WEIGHT_OF_A_SEGMENT = 16 << 10  # or hundreds of folders of many segments could be held, waiting behind a large task
_MAX_HELD_SCANS = 5000


class _PartitionScan(NamedTuple):
    """A partition's scan in progress. The keys are positions in `segments`."""

    partition: Partition
    segments: list[Segment]
    depth: Depth
    registry: "Registry | None"
    known: dict[int, Scan]  # from an earlier check
    pieces: dict[int, list[PieceScan]]  # what the threads have read of the others


class _Task(NamedTuple):
    """A piece of segment `at` to scan. Without `at`, it marks the end of its partition's tasks."""

    scan: _PartitionScan
    at: int | None = None
    start: Cut = Cut()
    stop: Cut | None = None

    def size(self) -> int:
        segments = self.scan.segments
        return len(segments) * _WEIGHT_OF_A_SEGMENT if self.at is None else segments[self.at].size


class ScanScheduler:
    """Hands the segments of a check to its threads, and reports the progress."""

    def __init__(self, throttler: Throttler, options: CheckOptions, progress: Progress | None, total: int) -> None:
        self.throttler = throttler
        self.options = options
        self.unchanged_segments = 0
        self.skipped_segments = 0
        self._threads = options.threads or default_threads()
        self._progress = progress
        self._total = total
        self._unread_bytes = 0
        self._name = ""
        self._registries: dict[str, Registry] = {}
        self._held: dict[tuple[File, ...], Scan] = {}

    def report(self) -> None:
        if self._progress:
            self._progress(min(self.throttler.bytes_read + self._unread_bytes, self._total), self._total, self._name)

    def partitions(
        self, partitions: Iterable[Partition], contexts: Mapping[LogDir, LogDirContext], afresh: bool
    ) -> Iterator[tuple[Partition, list[Segment], dict[int, Scan]]]:
        """Yield each partition with all its segments, and the scans of those that were asked for."""
        tasks = (task for each in partitions for task in self._tasks(each, contexts[each.log_dir], afresh))
        with closing(ordered_map(self._run, tasks, self._threads, lambda _: self.report(), _Task.size)) as results:
            for task, piece in results:
                scan = task.scan
                self._name = scan.partition.name
                if task.at is not None and piece:
                    scan.pieces[task.at].append(piece)
                    continue
                scans = scan.known | {at: self._finish(scan, at) for at in scan.pieces}
                yield scan.partition, scan.segments, dict(sorted(scans.items()))
                self.report()

    def hold(self, segments: list[Segment], scans: dict[int, Scan]) -> None:
        """Keep sound scans, so that a second look at the folder reads only what has changed or is in doubt."""
        for at, scan in scans.items():
            indexes = (scan.offset_index, scan.time_index, scan.txn_index)
            is_sound = scan.survey.flawless and all(not each or each.wrong_slot is None for each in indexes)
            if is_sound and scan.is_repeatable and at < len(segments) - 1 and len(self._held) < _MAX_HELD_SCANS:
                self._held[tuple(segments[at].files)] = scan

    def _tasks(self, partition: Partition, context: LogDirContext, afresh: bool) -> Iterator[_Task]:
        whole, segments, wanted = _in_context(partition)
        is_quick = self.options.quick and partition.path not in self.options.doubted
        depth = Depth.BATCHES if is_quick else Depth.PAYLOADS if self.options.deep else Depth.RECORDS
        scan = _PartitionScan(whole, segments, depth, self._registry(partition) if self.options.deep else None, {}, {})
        at_start = read_at_start(whole, segments, context.shutdown) if is_quick else range(len(segments))
        for at in wanted:
            segment = segments[at]
            if at not in at_start or (self.options.reads and not self.options.reads(segment)):
                self.skipped_segments += not afresh
                self._unread_bytes += segment.size
                continue
            if known := self._known(segment, depth, afresh):
                scan.known[at] = known
                continue
            scan.pieces[at] = []
            if segment.size >= WORTH_A_THREAD:
                # A file is cut up only where there are too few of them to keep every thread busy.
                share = 4 * self._threads * segment.size // max(self._total, 1) if self._threads > 1 else 1
                cuts = plan_cuts(segment, min(share, segment.size // _SMALLEST_PIECE))
                yield from (_Task(scan, at, start, stop) for start, stop in zip(cuts, [*cuts[1:], None], strict=True))
        yield _Task(scan)

    def _registry(self, partition: Partition) -> "Registry":
        from segments.disk.registry import schema_registry  # only a deep check loads the decoders

        cluster = partition.log_dir.broker.cluster
        if cluster.key not in self._registries:
            self._registries[cluster.key] = schema_registry(cluster)
        return self._registries[cluster.key]

    def _known(self, segment: Segment, depth: Depth, afresh: bool) -> Scan | None:
        if afresh:
            return self._held.get(tuple(segment.files))
        known = self.options.store.get(segment) if self.options.store and depth is Depth.RECORDS else None
        if known:
            self.unchanged_segments += 1
            self._unread_bytes += segment.size
        return known

    def _run(self, task: _Task, report: OnRead) -> tuple[_Task, PieceScan | None]:
        if task.at is None:
            return task, None
        throttler = ReportingThrottler(self.throttler, report)
        scan = task.scan
        return task, scan_piece(scan.segments[task.at], scan.depth, throttler, task.start, task.stop, scan.registry)

    def _finish(self, whole: _PartitionScan, at: int) -> Scan:
        """Join the pieces. A small segment, or one whose pieces do not fit together, is read here from its start."""
        segment, pieces = whole.segments[at], whole.pieces[at]
        scan = join(pieces) if pieces else None
        if scan is None:
            throttler = ReportingThrottler(self.throttler, lambda _: self.report())
            scan = scan_piece(segment, whole.depth, throttler, Cut(), None, whole.registry).scan
        if self.options.store:
            self.options.store.put(segment, whole.depth, scan._replace(payloads=PayloadScan()))
        return scan


def _in_context(partition: Partition) -> tuple[Partition, list[Segment], Iterable[int]]:
    """The whole partition, its segments, and the positions of those to scan.

    A file that was named alone is still judged beside its siblings: an index needs its log, and a log its place.
    """
    if partition.stage == "delete":
        return partition, [], ()
    if partition.only is None:
        return partition, partition.segments, range(len(partition.segments))
    whole = Partition(partition.log_dir, partition.name)
    if any(segment.log.name not in {each.log.name for each in whole.segments} for segment in partition.segments):
        return partition, partition.segments, range(len(partition.segments))  # a log under another name
    named = {file.base_offset for file in partition.files.values() if file.kind in (FileKind.LOG, *INDEX_KINDS)}
    return whole, whole.segments, [at for at, each in enumerate(whole.segments) if each.base_offset in named]
