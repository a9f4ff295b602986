"""What a partition remembers of its producers, and what follows for transactions.

A transaction opens with its producer's first transactional batch and ends with that producer's next marker. The last
stable offset is where the oldest open one starts. An abort leaves an entry in the `.txnindex` of the marker's
segment; a marker with no open transaction leaves none. Batches are taken as they stand, as a follower takes them:
nothing here judges sequences or epochs.
"""

from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from segments.errors import FormatError, SegscopeError
from segments.format.batch import HEADER_SIZE, Batch, Trait, parse_header
from segments.format.control import marker_of
from segments.format.cursor import Buffer
from segments.format.indexes import AbortedTxn
from segments.format.kernel import kernel
from segments.format.snapshot import ProducerEntry
from segments.format.walk import Run


class CompletedTxn(NamedTuple):
    """A transaction that a marker has ended.

    `last_offset` is the marker's, and `last_stable_offset` is the partition's once the marker is in.
    """

    producer_id: int
    first_offset: int
    last_offset: int
    last_stable_offset: int
    committed: bool

    @property
    def index_entry(self) -> AbortedTxn:
        return AbortedTxn(self.producer_id, self.first_offset, self.last_offset, self.last_stable_offset)


class Producers:
    """A partition's producers. Start from nothing at the log's start, or from a snapshot at its offset."""

    def __init__(self, entries: Iterable[ProducerEntry] = ()) -> None:
        self._entries = {entry.producer_id: entry for entry in entries}
        # Where each open transaction starts, oldest first. Unlike a dict, it finds its first entry at once.
        self._open = _oldest_first(
            (entry.producer_id, entry.current_txn_first_offset)
            for entry in self._entries.values()
            if entry.current_txn_first_offset >= 0
        )
        self._peak = 0  # the most producers at once, which sets the size of the Java hash table

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[ProducerEntry]:
        return iter(self._entries.values())

    def get(self, producer_id: int) -> ProducerEntry | None:
        return self._entries.get(producer_id)

    def entries(self) -> list[ProducerEntry]:
        """Every producer, in the order of Kafka's snapshots, which is that of a Java hash table."""
        buckets = 16
        while max(self._peak, len(self)) > buckets * 3 // 4:
            buckets *= 2

        def bucket(entry: ProducerEntry) -> int:
            folded = (entry.producer_id ^ entry.producer_id >> 32) & 0xFFFFFFFF
            return (folded ^ folded >> 16) % buckets

        return sorted(self._entries.values(), key=bucket)

    def open_transactions(self) -> list[ProducerEntry]:
        """The producers with an open transaction, oldest first. Each starts at its `current_txn_first_offset`."""
        return [self._entries[producer_id] for producer_id in self._open]

    def last_stable_offset(self, high_watermark: int) -> int:
        return min(high_watermark, next(iter(self._open.values()), high_watermark))

    def expire(self, now: int, expiration_ms: int) -> None:
        """Forget the producers that have been idle for `producer.id.expiration.ms`, outside a transaction."""
        self._peak = max(self._peak, len(self))
        self._entries = {
            producer_id: entry
            for producer_id, entry in self._entries.items()
            if producer_id in self._open or now - entry.timestamp < expiration_ms
        }

    def add(self, batch: Batch) -> CompletedTxn | None:
        """Add a batch, and return the transaction that it ends, if any. Only a control batch needs its `data`."""
        producer_id = batch.producer_id
        if producer_id < 0:
            return None
        if (entry := self._entries.get(producer_id)) is None:
            entry = self._entries[producer_id] = ProducerEntry(producer_id, -1, -1, -1, 0, -1, -1, -1)
        if batch.is_control:
            return self._end_transaction(entry, batch)
        if batch.is_transactional and producer_id not in self._open:
            newest = next(reversed(self._open.values()), batch.base_offset)
            self._open[producer_id] = batch.base_offset
            if batch.base_offset < newest:  # only in a damaged log
                self._open = _oldest_first(self._open.items())
        self._entries[producer_id] = ProducerEntry(
            producer_id,
            batch.producer_epoch,
            batch.last_sequence,
            batch.last_offset,
            batch.last_offset - batch.base_offset,
            batch.max_timestamp,
            entry.coordinator_epoch,
            self._open.get(producer_id, -1),
        )
        return None

    def add_all(self, data: Buffer) -> list[CompletedTxn]:
        """As `add` for each of the whole batches in `data`, at the cost of the few that make a difference."""
        view, completed = memoryview(data), []
        for at in kernel.producer_state_changes(view):
            batch = parse_header(view[at : at + HEADER_SIZE])
            assert batch  # the kernel has just read it
            if batch.is_control:
                batch = batch._replace(data=bytes(view[at : at + batch.size]))
            if transaction := self.add(batch):
                completed.append(transaction)
        return completed

    def add_run(self, run: Run) -> list[CompletedTxn]:
        return self.add_all(run.data) if run.traits & Trait.PRODUCER else []

    def replay(self, runs: Iterable[Run], start: int, end: int) -> None:
        """Move from the state at `start`, which `from_newest_snapshot` gives, to that at `end`."""
        for run in runs:
            if start <= run.first_offset and run.last_offset < end:
                self.add_run(run)
                continue
            for batch in run.batches():
                if start <= batch.last_offset < end:
                    self.add(batch)
            if run.last_offset >= end:
                return

    def _end_transaction(self, entry: ProducerEntry, batch: Batch) -> CompletedTxn | None:
        try:
            marker = marker_of(batch)
        except FormatError:  # a marker that cannot be read ends nothing; the doctor reports it
            marker = None
        if marker is None:
            return None
        if batch.producer_epoch != entry.producer_epoch:  # sequences start again with each epoch
            entry = entry._replace(
                producer_epoch=batch.producer_epoch, last_sequence=-1, last_offset=-1, offset_delta=0
            )
        self._entries[entry.producer_id] = entry._replace(
            timestamp=batch.max_timestamp, coordinator_epoch=marker.coordinator_epoch, current_txn_first_offset=-1
        )
        first_offset = self._open.pop(entry.producer_id, None)
        if first_offset is None:
            return None
        stable = self.last_stable_offset(batch.base_offset + 1)
        return CompletedTxn(entry.producer_id, first_offset, batch.base_offset, stable, marker.committed)


