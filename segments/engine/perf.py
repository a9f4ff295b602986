"""Kafka's producer performance test: keyless records of random capitals, with their latencies measured."""

import shutil
import time
from collections import Counter
from collections.abc import Callable
from random import Random

from segments.disk.sandbox import Latencies
from segments.engine.producer import Sender, Target, check_range
from segments.errors import SegscopeError
from segments.format import limits
from segments.format.batch import HEADER_SIZE, iter_batches
from segments.format.build import Producer
from segments.format.kernel import kernel
from segments.format.record_layout import encode_record
from segments.policy import wording
from segments.policy.config_keys import LONG_MAX

Window = Callable[
    [int, float, Latencies], None
]  # records acknowledged since the last call, the seconds, their latencies

_ROUND_BYTES = 1 << 20  # built and written at once; small enough to stay in the processor's cache
_POOL_BYTES = 262_147  # beyond every codec's window for a batch of the usual size
_CAPITALS = bytes(ord("A") + byte % 26 for byte in range(256))
_COMMIT_SECONDS = 1.0
_SAMPLES = 16


class Histogram:
    """Latencies to two significant digits, so that its size does not follow the number of records."""

    def __init__(self) -> None:
        self.records = 0
        self._counts: Counter[float] = Counter()
        self._sum = self._most = 0.0

    def add(self, millis: float, records: int) -> None:
        self._counts[float(f"{millis:.2g}")] += records
        self.records += records
        self._sum += millis * records
        self._most = max(self._most, millis)

    def latencies(self) -> Latencies:
        def percentile(share: float) -> float:
            passed = 0
            for millis, count in sorted(self._counts.items()):
                passed += count
                if passed >= share * self.records:
                    return min(millis, self._most)
            return 0.0

        return Latencies(self._sum / max(self.records, 1), self._most, *map(percentile, (0.5, 0.95, 0.99, 0.999)))


class PerfTest:
    """Unthrottled, batches are full and the clock moves 1 ms with each. Throttled, a batch holds what arrives within
    `linger.ms`, and the clock keeps the pace of the records."""

    def __init__(self, sender: Sender, num_records: int, record_size: int, throughput: float, partition: int | None):
        check_range("num_records", num_records, 1, LONG_MAX >> 12)
        check_range("record_size", record_size, 0, limits.max_batch_bytes())
        if throughput != -1 and not 0.001 <= throughput <= LONG_MAX:
            message = "The throughput must be a number of records a second above 0, or -1 for no limit."
            raise SegscopeError("invalid-value", message, field="throughput")
        self.sender = sender
        self.work = sender.cluster.work
        self.num_records = num_records
        self.record_size = record_size
        self.throughput = None if throughput == -1 else throughput
        self.partition = partition
        targets = [sender.target(number) for number in (sender.available if partition is None else [partition])]
        for target in targets:
            target.check_record(False, record_size, self.work.clock, self.work.clock)
        self.per_batch, self.batch_bytes = self._batch_shape(min(target.batch_size for target in targets))
        self.step = round(1e6 * self.per_batch / self.throughput) if self.throughput else 1000  # microseconds
        self.lanes = len(targets)
        self._check_room(targets[0])
        self.pool = Random(0).randbytes(max(_POOL_BYTES, 2 * self.batch_bytes + 1)).translate(_CAPITALS)
        self.buffer = bytearray(max(_ROUND_BYTES, self.batch_bytes))

    def _batch_shape(self, batch_size: int) -> tuple[int, int]:
        options, value = self.sender.options, bytes(self.record_size)
        most = min(self.num_records, options.batch_records or self.num_records)
        if self.throughput:
            most = min(most, 1 + int(self.throughput * options.linger_ms / 1000))
        count, size = 0, HEADER_SIZE
        while count < most:
            record = len(encode_record(0, count, None, value))
            if count and size + record > batch_size:
                break
            count, size = count + 1, size + record
        return count, size

    def _check_room(self, target: Target) -> None:
        share = 0.6 if target.codec in ("gzip", "zstd") else 1  # 26 letters need under five bits each
        needed = self.num_records / self.per_batch * self.batch_bytes * len(target.logs) * share
        if needed > (free := shutil.disk_usage(self.work.journal.root).free):
            message = f"The run would write {wording.size(needed)}, and the disk has {wording.size(free)} free."
            raise SegscopeError("disk-full", message, field="num_records")

    def run(self, commit: Callable[[], None], window: Window | None, window_seconds: float) -> str:
        whole, recent = Histogram(), Histogram()
        started = committed_at = window_at = time.perf_counter()
        first_micros, sent = self.work.clock * 1000, 0
        try:
            while sent < self.num_records:
                self.work.report(sent, self.num_records, "records")
                handed_at = time.perf_counter()
                count = self._due(sent, handed_at - started)
                if not count:
                    continue
                self._send(count, first_micros + sent // self.per_batch * self.step)
                now = time.perf_counter()
                for part, records in _shares(count, _SAMPLES if self.throughput else 1):
                    # A throttled record is handed over on its schedule, and waits for its batch to fill.
                    since = started + (sent + part) / self.throughput if self.throughput else handed_at
                    for histogram in (whole, recent):
                        histogram.add((now - since) * 1000, records)
                sent += count
                self.work.clock = -(-(first_micros + -(-sent // self.per_batch) * self.step) // 1000)
                report = window and now - window_at >= window_seconds and sent < self.num_records
                if report or now - committed_at >= _COMMIT_SECONDS:
                    commit()
                    committed_at = now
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
        most = len(self.buffer) // self.batch_bytes * self.per_batch
        if not self.throughput:
            return min(left, most)
        arrived = int(elapsed * self.throughput) + 1 - sent
        count = min(most, left if arrived >= left else arrived - arrived % self.per_batch)
        if count <= 0:
            time.sleep(min(0.05, max(0, (sent + min(left, self.per_batch) - 1) / self.throughput - elapsed)))
        return max(count, 0)

    def _send(self, count: int, micros: int) -> None:
        """Deal the batches round the partitions, and write each partition's share at once."""
        batches = -(-count // self.per_batch)
        for lane in range(min(self.lanes, batches)):
            share = len(range(lane, batches, self.lanes))
            short = batches * self.per_batch - count if lane == (batches - 1) % self.lanes else 0
            target = self.sender.target(self.sender.sticky(lane) if self.partition is None else self.partition)
            shape = self.record_size, self.per_batch, share * self.per_batch - short
            header = target.leader.end, target.leader_epoch, target.flags, *target.producer
            pace = micros + lane * self.step, self.step * self.lanes
            data = memoryview(self.buffer)[: kernel.fill_batches(self.buffer, self.pool, shape, header, pace)]
            self.work.clock = max(self.work.clock, pace[0] // 1000)
            if target.codec == target.options.codec == "none":
                target.check_size(min(len(data), self.batch_bytes))
                target.write(data, share, paced=True)
            else:
                target.write(b"".join(_compressed(target, data)), share, paced=True)
        self.sender.move_on(batches)


def _compressed(target: Target, data: memoryview) -> list[bytes]:
    return [
        target.frame(
            memoryview(batch.data)[HEADER_SIZE:],
            batch.record_count,
            batch.base_offset,
            (batch.base_timestamp, batch.max_timestamp),
            Producer(batch.producer_id, batch.producer_epoch, batch.base_sequence),
        )
        for batch in iter_batches(data)
    ]


def _shares(count: int, parts: int) -> list[tuple[int, int]]:
    """Split `count` records into about equal stretches: the first record of each, and its length."""
    step = -(-count // parts)
    return [(first, min(step, count - first)) for first in range(0, count, step)]
