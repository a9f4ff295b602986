"""The records of a topic that meet a query, streamed in offset order, a partition at a time."""

from bisect import bisect_right
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import chain, cycle
from operator import attrgetter
from typing import NamedTuple

from segments.disk.inventory import Partition
from segments.disk.producers import producer_state
from segments.disk.remote import remote_offsets
from segments.disk.segment import Segment
from segments.disk.uncached import Throttler
from segments.errors import FormatError
from segments.format import codecs
from segments.format.batch import HEADER_SIZE, Batch, iter_batches, parse_header
from segments.format.damage import Damage
from segments.format.kernel import kernel
from segments.format.records import Record, as_records, record_lists
from segments.format.source import Source
from segments.format.walk import Run
from segments.insight.records.damaged import holds_match, match_in_damage, may_search, pieces_of
from segments.insight.records.deleted import WithDeleted
from segments.insight.records.fields import Condition
from segments.insight.records.fill import read_filled, same_log
from segments.insight.records.leftovers import Leftover
from segments.insight.records.log import NO_LIMIT, ReadProblem, read_log
from segments.insight.records.marks import MarkFinder, RecordMark
from segments.insight.records.query import LATEST, RecordQuery
from segments.parallel import ordered_flat_map
from segments.payloads.secrets import Masking, mask_record, secret_places
from segments.progress import OnRead
from segments.units import plural

_PLAIN_BYTES = 128 << 10  # of the small batches whose records are taken together
_MAX_NEWEST_BYTES = 32 << 20  # behind the newest records of a partition
_BODY_BYTES = 2 << 20  # the reused buffer that a batch is decompressed into
_TASK_BYTES = 16 << 20  # a thread takes whole segments, and at least this much of them
NOT_TESTED = "not-tested"
_RECORD_OVERHEAD = 300  # the memory that a record's Python objects take


class FoundRecords(NamedTuple):
    """Matching records of one batch, or of several that are alike, all with the same mark."""

    partition: Partition
    segment: Segment
    batch: Batch
    records: list[Record]
    mark: RecordMark | None
    transaction: RecordMark | None = None  # for records below the log start or left over: the mark of their transaction
    following: bytes = b""  # the batches after the first, which have its attributes and leader epoch

    def by_batch(self) -> Iterator["FoundRecords"]:
        """The same records, each with the batch that holds it."""
        if not self.following:
            yield self
            return
        done = 0
        for batch in chain([self.batch], iter_batches(self.following, self.batch.end)):
            if (end := bisect_right(self.records, batch.last_offset, done, key=attrgetter("offset"))) > done:
                yield self._replace(batch=batch, records=self.records[done:end], following=b"")
            if (done := end) == len(self.records):
                return


class _Candidate(NamedTuple):
    """A batch that may hold a match, or several plain ones."""

    batch: Batch
    last_offset: int
    records: Iterable[list[Record]]  # reading them may raise `FormatError`
    following: bytes = b""


class _Task(NamedTuple):
    """The part of a search that one thread does."""

    partition: Partition
    stop: int  # the first offset that is not wanted
    share: range | None  # the offsets of this task, or None for the whole partition


def first_offset(partition: Partition, query: RecordQuery) -> int:
    """The offset at which the search of a partition starts."""
    if query.offset == LATEST:
        return partition.log_end_offset
    oldest = partition.segments[0].base_offset if partition.segments else 0
    reads_deleted = query.below_log_start or query.all_copies or isinstance(partition, WithDeleted)
    return max(query.offset or 0, oldest if reads_deleted else partition.log_start_offset)


def offset_note(partition: Partition, query: RecordQuery) -> str | None:
    """Why an offset that was asked for is not where reading starts."""
    if query.offset is None or query.offset == LATEST or query.all_copies or query.offset in remote_offsets(partition):
        return None
    if query.offset < (start := first_offset(partition, query)):
        start = min(start, remote_offsets(partition).start)
        return f"{partition.name} starts at offset {start}, above the {query.offset} that was asked for."
    if query.offset > (end := partition.log_end_offset):
        return f"{partition.name} ends at offset {end}, below the {query.offset} that was asked for."
    return None


