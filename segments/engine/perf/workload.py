"""Kafka's producer performance test: records of random capitals, with their latencies measured.

Unthrottled, batches are full and the clock moves 1 ms with each. Throttled, a batch holds what arrives within
`linger.ms`, and the clock keeps the pace of the records.
"""

import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from segments import units
from segments.disk.sandbox import Latencies
from segments.engine import transactions
from segments.engine.options import check_range
from segments.engine.perf.latencies import Histogram
from segments.engine.producer import Accumulator, ProducerRecord, Sender, TargetPartition
from segments.errors import SegscopeError
from segments.format import limits
from segments.format.batch import HEADER_SIZE, parse_header
from segments.format.build import Producer
from segments.format.cursor import INT_MAX, LONG_MAX, Buffer, encode_varint
from segments.format.kernel import kernel

# The records acknowledged since the last call, the seconds that they took, and their latencies.
OnWindow = Callable[[int, float, Latencies], None]

_ROUND_BYTES = 2 << 20  # built and written at once
_ROUND_STOPS = 32  # rolls or flushes in a round, so that progress and cancelling stay prompt
# Values are cut from a ring of capitals. It is longer than a batch, or than a codec looks back, so none sees it repeat.
_POOL_BYTES = 262_147, 16 << 20
_CAPITALS = bytes(ord("A") + byte % 26 for byte in range(256))
_SEGMENT_OVERHEAD = 4 * 4096  # a block for each of its files
_COMMIT_SECONDS = 1.0
_SAMPLES = 16


@dataclass(frozen=True, kw_only=True)
class Workload:
    """The less common choices of Kafka's tool. Without them records have no key, and are built in the kernel."""

    payloads: Sequence[bytes] = ()  # drawn at random, in place of capitals
    monotonic: bool = False  # each value is the record's number
    key_range: int | None = None  # keys are the numbers below it
    random_keys: bool = False
    seed: int = 0
    transaction_duration_ms: int | None = None  # commit this often by the sandbox's clock


