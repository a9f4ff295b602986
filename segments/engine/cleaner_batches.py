"""What the cleaner does with each batch. Plain ones go to the kernel in bulk; the others are judged or opened here.

Like Kafka 4, it rewrites magic 0 and 1 as magic 2.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from segments.engine.cleaner_bench import Bench, own_memory
from segments.engine.log import Log
from segments.format import bulk
from segments.format.batch import HEADER_SIZE, NO_TIMESTAMP, Batch, Trait, iter_batches, parse_header
from segments.format.build import Frame, Producer
from segments.format.control import marker_of
from segments.format.cursor import Buffer
from segments.format.kernel import kernel
from segments.format.record_layout import encode_record
from segments.format.records import Record, iter_records
from segments.format.walk import Run
from segments.policy import compaction
from segments.policy.compaction import CleanedTransactions, Records
from segments.policy.config_keys import LONG_MAX

Abort = tuple[int, int]  # an aborted transaction's producer id and first offset

_KINDS = Trait.LOG_APPEND_TIME | Trait.TRANSACTIONAL | Trait.CONTROL


class BatchCleaner:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.now = log.work.clock
        self.horizon = min(self.now + log.config.delete_retention_ms, LONG_MAX)
        self.keys = kernel.new_key_map()
        self.transactions = CleanedTransactions()
        self.key_count = self.read = self.kept = 0
        self.mapped_up_to = -1
        # The last offsets of the batches that may have to stay as empty headers.
        self._stops = sorted({*(entry.last_offset for entry in log.producers.entries()), log.end - 1, LONG_MAX})
        self._next_offset = 0
        self._bench = Bench()

    def map(self, run: Run, start_offset: int, capacity: int) -> tuple[int, bool]:
        """The last offset that is now covered, and whether the map is full."""
        at, covered = 0, -1
        while True:
            done, reached, self.key_count, full = kernel.map_keys(self.keys, run.data[at:], start_offset, capacity)
            at, covered = at + done, max(covered, reached)
            if full or at == run.size:
                return covered, full
            batch = next(iter_batches(run.data[at:], run.position + at, borrow=True))
            if not self._judge(batch)[0] and not batch.is_control:
                _, reached, self.key_count, full = kernel.map_keys(
                    self.keys, self._plain(batch), start_offset, capacity
                )
                if full:
                    return max(covered, reached), True
            at, covered = at + batch.size, max(covered, batch.last_offset)

    def start_filtering(self, mapped_up_to: int) -> None:
        self.mapped_up_to = mapped_up_to
        self.transactions = CleanedTransactions()

    def filter(self, run: Run, legacy_expired: bool) -> Iterator[tuple[Buffer, Abort | None]]:
        """What is left of the batches, and each abort that the new `.txnindex` must keep."""
        at = 0
        while at < run.size:
            if not own_memory(run.data):  # the kernel's bulk filter would copy it
                stop = self._stops[bisect_left(self._stops, self._next_offset)]
                done, data = self._filter_plain(run.data[at:], stop)
                at += done
                yield data, None
            if at < run.size:
                batch = next(iter_batches(run.data[at:], run.position + at, borrow=True))
                at, self._next_offset = at + batch.size, min(batch.last_offset + 1, LONG_MAX)
                yield self._filter_one(batch, legacy_expired)

    def _filter_plain(self, data: Buffer, stop_offset: int) -> tuple[int, bytes]:
        done, left, read, kept = kernel.filter_batches(
            self.keys, data, stop_offset, self.mapped_up_to, self.now, self.horizon
        )
        self.read, self.kept = self.read + read, self.kept + kept
        return done, left

    def _judge(self, batch: Batch) -> tuple[bool, Abort | None]:
        """Whether it is aborted data or a spent marker, and the abort that it ends."""
        if not batch.is_control:
            return self.transactions.on_data(batch.producer_id, batch.last_offset, batch.is_transactional), None
        marker = marker_of(batch)
        if marker is None and batch.record_count:
            return False, None
        spent, first_offset = self.transactions.on_marker(
            batch.producer_id, batch.last_offset, marker.committed if marker else None
        )
        return spent, None if first_offset is None else (batch.producer_id, first_offset)

    def _filter_one(self, batch: Batch, legacy_expired: bool) -> tuple[Buffer, Abort | None]:
        discardable, abort = self._judge(batch)
        producer = self.log.producers.get(batch.producer_id)
        fate = compaction.batch_fate(
            is_control=batch.is_control,
            discardable=discardable,
            delete_horizon=batch.delete_horizon,
            last_of_producer=producer is not None
            and compaction.is_last_of_producer(
                last_offset=batch.last_offset,
                is_control=batch.is_control,
                epoch=batch.producer_epoch,
                producer_last_offset=producer.last_offset if producer.last_offset >= 0 else None,
                producer_epoch=producer.producer_epoch,
            ),
            ends_at_high_watermark=batch.last_offset + 1 == self.log.end,
            now=self.now,
        )
        data: Buffer = b""
        if fate.records is Records.BY_KEY:
            data = self._by_key(batch) if batch.magic >= 2 else self._legacy_by_key(batch, legacy_expired)
        else:
            self.read += batch.record_count
            if fate.records is Records.KEEP and batch.record_count:
                self.kept += batch.record_count
                data = _encoded(batch, list(iter_records(batch)), self.horizon) if fate.stamp_horizon else batch.data
        if not data and fate.keep_if_empty:
            data = _framed(batch._replace(record_count=0, base_timestamp=NO_TIMESTAMP), b"", batch.attributes & _KINDS)
        return data, abort

    def _plain(self, batch: Batch) -> Buffer:
        """The same records in a batch that the kernel takes. Raises `FormatError` if they do not match their header."""
        if batch.magic < 2:
            return _encoded(batch, list(iter_records(batch)), None)
        room, size = self._bench.open(batch)
        return room[:size]

    def _by_key(self, batch: Batch) -> Buffer:
        header, memory = bytes(batch.data[:HEADER_SIZE]), own_memory(batch.data)
        room, _ = self._bench.open(batch)
        kept, size = kernel.thin_batch(self.keys, room, self.mapped_up_to, self.now, self.horizon)
        self.read, self.kept = self.read + batch.record_count, self.kept + kept
        if not (result := parse_header(room[:size])):
            if memory:  # it may have been opened where it lies
                memory[:HEADER_SIZE] = header
            return batch.data if kept else b""
        if memory and batch.codec_id:
            bulk.give_back(memory, 0, len(memory))
        return _frame(result, result.attributes | batch.attributes & _KINDS).around(room[:size], batch.codec)

    def _legacy_by_key(self, batch: Batch, legacy_expired: bool) -> bytes:
        left = self._filter_plain(self._plain(batch), LONG_MAX)[1]
        if not left:
            return b""
        result = next(iter_batches(left))
        records = [
            record
            for record in iter_records(result)
            if record.value is not None or not legacy_expired or record.offset > self.mapped_up_to
        ]
        self.kept -= result.record_count - len(records)
        horizon = self.horizon if any(record.value is None for record in records) else None
        return _encoded(batch, records, horizon, batch.codec) if records else b""


def _encoded(batch: Batch, records: Sequence[Record], horizon: int | None, codec: str = "none") -> bytes:
    """A magic 2 batch keeps its offset range; an older one gets that of its records."""
    if batch.magic < 2:
        batch = batch._replace(base_offset=records[0].offset, last_offset=records[-1].offset)
    base_time = records[0].timestamp if horizon is None else horizon
    body = b"".join(
        encode_record(
            record.timestamp - base_time, record.offset - batch.base_offset, record.key, record.value, record.headers
        )
        for record in records
    )
    newest = max(record.timestamp for record in records)
    header = batch._replace(record_count=len(records), base_timestamp=base_time, max_timestamp=newest)
    return _framed(header, body, batch.attributes & _KINDS | (0 if horizon is None else Trait.DELETE_HORIZON), codec)


def _framed(header: Batch, body: bytes, flags: int, codec: str = "none") -> bytes:
    return bytes(_frame(header, flags).around(memoryview(bytearray(HEADER_SIZE) + body), codec))


def _frame(header: Batch, flags: int) -> Frame:
    offsets, times = (header.base_offset, header.last_offset), (header.base_timestamp, header.max_timestamp)
    producer = Producer(header.producer_id, header.producer_epoch, header.base_sequence)
    return Frame(header.record_count, *offsets, *times, header.leader_epoch, producer, flags)