def bytes_to_search(partitions: Iterable[Partition], query: RecordQuery) -> int:
    return sum(segment.size for each in partitions for segment in each.segments_from(first_offset(each, query)))


def search(
    partitions: Iterable[Partition],
    query: RecordQuery,
    on_read: OnRead | None = None,
    *,
    threads: int = 1,
    max_read_rate: int | None = None,
) -> Iterator[FoundRecords | ReadProblem]:
    """The matching records, and what could not be read. The results and their order do not depend on `threads`."""
    throttler = Throttler(max_read_rate)
    if max_read_rate or query.where or not query.skips_batches:
        threads = 1  # Threads help only where the kernel skips most batches.

    def tasks() -> Iterator[_Task]:
        for partition in partitions:
            stop = stable_limit(partition, on_read, throttler) if query.committed else NO_LIMIT
            shares = _shares(partition, first_offset(partition, query), stop) if threads > 1 else [None]
            yield from (_Task(partition, stop, share) for share in shares)

    def run(task: _Task, report: OnRead) -> Iterator[FoundRecords | ReadProblem]:
        start = first_offset(task.partition, query)
        return Search(task.partition, query, report, throttler=throttler).between(start, task.stop, task.share)

    return ordered_flat_map(run, tasks(), threads, _memory_of, on_read)


def _shares(partition: Partition, start: int, stop: int) -> Iterator[range]:
    """The offsets from `start` on, split at segment boundaries into ranges of about `_TASK_BYTES`."""
    size = 0
    for segment in partition.segments_from(start):
        if size >= _TASK_BYTES and segment.base_offset < stop:
            yield range(start, segment.base_offset)
            start, size = segment.base_offset, 0
        size += segment.size
    yield range(start, NO_LIMIT)


def _memory_of(item: FoundRecords | ReadProblem) -> int:
    if isinstance(item, ReadProblem):
        return _RECORD_OVERHEAD
    return item.batch.size + len(item.following) + sum(record.size + _RECORD_OVERHEAD for record in item.records)


def _within(lists: Iterable[list[Record]], offsets: range) -> Iterator[list[Record]]:
    return ([record for record in records if record.offset in offsets] for records in lists)


def stable_limit(partition: Partition, on_read: OnRead | None = None, throttler: Throttler | None = None) -> int:
    """The last stable offset, if an open transaction holds it below the log end."""

    def heed_cancel(size: int) -> None:
        if on_read:
            on_read(0)
        if throttler:
            throttler.spend(size)

    state, end = producer_state(partition, heed_cancel), partition.log_end_offset
    if state.is_damaged:  # The damage may hide a marker.
        others = (
            producer_state(copy, heed_cancel) for copy in same_log(partition, end - 1) if copy.log_end_offset >= end
        )
        state = next((other for other in others if not other.is_damaged), state)
    return state.last_stable_offset if state.last_stable_offset < end else NO_LIMIT


def at_most(items: Iterable[FoundRecords | ReadProblem], count: int | None) -> Iterator[FoundRecords | ReadProblem]:
    """The items up to the `count`th record. Nothing more is read after it."""
    if count is not None and count <= 0:
        return
    for item in items:
        if count is not None and isinstance(item, FoundRecords):
            item = item._replace(records=item.records[:count])
            count -= len(item.records)
        yield item
        if count == 0:
            return


def newest_records(partition: Partition, limit: int = 20, *, show_secrets: bool = False) -> list[FoundRecords]:
    """The last `limit` records, oldest first. It reads only near the end of the log."""
    end = partition.log_end_offset
    for reach in (limit, 16 * limit):  # markers and compaction leave offsets without records
        start = max(partition.log_start_offset, end - reach)
        searcher = Search(partition, RecordQuery(show_secrets=show_secrets), marks=MarkFinder(partition))
        found, is_full = _last_records(searcher.between(start, end), limit)
        if is_full or start > end - reach:
            break
    return found


