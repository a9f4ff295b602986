"""A producer and the leader's side of a produce request: batching, validation, and the write to every in-sync replica.

The clock moves 1 ms with each batch. It is the same 1 ms on every machine, so the same input gives the same bytes.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from segments import units
from segments.disk.sandbox import Appended, Latencies, Produced
from segments.engine import transactions
from segments.engine.cluster import SandboxCluster
from segments.engine.log import Log
from segments.engine.options import ProducerOptions, check_options, check_range
from segments.errors import SegscopeError
from segments.format import codecs, limits
from segments.format.batch import HEADER_SIZE, NO_TIMESTAMP, Trait
from segments.format.build import ANONYMOUS, Producer, frame_batch
from segments.format.cursor import LONG_MAX, Buffer
from segments.format.record_layout import Header, encode_record
from segments.policy.availability import needed_in_sync
from segments.policy.placement import partition_for_key

_CACHED_KEY_BYTES = 128
_MAX_WAITING_BYTES = 16 << 20  # in open batches, like the buffer.memory of Kafka's producer


class ProducerRecord(NamedTuple):
    """A record to send. A value of None is a tombstone.

    Without a timestamp it gets the clock's; without a partition, its key's.
    """

    key: bytes | None
    value: bytes | None
    headers: Sequence[Header] = ()
    timestamp: int | None = None
    partition: int | None = None


class TargetPartition:
    """One partition that a run writes to. It checks and stores batches by its leader's settings."""

    def __init__(self, sender: "Sender", number: int) -> None:
        self.sender = sender
        self.options = options = sender.options
        state = sender.cluster.partition(sender.topic, number)
        self.logs = sender.cluster.in_sync(sender.topic, state)
        self.leader: Log = self.logs[0]
        self.leader_epoch = state.leader_epoch
        self.config = config = self.leader.config
        self.first_offset, self.last_offset = self.leader.end, -1
        self._stream = f"{sender.identity.id} {sender.cluster.topic(sender.topic).id} {number}"
        needed = needed_in_sync(config.min_insync_replicas, state.replicas)
        if options.acks in ("all", "-1") and len(self.logs) < needed:
            message = (
                f"{self.leader.folder.name} has {units.plural(len(self.logs), 'in-sync replica')}, and "
                f"min.insync.replicas is {config.min_insync_replicas}. Start a broker, or send with acks=1."
            )
            raise SegscopeError("not-enough-replicas", message, field="acks")
        chosen = config.compression_type
        self.codec = {"producer": options.codec, "uncompressed": "none"}.get(chosen, chosen)
        topic_level = getattr(config, f"compression_{chosen}_level", None)
        self.level = options.level if self.codec == options.codec else topic_level
        self.is_plain = self.codec == options.codec == "none"  # neither sent nor stored with a codec
        self.flags = Trait.LOG_APPEND_TIME if config.log_append_time else 0
        if options.transactional_id:
            self.flags |= Trait.TRANSACTIONAL
        self._limits = {
            "max.message.bytes": config.max_message_bytes,
            "segment.bytes": min(log.config.segment_bytes for log in self.logs),
            "max.request.size": options.max_request_size or limits.max_batch_bytes(),
        }
        # A real producer would have batches refused, then split them or give up. Ours makes them fit at once.
        room = min(self._limits.values())
        if not self.is_plain:
            room -= 64 + room // 64  # random bytes grow when they are compressed
        self.batch_size = min(options.batch_size, room)

    @property
    def producer(self) -> Producer:
        """The producer with its next sequence: by the log, or by the client's count if the broker has forgotten it."""
        identity = self.sender.identity
        if identity.id < 0:
            return identity
        known = self.leader.producers.get(identity.id)
        last = known.last_sequence if known else self.sender.cluster.memory.last_sequences.get(self._stream, -1)
        return identity._replace(base_sequence=(last + 1) % 2**31)

    def check_size(self, size: int) -> None:
        for key, limit in self._limits.items():
            if size > limit:
                message = f"A batch of {size:,} bytes is too large for {self.leader.folder.name}: {key} is {limit:,}."
                raise SegscopeError("record-too-large", message, field="record_size")

    def check_record(self, has_key: bool, size: int, timestamp: int, now: int) -> None:
        config = self.config
        if config.compact and not has_key:
            message = f"Topic {self.leader.topic} is compacted, so every record needs a key."
            raise SegscopeError("invalid-record", message, field="key")
        if size > config.max_decompressed_message_bytes and self.options.codec != "none":
            limit = f"max.decompressed.message.bytes is {config.max_decompressed_message_bytes:,}"
            raise SegscopeError("record-too-large", f"A record has {size:,} bytes, and {limit}.", field="record_size")
        if timestamp in (now, NO_TIMESTAMP):
            return
        check_range("timestamp", timestamp, NO_TIMESTAMP, LONG_MAX)
        side = "after" if timestamp > now else "before"
        limit_ms = config.message_timestamp_after_max_ms if timestamp > now else config.message_timestamp_before_max_ms
        if abs(timestamp - now) > limit_ms and not config.log_append_time:
            message = (
                f"Timestamp {timestamp} ({units.date(timestamp)}) is {units.duration(abs(timestamp - now))} {side} "
                f"the sandbox's clock, and message.timestamp.{side}.max.ms allows {units.duration(limit_ms)}."
            )
            raise SegscopeError("invalid-timestamp", message, field="timestamp")

    def frame(self, body: Buffer, count: int, offset: int, times: tuple[int, int], producer: Producer) -> bytes:
        """The batch as the leader stores it. Both what the producer sent and what is stored must fit."""
        sent = self.options.codec
        if sent != self.codec:
            self.check_size(
                HEADER_SIZE + len(body if sent == "none" else codecs.compress(sent, body, self.options.level))
            )
        base_timestamp, max_timestamp = times
        batch = frame_batch(
            body,
            record_count=count,
            base_offset=offset,
            last_offset=offset + count - 1,
            base_timestamp=base_timestamp,
            max_timestamp=max_timestamp,
            leader_epoch=self.leader_epoch,
            producer=producer,
            flags=self.flags,
            codec=self.codec,
            level=self.level,
        )
        self.check_size(len(batch))
        return batch

    def write(self, data: Buffer, batches: int, records: int, *, paced: bool = False) -> None:
        sender = self.sender
        if transactional_id := self.options.transactional_id:
            transactions.add_partition(sender.cluster, transactional_id, sender.topic, self.leader.partition)
        for log in self.logs:
            log.append(data, paced=paced)
        if known := self.leader.producers.get(sender.identity.id):
            sender.cluster.memory.last_sequences[self._stream] = known.last_sequence
        self.last_offset = self.leader.end - 1
        sender.records += records
        sender.batches += batches
        sender.bytes += len(data)


