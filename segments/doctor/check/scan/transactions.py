"""One segment's transaction markers, laid beside its `.txnindex`.

`replay.producers` needs the state at the segment's start, which a scan does not have. So what a segment cannot settle
alone is handed on: each producer's first marker, and the transactions still open at its end.
"""

from collections.abc import Iterator
from contextlib import ExitStack

from segments.disk.files import File
from segments.doctor.check.scan.result import IndexScan, OpenTxn, Scan, TxnMarker
from segments.errors import FormatError
from segments.format.batch import HEADER_SIZE, Batch, parse_header
from segments.format.control import marker_of
from segments.format.indexes import TXN_ENTRY, AbortedTxn, TransactionIndex
from segments.format.kernel import kernel
from segments.format.walk import Run

_MAX_WRONG = 1000


class TransactionScanner:
    """Compares a segment's transaction markers with its `.txnindex`, run by run."""

    def __init__(self, file: File | None, opened: ExitStack) -> None:
        """The index stays open until `opened` is closed."""
        self.met_any = False
        self._index: IndexScan | None = None
        self._entries: Iterator[AbortedTxn] = iter(())
        self._slot = -1
        self._open: dict[int, OpenTxn] = {}
        self._last_markers: dict[int, int] = {}
        self._txn_markers: list[TxnMarker] = []
        try:
            if file:
                index = TransactionIndex(opened.enter_context(file.open()), 0)
                self._index, self._entries = IndexScan(index.source.size, len(index)), index.entries()
        except FileNotFoundError:
            pass
        except OSError as error:
            self._index = IndexScan(unreadable=error.strerror or str(error))
        self._entry = self._next_entry()

    def add(self, run: Run) -> None:
        self.met_any = True
        for at in kernel.producer_state_changes(run.data):
            batch = parse_header(run.data[at : at + HEADER_SIZE], run.position + at)
            assert batch  # the kernel has just read it
            if batch.is_control:
                self._end(batch._replace(data=bytes(run.data[at : at + batch.size])))
            elif batch.is_transactional and batch.record_count and batch.producer_id not in self._open:
                self._open[batch.producer_id] = OpenTxn(batch.producer_id, batch.base_offset, batch.position)

    def finish(self, scan: Scan) -> Scan:
        if not (self._index or self.met_any):
            return scan
        self._pass_entries_before(1 << 63, scan.survey.size)
        return scan._replace(
            txn_index=self._index, txn_markers=tuple(self._txn_markers), open_txns=tuple(self._open.values())
        )

    def _end(self, batch: Batch) -> None:
        try:
            marker = marker_of(batch)
        except FormatError:
            return
        producer, offset = batch.producer_id, batch.base_offset
        if marker is None:  # compaction emptied it, which it does once the transaction's records are gone
            return
        self._pass_entries_before(offset, batch.position)
        indexed_from = None
        if self._entry and (self._entry.producer_id, self._entry.last_offset) == (producer, offset):
            indexed_from, self._entry = self._entry.first_offset, self._next_entry()
        open_txn, previous = self._open.pop(producer, None), self._last_markers.get(producer)
        self._last_markers[producer] = offset
        first_offset = open_txn.first_offset if open_txn else None
        txn_marker = TxnMarker(producer, offset, not marker.committed, first_offset, indexed_from, previous is None)
        if previous is None or (
            is_misindexed(txn_marker, first_offset, previous)
            and len(self._txn_markers) < len(self._last_markers) + _MAX_WRONG
        ):
            self._txn_markers.append(txn_marker)

    def _pass_entries_before(self, offset: int, position: int) -> None:
        """Flag the index entries before `offset`, which have no abort marker."""
        while self._entry and self._entry.last_offset < offset:
            if self._index and self._index.wrong_slot is None:
                first, last = self._entry.first_offset, self._entry.last_offset
                self._index = self._index._replace(
                    wrong_slot=self._slot, wrong_key=first, wrong_value=last, wrong_at=position
                )
            self._entry = self._next_entry()

    def _next_entry(self) -> AbortedTxn | None:
        self._slot += 1
        try:
            return next(self._entries, None)
        except FormatError as error:
            if self._index:  # this stops a start, so it outranks an earlier fault
                self._index = self._index._replace(wrong_slot=(error.position or 0) // TXN_ENTRY.size, wrong_at=None)
        except OSError as error:
            self._index = IndexScan(unreadable=error.strerror or str(error))
        return None


def is_misindexed(txn_marker: TxnMarker, first_offset: int | None, previous_marker: int = -1) -> bool:
    """Whether the `.txnindex` is wrong about this marker.

    An entry may start before the data that is left, since retention and compaction remove aborted records.
    """
    if txn_marker.indexed_from is None:
        return txn_marker.aborted and first_offset is not None
    covers = first_offset is None or previous_marker < txn_marker.indexed_from <= first_offset
    return not txn_marker.aborted or not covers