def _last_records(items: Iterable[FoundRecords | ReadProblem], limit: int) -> tuple[list[FoundRecords], bool]:
    """The last records, each on its own, and whether there is no room for more. Large batches make them fewer."""
    last, too_large = deque[FoundRecords](maxlen=limit), False
    for item in items:
        if isinstance(item, FoundRecords):
            batches = item._replace(records=item.records[-limit:]).by_batch()
            last.extend(each._replace(records=[record]) for each in batches for record in each.records)
            while len(last) > 1 and _bytes_held(last) > _MAX_NEWEST_BYTES:
                last.popleft()
                too_large = True
    return list(last), too_large or len(last) == limit


def _bytes_held(found: Collection[FoundRecords]) -> int:
    """The size of the records, and of all their batches but the last."""
    batches = {(each.segment, each.batch.position): each.batch.size for each in found}
    batches.popitem()
    return sum(batches.values()) + sum(record.size for each in found for record in each.records)


class Search:
    """A search of one replica. Afterwards, `reached` is the offset that a later search would go on from."""

    def __init__(
        self,
        partition: Partition,
        query: RecordQuery,
        on_read: OnRead | None = None,
        marks: MarkFinder | None = None,
        throttler: Throttler | None = None,
    ) -> None:
        self.reached = 0
        self._partition = partition
        self._query = query
        self._on_read = on_read or (lambda size: None)
        self._marks = marks or MarkFinder(partition, None, throttler)
        self._throttler = throttler
        self._log_start = partition.log_start_offset
        self._selective = query._replace(where=None).is_selective
        self._masking = Masking.for_topic(partition.topic, query.show_secrets)
        # The kernel sees secrets unmasked, so the time that it saves would tell whether one holds the text.
        told = RecordQuery() if self._masking is Masking.STRICT else query
        self._skips_batches = told.skips_batches
        self._body = memoryview(b"")
        self._cancel_checks = cycle(range(64))
        since = -NO_LIMIT - 1 if told.since is None else told.since
        self._wanted = (since, NO_LIMIT if told.until is None else told.until, *told.exact_bytes)
        self._is_leftover = query.all_copies and bool(partition.stage or isinstance(partition, Leftover))
        self._untested, self._first_untested = 0, ReadProblem(NOT_TESTED, "", partition.path, is_damage=False)

    def between(self, start: int, stop: int, share: range | None = None) -> Iterator[FoundRecords | ReadProblem]:
        """The matches from `start` up to, but not at, `stop`. With a `share`, only its segments are read."""
        yield from self._between(start, stop, share)
        if self._untested:
            count = f"{plural(self._untested, 'record')} of {self._partition.name}"
            first = self._first_untested
            yield first._replace(message=f"The condition could not look into {count}. {first.message}")

    def _between(self, start: int, stop: int, share: range | None) -> Iterator[FoundRecords | ReadProblem]:
        self.reached, counted = start, dict[Segment, int]()
        low, high = (start, NO_LIMIT) if share is None else (share.start, share.stop)
        listed = set(self._partition.segments)
        read = partial(read_log, on_damage=self._in_damage) if self._query.all_copies else read_filled
        for item in read(self._partition, low, self._query.since, before=high, throttler=self._throttler):
            if isinstance(item, ReadProblem):
                yield item
                continue
            copy, segment, run = item
            if segment not in listed:  # the cleaner may have merged it with one that was read, or is another's share
                start, stop = max(start, low, self.reached), min(stop, high)
            for batch, last_offset, lists, following in self._candidates(run):
                # A legacy wrapper's header does not tell its first offset.
                is_beyond = batch.base_offset >= stop and not batch.is_wrapper
                if batch.is_control or last_offset < start or is_beyond:
                    continue
                mark = RecordMark.LEFTOVER if self._is_leftover else self._marks.of_transaction(batch)
                if self._query.committed and mark is RecordMark.PENDING and batch.last_offset >= self._log_start:
                    self.reached = batch.base_offset  # opened since `stop` was worked out
                    return
                if not (self._query.committed and mark):
                    # A leftover file need not hold the marker that ends a transaction.
                    fate = RecordMark.UNDECIDED if self._is_leftover and batch.is_transactional else None
                    if batch.base_offset < start or last_offset >= stop or batch.is_wrapper:
                        lists = _within(lists, range(start, stop))
                    yield from self._records(
                        FoundRecords(copy, segment, batch, [], mark, fate, following), lists, start
                    )
            if copy.path == self._partition.path:
                self._on_read(run.end - counted.get(segment, 0))
                counted = {segment: run.end}
            self.reached = max(start, min(run.last_offset + 1, stop))
            if run.last_offset + 1 >= stop:
                return

    def _in_damage(self, segment: Segment, source: Source, damage: Damage) -> Iterator[ReadProblem]:
        for piece in pieces_of(source, damage) if may_search(self._query, segment) else ():
            self._on_read(0)
            if holds_match(self._query, piece):
                yield match_in_damage(segment.log.path, damage.position)
                return

    def _candidates(self, run: Run) -> Iterator[_Candidate]:
        """The batches that may hold a match. Read the records of each before asking for the next."""
        at, body = 0, None
        while at < run.size:
            if self._skips_batches:
                skipped, needs_body = kernel.next_candidate(run.data[at:], body, *self._wanted)
                if skipped:
                    at, body = at + skipped, None
                if at == run.size:
                    return
                if needs_body and (body := self._decompressed(run.data[at:])) is not None:
                    continue  # The kernel looks at the same batch again, now with its records.
            batch = next(iter_batches(run.data[at:], run.position + at))
            size, parsed = kernel.plain_records(run.data[at : at + _PLAIN_BYTES], *self._wanted)
            if parsed:
                records = as_records(parsed)
                yield _Candidate(batch, records[-1].offset, [records], bytes(run.data[at + batch.size : at + size]))
            else:
                yield _Candidate(batch, batch.last_offset, record_lists(batch, body))
            at, body = at + (size or batch.size), None

    def _decompressed(self, data: memoryview) -> memoryview | None:
        """The records of the first batch in `data`, in the reused buffer. None if they do not fit or are damaged."""
        header = parse_header(data)
        assert header  # the walk has verified it
        self._body = self._body or memoryview(bytearray(_BODY_BYTES))
        try:
            size = codecs.decompress_into(header.codec_id, data[HEADER_SIZE : header.size], self._body)
        except FormatError:
            return None
        return None if size is None else self._body[:size]

    def _holds(self, where: Condition, found: FoundRecords, record: Record) -> bool:
        holds, failure = where.test(found.partition, record)
        if failure and not holds:
            if not self._untested:
                message, path = f"The first is at offset {record.offset}. {failure}", found.segment.log.path
                (own,) = found._replace(records=[record]).by_batch()
                self._first_untested = ReadProblem(NOT_TESTED, message, path, own.batch.position, is_damage=False)
            self._untested += 1
        if next(self._cancel_checks) == 0:  # An expression may be slow, and a run holds thousands of records.
            self._on_read(0)
        return holds

    def _records(
        self, found: FoundRecords, lists: Iterable[list[Record]], start: int
    ) -> Iterator[FoundRecords | ReadProblem]:
        """The matching ones of these records, and a problem if not all of the batch's records can be read."""
        batch = found.batch
        try:
            for group in lists:
                for at in secret_places(group, self._masking):
                    group[at] = mask_record(group[at], self._masking)
                if self._selective:
                    group = list(filter(self._query.matches, group))
                if where := self._query.where:
                    group = [record for record in group if self._holds(where, found, record)]
                below = sum(record.offset < self._log_start for record in group) if start < self._log_start else 0
                if below:
                    yield found._replace(records=group[:below], mark=RecordMark.BELOW_LOG_START, transaction=found.mark)
                if below < len(group):
                    yield found._replace(records=group[below:])
        except FormatError as error:
            path = found.segment.log.path
            message = f"{error.in_file(path).message}. Records up to offset {batch.last_offset} may be lost."
            yield ReadProblem(error.code, message, path, batch.position)
            if may_search(self._query, found.segment) and holds_match(self._query, bytes(batch.data)):
                yield match_in_damage(path, batch.position)