class Sender:
    """What one run sends to one topic."""

    def __init__(self, cluster: SandboxCluster, topic: str, options: ProducerOptions) -> None:
        check_options(options)
        self.cluster = cluster
        self.topic = topic
        self.options = options
        partitions = cluster.topic(topic).partitions
        self.partition_count = len(partitions)
        self.available = [p.partition for p in partitions if p.leader is not None] or [0]
        self.records = self.batches = self.bytes = self.value_bytes = 0
        self.latencies: Latencies | None = None
        self._targets: dict[int, TargetPartition] = {}
        self._started = time.perf_counter()
        self.identity = ANONYMOUS
        if options.transactional_id:
            known = transactions.begin(cluster, options.transactional_id, options.transaction_timeout_ms)
            self.identity = Producer(known.producer_id, known.producer_epoch, 0)
        elif options.idempotent:
            ids = cluster.memory.producer_ids
            if options.client_id not in ids:
                ids[options.client_id] = transactions.new_producer_id(cluster)
            self.identity = Producer(ids[options.client_id], 0, 0)

    def target(self, number: int) -> TargetPartition:
        if number not in self._targets:
            self._targets[number] = TargetPartition(self, number)
        return self._targets[number]

    def sticky(self, ahead: int = 0) -> int:
        """The partition for records without a key. They fill one batch, then move on to the next that has a leader."""
        return self.available[(self.cluster.memory.sticky_partitions.get(self.topic, 0) + ahead) % len(self.available)]

    def move_on(self, batches: int = 1) -> None:
        turns = self.cluster.memory.sticky_partitions
        turns[self.topic] = (turns.get(self.topic, 0) + batches) % len(self.available)

    def finish(self) -> None:
        if self.options.transactional_id and self.options.ending != "open":
            transactions.end(self.cluster, self.options.transactional_id, self.options.ending)

    def produced(self) -> Produced:
        spans = tuple(
            Appended(self.topic, number, target.first_offset, target.last_offset)
            for number, target in sorted(self._targets.items())
            if target.last_offset >= 0
        )
        producer_id = self.identity.id if self.identity.id >= 0 else None
        seconds = time.perf_counter() - self._started
        sizes = self.records, self.batches, self.bytes
        return Produced(*sizes, seconds, spans, producer_id, self.latencies, self.value_bytes)

    def summary(self) -> str:
        batches = f"{self.batches:,} batch{'' if self.batches == 1 else 'es'}"
        return f"Wrote {units.plural(self.records, 'record')} to {self.topic} in {batches} ({units.size(self.bytes)})."


