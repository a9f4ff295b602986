"""A producer and the leader's side of a produce request: batching, validation, and the write to every in-sync replica.

The clock moves 1 ms with each batch. It is the same 1 ms on every machine, so the same input gives the same bytes.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

from segments.disk.sandbox import Appended, Latencies, Produced
from segments.engine import transactions
from segments.engine.cluster import Cluster
from segments.engine.log import Log
from segments.errors import SegscopeError
from segments.format import limits
from segments.format.batch import CODECS, HEADER_SIZE, NO_TIMESTAMP, Trait
from segments.format.build import ANONYMOUS, Producer, frame_batch
from segments.format.cursor import Buffer
from segments.format.record_layout import Header, encode_record
from segments.policy import wording
from segments.policy.config_keys import INT_MAX, LONG_MAX, TOPIC_KEYS
from segments.policy.placement import partition_for_key

Ending = Literal["commit", "abort", "open", "hang"]


class ProducerRecord(NamedTuple):
    """A value of None is a tombstone. Without a timestamp it gets the clock's; without a partition, its key's."""

    key: bytes | None
    value: bytes | None
    headers: Sequence[Header] = ()
    timestamp: int | None = None
    partition: int | None = None


@dataclass(frozen=True, kw_only=True)
class ProducerOptions:
    """A `client_id` keeps its producer id from one run to the next, as if it had never closed.

    With a `transactional_id`, `ending` says what becomes of the transaction: `open` leaves it for a later run, and
    `hang` makes the coordinator forget it.
    """

    codec: str = "none"
    level: int | None = None
    batch_size: int = 16384
    batch_records: int | None = None
    linger_ms: int = 5
    max_request_size: int | None = None
    acks: str = "all"
    idempotent: bool = False
    client_id: str = "console-producer"
    transactional_id: str | None = None
    transaction_timeout_ms: int | None = None
    ending: Ending = "commit"


def check_range(name: str, value: float | None, low: int, high: int) -> None:
    if value is not None and not low <= value <= high:
        message = f"The {name.replace('_', ' ')} must be from {low:,} to {high:,}, not {value:,}."
        raise SegscopeError("invalid-value", message, field=name)


def check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise SegscopeError(
            "invalid-value", f"The {name} must be one of {', '.join(choices)}; not {value!r}.", field=name
        )


def _check_options(options: ProducerOptions) -> None:
    check_choice("codec", options.codec, CODECS)
    check_choice("acks", options.acks, ("all", "-1", "0", "1"))
    check_choice("ending", options.ending, ("commit", "abort", "open", "hang"))
    check_range("batch_size", options.batch_size, 0, limits.max_batch_bytes())
    check_range("batch_records", options.batch_records, 1, INT_MAX)
    check_range("linger_ms", options.linger_ms, 0, INT_MAX)
    check_range("transaction_timeout_ms", options.transaction_timeout_ms, 1, INT_MAX)
    if options.level is not None and (key := TOPIC_KEYS.get(f"compression.{options.codec}.level")):
        check_range("level", options.level, *key.bounds)
    if options.transactional_id == "" or (options.transactional_id is None and options.ending != "commit"):
        raise SegscopeError("invalid-value", "A transaction needs a transactional id.", field="transactional_id")
    if (options.idempotent or options.transactional_id) and options.acks not in ("all", "-1"):
        raise SegscopeError("invalid-value", "An idempotent producer needs acks=all.", field="acks")


class Target:
    """One partition, as its leader's settings see a batch."""

    def __init__(self, sender: "Sender", number: int) -> None:
        self.sender = sender
        self.options = options = sender.options
        state = sender.cluster.partition(sender.topic, number)
        self.logs = sender.cluster.in_sync(sender.topic, state)
        self.leader: Log = self.logs[0]
        self.leader_epoch = state.leader_epoch
        self.config = config = self.leader.config
        self.first_offset = self.leader.end
        if options.acks in ("all", "-1") and len(self.logs) < min(config.min_insync_replicas, len(state.replicas)):
            message = (
                f"{self.leader.folder.name} has {wording.plural(len(self.logs), 'in-sync replica')}, and "
                f"min.insync.replicas is {config.min_insync_replicas}. Start a broker, or send with acks=1."
            )
            raise SegscopeError("not-enough-replicas", message, field="acks")
        chosen = config.compression_type
        self.codec = options.codec if chosen == "producer" else "none" if chosen == "uncompressed" else chosen
        self.level = (
            getattr(config, f"compression_{chosen}_level", None) if self.codec != options.codec else options.level
        )
        self.flags = Trait.LOG_APPEND_TIME * config.log_append_time | Trait.TRANSACTIONAL * bool(
            options.transactional_id
        )
        self._limits = {
            "max.message.bytes": config.max_message_bytes,
            "segment.bytes": min(log.config.segment_bytes for log in self.logs),
            "max.request.size": options.max_request_size or limits.max_batch_bytes(),
        }
        # A real producer would have batches refused, then split them or give up. Ours makes them fit at once.
        room = min(self._limits.values())
        compressed = self.codec != "none" or options.codec != "none"
        self.batch_size = min(options.batch_size, room - (64 + room // 64) * compressed)

    @property
    def producer(self) -> Producer:
        identity = self.sender.identity
        known = self.leader.producers.get(identity.id)
        continues = known and known.producer_epoch == identity.epoch
        return identity._replace(base_sequence=(known.last_sequence + 1) % 2**31) if known and continues else identity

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
        side, limit_ms = (
            ("after", config.message_timestamp_after_max_ms)
            if timestamp > now
            else ("before", config.message_timestamp_before_max_ms)
        )
        if abs(timestamp - now) > limit_ms and not config.log_append_time:
            message = (
                f"Timestamp {timestamp} ({wording.date(timestamp)}) is {wording.duration(abs(timestamp - now))} {side} "
                f"the sandbox's clock, and message.timestamp.{side}.max.ms allows {wording.duration(limit_ms)}."
            )
            raise SegscopeError("invalid-timestamp", message, field="timestamp")

    def frame(self, body: Buffer, count: int, offset: int, times: tuple[int, int], producer: Producer) -> bytes:
        """The batch as the leader stores it. Both what the producer sent and what is stored must fit."""
        forms = {self.options.codec: self.options.level, self.codec: self.level}
        for codec, level in forms.items():
            batch = frame_batch(
                body,
                record_count=count,
                base_offset=offset,
                last_offset=offset + count - 1,
                base_timestamp=times[0],
                max_timestamp=times[1],
                leader_epoch=self.leader_epoch,
                producer=producer,
                flags=self.flags,
                codec=codec,
                level=level,
            )
            self.check_size(len(batch))
        return batch

    def write(self, data: Buffer, batches: int, *, paced: bool = False) -> None:
        sender = self.sender
        if self.options.transactional_id:
            transactions.add_partition(
                sender.cluster, self.options.transactional_id, sender.topic, self.leader.partition
            )
        for log in self.logs:
            log.append(data, paced=paced)
        sender.batches += batches
        sender.bytes += len(data)


class Sender:
    """What one run sends to one topic."""

    def __init__(self, cluster: Cluster, topic: str, options: ProducerOptions) -> None:
        _check_options(options)
        self.cluster = cluster
        self.topic = topic
        self.options = options
        partitions = cluster.topic(topic).partitions
        self.partition_count = len(partitions)
        self.available = [p.partition for p in partitions if p.leader is not None] or [0]
        self.batches = self.bytes = 0
        self.latencies: Latencies | None = None
        self._targets: dict[int, Target] = {}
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
        self._ends: dict[int, int] = {}

    def target(self, number: int) -> Target:
        if number not in self._targets:
            self._targets[number] = Target(self, number)
        return self._targets[number]

    def sticky(self, ahead: int = 0) -> int:
        """Records without a key fill one batch, then move on to the next partition that has a leader."""
        return self.available[(self.cluster.memory.sticky_partitions.get(self.topic, 0) + ahead) % len(self.available)]

    def move_on(self, batches: int = 1) -> None:
        turns = self.cluster.memory.sticky_partitions
        turns[self.topic] = (turns.get(self.topic, 0) + batches) % len(self.available)

    def finish(self) -> None:
        """End the transaction. Its markers do not count as records."""
        self._ends = {number: target.leader.end for number, target in self._targets.items()}
        if self.options.transactional_id and self.options.ending != "open":
            transactions.end(self.cluster, self.options.transactional_id, self.options.ending)

    def produced(self) -> Produced:
        spans = tuple(
            Appended(self.topic, number, target.first_offset, end - 1)
            for number, target in sorted(self._targets.items())
            if (end := self._ends.get(number, target.leader.end)) > target.first_offset
        )
        records = sum(span.last_offset - span.first_offset + 1 for span in spans)
        producer_id = self.identity.id if self.identity.id >= 0 else None
        seconds = time.perf_counter() - self._started
        return Produced(records, self.batches, self.bytes, seconds, spans, producer_id, self.latencies)

    def summary(self) -> str:
        produced = self.produced()
        batches = f"{produced.batches:,} batch{'' if produced.batches == 1 else 'es'}"
        records, size = wording.plural(produced.records, "record"), wording.size(produced.bytes)
        return f"Wrote {records} to {self.topic} in {batches} ({size})."


@dataclass
class _OpenBatch:
    base_timestamp: int
    max_timestamp: int = NO_TIMESTAMP
    count: int = 0
    body: bytearray = field(default_factory=bytearray)
    sticky: bool = False


class Accumulator:
    """Gathers records into one batch a partition, and sends a batch when the next record does not fit."""

    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._work = sender.cluster.work
        self._open: dict[int, _OpenBatch] = {}
        self._partition_of = lru_cache(1 << 16)(lambda key: partition_for_key(key, sender.partition_count))

    def add(self, record: ProducerRecord) -> None:
        key, value, headers, timestamp, number = record
        sticky = number is None and key is None
        if number is None:
            number = (
                0 if self._sender.partition_count == 1 else self._sender.sticky() if sticky else self._partition_of(key)
            )
        target, now = self._sender.target(number), self._work.clock
        timestamp = now if timestamp is None else timestamp
        target.check_record(key is not None, len(key or b"") + len(value or b""), timestamp, now)
        batch = self._open.get(number) or self._open.setdefault(number, _OpenBatch(timestamp))
        encoded = encode_record(timestamp - batch.base_timestamp, batch.count, key, value, headers)
        if batch.count and HEADER_SIZE + len(batch.body) + len(encoded) > target.batch_size:
            self._send(number)
            self.add(record)
            return
        batch.body += encoded
        batch.count += 1
        batch.sticky |= sticky
        if timestamp > batch.max_timestamp:
            batch.max_timestamp = timestamp
        if batch.count == target.options.batch_records or HEADER_SIZE + len(batch.body) >= target.batch_size:
            self._send(number)

    def flush(self) -> None:
        for number in list(self._open):
            self._send(number)

    def _send(self, number: int) -> None:
        batch, target = self._open.pop(number), self._sender.target(number)
        times = batch.base_timestamp, self._work.clock if target.config.log_append_time else batch.max_timestamp
        target.write(target.frame(batch.body, batch.count, target.leader.end, times, target.producer), 1)
        self._work.clock += 1
        if batch.sticky:
            self._sender.move_on()


def produce(
    sender: Sender, records: Iterable[ProducerRecord | None], total: int | None, commit: Callable[[], None]
) -> str:
    """A None among the records says that the input has paused: what came before it is sent and acknowledged."""
    accumulator, work, count = Accumulator(sender), sender.cluster.work, 0
    for record in records:
        if record is None:
            accumulator.flush()
            commit()
            continue
        if count % 256 == 0:
            work.report(count, total, "records")
        accumulator.add(record)
        count += 1
    accumulator.flush()
    sender.finish()
    return sender.summary()