def _oldest_first(starts: Iterable[tuple[int, int]]) -> OrderedDict[int, int]:
    return OrderedDict(sorted(starts, key=lambda start: start[1]))


def usable_snapshots(offsets: Iterable[int], log_start_offset: int, end: int) -> list[int]:
    """The snapshots from which Kafka can rebuild the producers at `end`, newest first."""
    return sorted((offset for offset in offsets if log_start_offset < offset <= end), reverse=True)


def from_newest_snapshot(
    offsets: Iterable[int], log_start_offset: int, end: int, read: Callable[[int], list[ProducerEntry]]
) -> tuple[Producers, int]:
    """The producers of the newest usable snapshot that `read` can parse, and the offset at which to replay the log."""
    for offset in usable_snapshots(offsets, log_start_offset, end):
        with suppress(SegscopeError):
            return Producers(read(offset)), offset
    return Producers(), log_start_offset


class AbortedRanges:
    """Which batches were aborted, by `.txnindex` entries or by the transactions that a replay completed."""

    def __init__(self, transactions: Iterable[AbortedTxn] = ()) -> None:
        self._ranges: dict[int, list[tuple[int, int]]] = {}
        for transaction in transactions:
            self.add(transaction)

    def __bool__(self) -> bool:
        return bool(self._ranges)

    def add(self, transaction: AbortedTxn) -> None:
        ranges = self._ranges.setdefault(transaction.producer_id, [])
        span = transaction.first_offset, transaction.last_offset
        ranges.insert(bisect_right(ranges, span), span)

    def covers(self, producer_id: int, offset: int) -> bool:
        ranges = self._ranges.get(producer_id, [])
        passed = bisect_right(ranges, offset, key=lambda span: span[0])
        return passed > 0 and offset <= ranges[passed - 1][1]
