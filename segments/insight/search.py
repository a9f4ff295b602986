"""The records of a topic that meet a query, streamed in offset order, a partition at a time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from segments.disk.partition import Partition
from segments.disk.producers import producer_state
from segments.disk.segment import Segment
from segments.errors import FormatError
from segments.format import codecs
from segments.format.batch import HEADER_SIZE, Batch, iter_batches, parse_header
from segments.format.kernel import kernel
from segments.format.records import Record, iter_records
from segments.format.walk import Run
from segments.insight.read_log import Obstacle, read_log
from segments.insight.read_marks import PAGE_BUDGET, Mark, Marks
from segments.insight.search_query import LATEST, Query

NO_LIMIT = (1 << 63) - 1
_RECORDS_AT_ONCE = 1024
_BODY_BYTES = 2 << 20

# Told how many more bytes have been searched or passed over. It may raise to cancel.
OnRead = Callable[[int], object]


class Found(NamedTuple):
    """Matching records of one batch, all with the same mark."""

    partition: Partition
    segment: Segment
    batch: Batch
    records: list[Record]
    mark: Mark | None


def first_offset(partition: Partition, query: Query) -> int:
    if query.offset == LATEST:
        return partition.log_end_offset
    oldest = partition.segments[0].base_offset if partition.segments else 0
    return max(query.offset or 0, oldest if query.below_log_start else partition.log_start_offset)


def offset_note(partition: Partition, query: Query) -> str | None:
    """Why an offset that was asked for is not where reading starts."""
    if query.offset is None or query.offset == LATEST:
        return None
    if query.offset < (start := first_offset(partition, query)):
        return f"{partition.name} starts at offset {start}, above the {query.offset} that was asked for."
    if query.offset > (end := partition.log_end_offset):
        return f"{partition.name} ends at offset {end}, below the {query.offset} that was asked for."
    return None


def bytes_to_search(partitions: Iterable[Partition], query: Query) -> int:
    return sum(segment.size for each in partitions for segment in each.segments_from(first_offset(each, query)))


def search(partitions: Iterable[Partition], query: Query, on_read: OnRead | None = None) -> Iterator[Found | Obstacle]:
    for partition in partitions:
        stop = stable_limit(partition, on_read) if query.committed else NO_LIMIT
        yield from Search(partition, query, on_read).between(first_offset(partition, query), stop)


def stable_limit(partition: Partition, on_read: OnRead | None = None) -> int:
    """The last stable offset, if an open transaction holds it below the log end."""

    def heed_cancel(size: int) -> None:
        if on_read:
            on_read(0)

    stable = producer_state(partition, heed_cancel).last_stable_offset
    return stable if stable < partition.log_end_offset else NO_LIMIT


def at_most(items: Iterable[Found | Obstacle], count: int | None) -> Iterator[Found | Obstacle]:
    """Ends with the last record that is wanted, without reading on."""
    for item in items if count is None or count > 0 else ():
        if count is not None and isinstance(item, Found):
            item = item._replace(records=item.records[:count])
            count -= len(item.records)
        yield item
        if count == 0:
            return


def newest_records(partition: Partition, after: int = -1, limit: int = 20) -> list[Found]:
    """The last `limit` records above an offset, oldest first. It reads only near the end of the log."""
    end = partition.log_end_offset
    for reach in (limit, 16 * limit):  # markers and compaction leave offsets without records
        start = max(after + 1, partition.log_start_offset, end - reach)
        items = Search(partition, Query(), marks=Marks(partition, PAGE_BUDGET)).between(start, end)
        found = [item._replace(records=[each]) for item in items if isinstance(item, Found) for each in item.records]
        if len(found) >= limit or start > end - reach:
            break
    return found[-limit:]


class Search:
    """Of one replica. Afterwards, `reached` is the offset that a later search would go on from."""

    def __init__(
        self, partition: Partition, query: Query, on_read: OnRead | None = None, marks: Marks | None = None
    ) -> None:
        self.reached = 0
        self._partition = partition
        self._query = query
        self._on_read = on_read or int
        self._marks = marks or Marks(partition, None)
        self._log_start = partition.log_start_offset
        self._selective = query.is_selective
        self._body = memoryview(b"")
        since = -NO_LIMIT - 1 if query.since is None else query.since
        self._wanted = (since, NO_LIMIT if query.until is None else query.until, query.key, query.needle)

    def between(self, start: int, stop: int) -> Iterator[Found | Obstacle]:
        self.reached, counted = start, dict[Segment, int]()
        for item in read_log(self._partition, start, self._query.since):
            if isinstance(item, Obstacle):
                yield item
                continue
            segment, run = item
            for batch, body in self._candidates(run) if self._selective else ((each, None) for each in run.batches()):
                if (
                    batch.is_control
                    or batch.last_offset < start
                    or (batch.base_offset >= stop and not batch.is_wrapper)
                ):
                    continue
                mark = self._marks.of_transaction(batch)
                if self._query.committed and mark is Mark.PENDING and batch.last_offset >= self._log_start:
                    self.reached = batch.base_offset  # opened since `stop` was worked out
                    return
                if not (self._query.committed and mark):
                    yield from self._records(Found(self._partition, segment, batch, [], mark), body, start, stop)
            self._on_read(run.end - counted.get(segment, 0))
            self.reached, counted = max(start, min(run.last_offset + 1, stop)), {segment: run.end}
            if run.last_offset + 1 >= stop:
                return

    def _candidates(self, run: Run) -> Iterator[tuple[Batch, memoryview | None]]:
        at, body = 0, None
        while at < run.size:
            passed, needs_body = kernel.next_candidate(run.data[at:], body, *self._wanted)
            at, body = at + passed, None if passed else body
            if at == run.size or (needs_body and (body := self._decompressed(run.data[at:])) is not None):
                continue
            batch = next(iter_batches(run.data[at:], run.position + at))
            yield batch, body
            at, body = at + batch.size, None

    def _decompressed(self, data: memoryview) -> memoryview | None:
        """None where it takes more room or fails: then the batch is read the ordinary way."""
        header = parse_header(data)
        assert header  # the walk has verified it
        self._body = self._body or memoryview(bytearray(_BODY_BYTES))
        try:
            size = codecs.decompress_into(header.codec_id, data[HEADER_SIZE : header.size], self._body)
        except FormatError:
            return None
        return None if size is None else self._body[:size]

    def _records(self, found: Found, body: memoryview | None, start: int, stop: int) -> Iterator[Found | Obstacle]:
        batch = found.batch
        records = iter_records(batch, body)
        if batch.base_offset < start or batch.last_offset >= stop or batch.is_wrapper:
            records = (record for record in records if start <= record.offset < stop)
        if self._selective:
            records = filter(self._query.matches, records)
        failure = None
        while failure is None:
            some: list[Record] = []
            try:
                some.extend(islice(records, _RECORDS_AT_ONCE))
            except FormatError as error:
                failure = error.in_file(found.segment.log.path)
            below = sum(record.offset < self._log_start for record in some) if start < self._log_start else 0
            if below:
                yield Found(*found[:3], some[:below], Mark.BELOW_LOG_START)
            if below < len(some):
                yield Found(*found[:3], some[below:], found.mark)
            if len(some) < _RECORDS_AT_ONCE:
                break
        if failure:
            message = f"{failure.message}. Records up to offset {batch.last_offset} may be lost."
            yield Obstacle(failure.code, message, found.segment.log.path, batch.position)
