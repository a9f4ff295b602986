"""A seeded random history, played in a sandbox and written down as a script for Kafka's own log classes."""

import random
import zlib

from segments.engine.creation import create_sandbox
from segments.engine.options import ProducerOptions
from segments.engine.producer import ProducerRecord
from segments.engine.sandbox import open_sandbox
from segments.errors import SegscopeError
from tests.support.sandboxes import HOUR, MINUTE, START, folder, reasons, replica

NEVER = 10**15
# The script says when retention and the cleaner run, so the sandbox's own schedule is put off for good.
SETTINGS = {"log.initial.task.delay.ms": NEVER, "log.cleaner.backoff.ms": NEVER}
REFUSALS = {"record-too-large", "invalid-record", "invalid-timestamp"}


def hexed(data):
    return "-" if data is None else f"x{data.hex()}"


class History:
    """With `recompressed` the topic has a codec of its own, and no decision may hang on a size."""

    def __init__(self, seed, home, steps, *, recompressed=False):
        self.random = random.Random(seed)
        self.seed, self.recompressed = seed, recompressed
        self.theirs = home / f"kafka{seed}" / "t-0"
        self.script, self.expected, self.sequences, self.open = [], [], {}, {}
        self.config = self._settings()
        broker = {
            "log.cleaner.dedupe.buffer.size": self.random.choice([24 * 12, 1 << 20, 1 << 20]),
            "producer.id.expiration.ms": 1000 * MINUTE if seed % 3 else 45 * MINUTE,
        }
        create_sandbox(home / f"ours{seed}", clock=START, settings=SETTINGS | broker)
        with open_sandbox(home / f"ours{seed}") as self.box:
            self.box.create_topic("t", configs=self.config)
            self.ours = folder(self.box)
            self.say("open", self.theirs, self.box.state.topics[0].id, *self._pairs(self.config | broker))
            weights = {self.produce: 12, self.bulk: 2, self.end_transaction: 3, self.wait: 5, self.roll: 2}
            weights |= {
                self.retention: 2,
                self.compact: 3,
                self.delete_records: 0.5,
                self.restart: 1.5,
                self.alter: 0.7,
            }
            for step in self.random.choices(list(weights), list(weights.values()), k=steps):
                step()
                self.checkpoint(step.__name__)
                if not self.box.state.brokers[0].running:
                    break

    def _settings(self):
        pick = self.random.choice
        config = {
            "cleanup.policy": pick(["delete", "compact", "compact", "compact,delete"]),
            "segment.ms": pick([5 * MINUTE, HOUR, 100 * HOUR]),
            "retention.ms": pick([-1, 20 * MINUTE, 3 * HOUR]),
            "file.delete.delay.ms": pick([0, MINUTE, HOUR]),
            "delete.retention.ms": pick([0, 10 * MINUTE, HOUR]),
            "min.compaction.lag.ms": pick([0, 0, 10 * MINUTE]),
            "max.compaction.lag.ms": pick([2**63 - 1, 2**63 - 1, HOUR]),
            "message.timestamp.type": pick(["CreateTime", "CreateTime", "CreateTime", "LogAppendTime"]),
            "flush.messages": pick([2**63 - 1, 2**63 - 1, 40]),
        }
        if self.recompressed:
            codec = pick(["gzip", "snappy", "lz4", "zstd"])
            return config | {"compression.type": codec, "min.cleanable.dirty.ratio": 0, "segment.index.bytes": 12_000}
        return config | {
            "internal.segment.bytes": pick([1200, 3000, 20_000]),
            "segment.index.bytes": pick([72, 200, 4096, 4096]),
            "index.interval.bytes": pick([0, 150, 700, 4096]),
            "retention.bytes": pick([-1, -1, 8000]),
            "min.cleanable.dirty.ratio": pick([0, 0.2, 0.5]),
            "max.message.bytes": pick([1100, 1048588]),
            "preallocate": pick(["false"] * 5 + ["true"]),
        }

    def _pairs(self, config):
        return [f"{key}={value}" for key, value in config.items()]

    def say(self, *words, at=None):
        self.script.append(" ".join(map(str, (self.box.state.clock if at is None else at, *words))))

    def checkpoint(self, label):
        self.say("list")
        start, files = -1, {}  # the log could not be loaded, so Kafka must fail too
        if self.box.state.brokers[0].running:
            start = replica(self.box).log_start_offset
            files = {path.name: (path.stat().st_size, zlib.crc32(path.read_bytes())) for path in self.ours.iterdir()}
        self.expected.append((f"seed {self.seed}, step {len(self.expected)} ({label})", start, files))

    def _record(self, now):
        pick = self.random.choice
        shift = pick([0, 0, 0, 0, 7, -300, -10 * MINUTE, 20 * MINUTE])
        value = None if self.random.random() < 0.15 else self.random.randbytes(pick([0, 10, 60, 130]))
        headers = [(b"h", b"trace")] if self.random.random() < 0.2 else []
        return ProducerRecord(b"key%d" % self.random.randrange(25), value, headers, now + shift)

    def produce(self):
        pick, now = self.random.choice, self.box.state.clock
        per_batch = pick([1, 2, 5])
        records = [self._record(now) for _ in range(self.random.randint(1, 4 * per_batch))]
        if self.random.random() < 0.06 and not self.recompressed:
            odd = pick([{"value": bytes(1500)}, {"key": None}, {"timestamp": now + 2 * HOUR}, {"timestamp": -1}])
            records = [records[0]._replace(**odd)]
        name = pick([None, None, "idempotent-1", "idempotent-2", "txn-1", "txn-2"])
        transactional = bool(name and name.startswith("txn"))
        options = ProducerOptions(batch_records=per_batch, idempotent=bool(name), client_id=name or "")
        if transactional:
            options = ProducerOptions(batch_records=per_batch, transactional_id=name, ending="open")
        try:
            producer_id = self.box.produce("t", records, options).produced.producer_id
        except SegscopeError as error:
            assert error.code in REFUSALS and len(records) == 1
            producer_id, transactional = None, False  # Kafka must refuse it too, or the files will differ
        if transactional:
            self.open[name] = producer_id
        for tick, first in enumerate(range(0, len(records), per_batch)):
            batch = records[first : first + per_batch]
            producer = -1, -1
            if producer_id is not None:
                producer = producer_id, self.sequences.get(producer_id, 0)
                self.sequences[producer_id] = producer[1] + len(batch)
            fields = [
                (r.timestamp, hexed(r.key), hexed(r.value), hexed(r.headers[0][1] if r.headers else None))
                for r in batch
            ]
            self.say("records", *producer, transactional, *(field for row in fields for field in row), at=now + tick)

    def bulk(self):
        """Many batches at once, in any codec. Kafka gets the same bytes, one batch at a time."""
        if (
            self.recompressed
            or self.config["cleanup.policy"] != "delete"
            or "Append" in self.config["message.timestamp.type"]
        ):
            return
        codec = self.random.choice(["none", "none", "gzip", "snappy", "lz4", "zstd"])
        options = ProducerOptions(codec=codec, batch_size=self.random.choice([100, 400]))
        (span,) = self.box.perf("t", self.random.randint(1, 120), 40, options=options).produced.partitions
        self.box.roll("t")  # a preallocated tail would read as damage
        for batch in (
            b for s in replica(self.box).segments[:-1] for b in s.batches() if b.base_offset >= span.first_offset
        ):
            self.say("batch", hexed(bytes(8) + batch.data[8:]), at=batch.max_timestamp)
        self.say("roll")

    def end_transaction(self):
        if self.open:
            name, ending = self.random.choice(sorted(self.open)), self.random.choice(["commit", "abort"])
            self.say("marker", ending.upper(), self.open.pop(name))
            self.box.end_transaction(name, ending)

    def wait(self):
        self.box.advance_clock(self.random.choice([1, 1000, MINUTE, 10 * MINUTE, HOUR]))
        self.say("wait")

    def roll(self):
        if self.box.roll("t").has_event("roll"):
            self.say("roll")

    def retention(self):
        self.box.retention("t")
        self.say("retention")

    def compact(self):
        assert reasons(self.box.compact("t"), "uncleanable") in ([], ["index-full"])
        self.say("compact")

    def delete_records(self):
        if "delete" in self.config["cleanup.policy"]:
            partition = replica(self.box)
            offset = self.random.randint(partition.log_start_offset, partition.log_end_offset)
            self.box.delete_records([("t", 0, offset)])
            self.say("delete-records", offset)

    def restart(self):
        clean = self.random.random() < 0.5
        self.box.broker(1, "stop" if clean else "kill")
        self.box.broker(1, "start")
        self.say("restart", "clean" if clean else "kill", self.box.state.topics[0].partitions[0].leader_epoch)

    def alter(self):
        fresh = self._settings()
        # Smaller indexes, or more entries, than a segment was written with can make Kafka itself fail.
        name = self.random.choice(
            sorted(fresh.keys() - {"segment.index.bytes", "index.interval.bytes", "cleanup.policy"})
        )
        self.config[name] = fresh[name]
        self.box.alter_topic("t", {name: fresh[name]})
        self.say("config", *self._pairs({name: fresh[name]}))
