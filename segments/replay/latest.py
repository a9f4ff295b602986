"""What a coordinator knows after loading its partition: the last value of each key, transactions respected.

Keys and values stay undecoded, so the cost in memory follows the number of keys and only survivors are ever decoded.
"""

from collections.abc import Iterable
from typing import NamedTuple

from segments import parallel
from segments.errors import FormatError
from segments.format.batch import Batch, iter_batches
from segments.format.control import marker_of
from segments.format.kernel import kernel
from segments.format.limits import MIB
from segments.format.records import Record, iter_records, records_bytes
from segments.format.walk import Run

_BYTES_FOR_A_KEY = 600  # in the table, and while it is decoded

# The offset, value and size of a key's last record; the offset is -1 where none ever took effect. Then the number and
# the size of all its records in the log, whether or not they took effect.
Latest = tuple[int, bytes | None, int, int, int]


class Pending(NamedTuple):
    """A key's last record in a transaction that has no marker yet."""

    offset: int
    value: bytes | None
    size: int


class LatestByKey:
    """The latest committed value of each key in a log."""

    def __init__(self, log_start_offset: int = 0) -> None:
        self.pending: dict[int, dict[bytes, Pending]] = {}  # by producer id
        self._start = log_start_offset
        self._table: dict[bytes, Latest] = {}

    def in_order(self) -> list[tuple[bytes, Latest]]:
        """Each key with its last record, in the order of those records."""
        return sorted(self._table.items(), key=lambda item: item[1][0])

    def pending_by_key(self) -> dict[bytes, list[Pending]]:
        """Each key's records in open transactions, oldest first."""
        by_key: dict[bytes, list[Pending]] = {}
        every = (item for keys in self.pending.values() for item in keys.items())
        for key, written in sorted(every, key=lambda item: item[1].offset):
            by_key.setdefault(key, []).append(written)
        return by_key

    def add(self, run: Run) -> list[FormatError]:
        """Add a run's records. Returns the faults of batches whose records could not all be read."""
        parallel.wait_for_memory(len(self._table) * _BYTES_FOR_A_KEY)
        faults, at = [], 0
        while (at := at + kernel.keep_latest(run.data[at:], self._start, self._table)) < run.size:
            batch = next(iter_batches(run.data[at:], run.position + at))
            at += batch.size
            try:
                self._add_batch(batch)
            except FormatError as error:
                faults.append(FormatError(error.cause, position=batch.position))
        return faults

    def _add_batch(self, batch: Batch) -> None:
        if batch.is_control:
            if marker := marker_of(batch):
                self._end_transaction(batch.producer_id, marker.committed)
            return
        body = records_bytes(batch)
        records: Iterable[Record] = (each for each in iter_records(batch, body) if each.offset >= self._start)
        # A fault in any record voids the batch, so all are read first: kept if they are few, or else read again.
        if len(body) <= MIB:
            records = list(records)
            total_records = len(records)
        else:
            total_records = sum(each.offset >= self._start for each in iter_records(batch, body))
        for record in records:
            if record.key is None:
                continue
            written = Pending(record.offset, record.value, batch.size // total_records)
            offset, value, size, count, total = self._table.get(record.key, (-1, None, 0, 0, 0))
            if batch.is_transactional:
                self.pending.setdefault(batch.producer_id, {})[record.key] = written
            else:
                offset, value, size = written
            self._table[record.key] = offset, value, size, count + 1, total + written.size

    def _end_transaction(self, producer_id: int, committed: bool) -> None:
        for key, written in self.pending.pop(producer_id, {}).items():
            # A record's place in the log decides, not its marker's: a plain commit made meanwhile stands.
            offset, _, _, count, total = self._table[key]
            if committed and written.offset > offset:
                self._table[key] = *written, count, total