class PerfTest:
    """One run of the performance test against one topic."""

    def __init__(
        self,
        sender: Sender,
        num_records: int,
        record_size: int,
        throughput: float,
        partition: int | None,
        workload: Workload,
    ) -> None:
        check_range("num_records", num_records, 1, 1 << 50)
        check_range("record_size", record_size, 0, limits.max_batch_bytes())
        check_range("key_range", workload.key_range, 1, INT_MAX)
        if throughput != -1 and not 0.001 <= throughput <= LONG_MAX:
            message = "The throughput must be a number of records a second above 0, or -1 for no limit."
            raise SegscopeError("invalid-value", message, field="throughput")
        self.sender = sender
        self.context = sender.cluster.context
        self.num_records = num_records
        self.record_size = record_size
        self.throughput = None if throughput == -1 else throughput
        self.partition = partition
        self.workload = workload
        partitions = sender.available if partition is None else [partition]
        targets = [sender.target(number) for number in partitions]
        self.per_batch, self.batch_bytes = self._batch_shape(min(target.batch_size for target in targets))
        for target in targets:
            target.check_record(bool(workload.key_range), record_size, self.context.clock, self.context.clock)
            if target.is_plain:
                target.check_size(self.batch_bytes)
        self._check_room(targets[0])
        self.step = round(1e6 * self.per_batch / self.throughput) if self.throughput else 1000  # microseconds
        self.lanes = len(targets)
        self.random = Random(workload.seed)
        least, most = _POOL_BYTES
        self.pool = self.random.randbytes(min(max(least, self.batch_bytes), most)).translate(_CAPITALS)
        config = targets[0].config
        slow_every = min(config.segment_bytes, config.flush_messages * self.batch_bytes // self.per_batch)
        self.round_bytes = max(min(_ROUND_BYTES, _ROUND_STOPS * slow_every), self.batch_bytes)
        one_by_one = workload.payloads or workload.monotonic or workload.key_range
        self.accumulator = Accumulator(sender) if one_by_one else None
        self.buffer = bytearray(0 if self.accumulator else self.round_bytes)

    def _batch_shape(self, batch_size: int) -> tuple[int, int]:
        options = self.sender.options
        most = min(self.num_records, options.batch_records or self.num_records)
        if self.throughput:
            most = min(most, 1 + int(self.throughput * options.linger_ms / 1000))
        count, size = 0, HEADER_SIZE
        while count < most:
            # Attributes, timestamp delta, null key and header count take a byte each.
            record = 4 + len(encode_varint(count)) + len(encode_varint(self.record_size)) + self.record_size
            record += len(encode_varint(record))
            if count and size + record > batch_size:
                break
            count, size = count + 1, size + record
        return count, size

    def _check_room(self, target: TargetPartition) -> None:
        share = 0.6 if target.codec in ("gzip", "zstd") else 1  # 26 letters need under five bits each
        stored = self.num_records / self.per_batch * self.batch_bytes * share
        needed = (stored + stored // target.config.segment_bytes * _SEGMENT_OVERHEAD) * len(target.logs)
        if needed > (free := shutil.disk_usage(self.context.journal.root).free):
            message = f"The run would write {units.size(needed)}, and the disk has {units.size(free)} free."
            raise SegscopeError("disk-full", message, field="num_records")

    def run(self, commit: Callable[[], None], window: OnWindow | None, window_seconds: float) -> str:
        whole, recent = Histogram(), Histogram()
        started = window_at = time.perf_counter()
        commit_at = started + _COMMIT_SECONDS
        self._micros = self.context.clock * 1000
        sent = 0
        try:
            while sent < self.num_records:
                self.context.report(sent, self.num_records, "records")
                handed_at = time.perf_counter()
                if not (count := self._due(sent, handed_at - started)):
                    continue
                self._send(sent, count)
                now = time.perf_counter()
                for first, records in _shares(count, _SAMPLES if self.throughput else 1):
                    # A throttled record is handed over on its schedule, and waits for its batch to fill.
                    since = started + (sent + first) / self.throughput if self.throughput else handed_at
                    for histogram in (whole, recent):
                        histogram.add((now - since) * 1000, records)
                sent += count
                report = window and now - window_at >= window_seconds and sent < self.num_records
                if report or now >= commit_at:
                    commit()
                    # With thousands of partitions a commit is slow, and must not become most of the work.
                    commit_at = now + max(_COMMIT_SECONDS, 10 * (time.perf_counter() - now))
                if window and report:
                    window(recent.records, now - window_at, recent.latencies())
                    recent, window_at = Histogram(), now
        finally:
            self.sender.latencies = whole.latencies()
        self.sender.finish()
        return self.sender.summary()

    def _due(self, sent: int, elapsed: float) -> int:
        """How many records to send now: whole batches, or the last few. Sleeps a little if there are none yet."""
        left = self.num_records - sent
        batches = self.round_bytes // self.batch_bytes
        if duration := self.workload.transaction_duration_ms:
            batches = min(batches, max(1, duration * 1000 // max(self.step, 1)))
        most = batches * self.per_batch
        if not self.throughput:
            return min(left, most)
        arrived = int(elapsed * self.throughput) + 1 - sent
        count = min(most, left if arrived >= left else arrived - arrived % self.per_batch)
        if count <= 0:
            time.sleep(min(0.05, max(0, (sent + min(left, self.per_batch) - 1) / self.throughput - elapsed)))
        return max(count, 0)

    def _send(self, sent: int, count: int) -> None:
        batches = -(-count // self.per_batch)
        if self.accumulator:
            for number in range(sent, sent + count):
                self.accumulator.add(self._record(number))
            self.accumulator.flush()
        else:
            self._send_filler(count, batches)
        self._micros += batches * self.step
        self.context.clock = max(self.context.clock, -(-self._micros // 1000))
        transactional_id, duration = self.sender.options.transactional_id, self.workload.transaction_duration_ms
        if transactional_id and duration and transactions.age(self.sender.cluster, transactional_id) >= duration:
            transactions.end(self.sender.cluster, transactional_id, "commit")
            self._micros = self.context.clock * 1000

    def _record(self, number: int) -> ProducerRecord:
        workload, key = self.workload, None
        if keys := workload.key_range:
            key = b"%d" % (self.random.randrange(keys) if workload.random_keys else number % keys)
        if workload.payloads:
            value = self.random.choice(workload.payloads)
        elif workload.monotonic:
            value = b"%d" % number
        else:
            value = self._capitals(number * self.record_size % len(self.pool))
        return ProducerRecord(key, value, partition=self.partition)

    def _capitals(self, start: int) -> bytes:
        """A value of `record_size` letters: the pool from `start` on, and round again as often as needed."""
        first = self.pool[start : start + self.record_size]
        rounds, rest = divmod(self.record_size - len(first), len(self.pool))
        return b"".join([first, *[self.pool] * rounds, self.pool[:rest]])

    def _send_filler(self, count: int, batches: int) -> None:
        """Deal the batches round the partitions, and write each partition's share at once."""
        for lane in range(min(self.lanes, batches)):
            share = len(range(lane, batches, self.lanes))
            short = batches * self.per_batch - count if lane == (batches - 1) % self.lanes else 0
            target = self.sender.target(self.sender.sticky(lane) if self.partition is None else self.partition)
            shape = self.record_size, self.per_batch, share * self.per_batch - short
            header = target.leader.end, target.leader_epoch, target.flags, *target.producer
            pace = self._micros + lane * self.step, self.step * self.lanes
            data = memoryview(self.buffer)[: kernel.fill_batches(self.buffer, self.pool, shape, header, pace)]
            target.write(data if target.is_plain else _compressed(target, data), share, shape[2], paced=True)
        self.sender.value_bytes += count * self.record_size
        self.sender.move_on(batches)


def _compressed(target: TargetPartition, data: memoryview) -> Buffer:
    batches, at = [], 0
    while batch := parse_header(data[at : at + HEADER_SIZE], at):
        times = batch.base_timestamp, batch.max_timestamp
        producer = Producer(batch.producer_id, batch.producer_epoch, batch.base_sequence)
        body = data[at + HEADER_SIZE : batch.end]
        batches.append(target.frame(body, batch.record_count, batch.base_offset, times, producer))
        at = batch.end
    return b"".join(batches)


def _shares(count: int, parts: int) -> list[tuple[int, int]]:
    """Split `count` records into about equal stretches: the first record of each, and its length."""
    step = -(-count // parts)
    return [(first, min(step, count - first)) for first in range(0, count, step)]