@dataclass
class _OpenBatch:
    """The encoded records that wait to be sent to one partition."""

    base_timestamp: int
    max_timestamp: int = NO_TIMESTAMP
    count: int = 0
    body: bytearray = field(default_factory=bytearray)
    sticky: bool = False


class Accumulator:
    """Gathers records into one batch a partition, and sends a batch when the next record does not fit."""

    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._context = sender.cluster.context
        self._open: dict[int, _OpenBatch] = {}
        self._waiting = 0
        self._remembered = lru_cache(1 << 16)(partition_for_key)

    def _partition_of(self, key: bytes | None) -> int:
        count = self._sender.partition_count
        if count == 1:
            return 0
        if key is None:
            return self._sender.sticky()
        if len(key) <= _CACHED_KEY_BYTES:
            return self._remembered(key, count)
        return partition_for_key(key, count)

    def add(self, record: ProducerRecord) -> None:
        if record.partition is None and self._sender.options.round_robin:
            record = record._replace(partition=self._sender.sticky())
            self._sender.move_on()
        key, value, headers, timestamp, number = record
        sticky = number is None and key is None
        if number is None:
            number = self._partition_of(key)
        target, now = self._sender.target(number), self._context.clock
        timestamp = now if timestamp is None else timestamp
        target.check_record(key is not None, len(key or b"") + len(value or b""), timestamp, now)
        batch = self._open.get(number) or self._open.setdefault(number, _OpenBatch(timestamp))
        encoded = encode_record(timestamp - batch.base_timestamp, batch.count, key, value, headers)
        size = len(encoded)
        if batch.count and HEADER_SIZE + len(batch.body) + size > target.batch_size:
            del batch, encoded  # either may be large
            self._send(number)
            self.add(record)
            return
        batch.body += encoded
        del encoded
        batch.count += 1
        self._waiting += size
        self._sender.value_bytes += len(value or b"")
        batch.sticky |= sticky
        if timestamp > batch.max_timestamp:
            batch.max_timestamp = timestamp
        if batch.count == target.options.batch_records or HEADER_SIZE + len(batch.body) >= target.batch_size:
            self._send(number)
        while self._waiting > _MAX_WAITING_BYTES and len(self._open) > 1:
            self._send(next(iter(self._open)))

    def flush(self) -> None:
        for number in list(self._open):
            self._send(number)

    def _send(self, number: int) -> None:
        batch, target = self._open.pop(number), self._sender.target(number)
        self._waiting -= len(batch.body)
        times = batch.base_timestamp, self._context.clock if target.config.log_append_time else batch.max_timestamp
        data = target.frame(batch.body, batch.count, target.leader.end, times, target.producer)
        target.write(data, 1, batch.count)
        self._context.clock += 1
        if batch.sticky:
            self._sender.move_on()


def produce(
    sender: Sender, records: Iterable[ProducerRecord | None], total: int | None, commit: Callable[[], None]
) -> str:
    """Send the records, and return a summary. At a None, a pause in the input, all before it are sent and committed."""
    accumulator, context, count = Accumulator(sender), sender.cluster.context, 0
    for record in records:
        if record is None:
            accumulator.flush()
            commit()
            continue
        if count % 256 == 0:
            context.report(count, total, "records")
        accumulator.add(record)
        count += 1
        del record  # before the next, which may be large, is read
    accumulator.flush()
    sender.finish()
    return sender.summary()
