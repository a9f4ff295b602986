"""Well-formed inputs for the fuzzers to start from."""

import random
import struct

from segments.doctor.compare.buckets import Bucket, pack
from segments.doctor.compare.digest import FORMAT, VERSION, Digest, encode_digest
from segments.doctor.compare.summary import DamagedOffsets, EpochOffsets, ReplicaSummary
from segments.format import control
from segments.format.batch import CODECS
from segments.format.build import Producer
from segments.format.kernel import twin
from segments.format.snapshot import ProducerEntry, encode_snapshot
from segments.payloads import internal, schemas
from segments.payloads.encode import encode_body, encode_framed
from tests.fuzz.kernel_targets import KNOBS, calls
from tests.fuzz.parser_targets import TARGETS
from tests.support.batches import NewRecord, build_batch
from tests.support.logs import batch, legacy, plain_batches
from tests.support.messages import EVERY_MESSAGE, example


def logs():
    producer = Producer(7, 1, 0)
    records = [NewRecord(5, b"k", "é€😀".encode(), [(b"h", None)]), NewRecord(4, b"k", None)]
    marker = control.build_marker(control.Marker(False, 3), producer, 9, 2)
    yield b"".join(plain_batches(3, size=3))
    yield build_batch(records, producer=producer, flags=16) + marker
    yield build_batch(records, flags=64) + build_batch(records, 2, leader_epoch=1)
    yield batch(0, batch(1, b"inner"), b"x") + batch(2, b"y")
    yield from (batch(0, b'{"a":[1,2]}', b"b" * 50, codec=codec) for codec in CODECS)
    for magic in (0, 1):
        inner = legacy(0, b"a", magic=magic, key=b"k") + legacy(1, b"b", magic=magic)
        yield from (inner, *(legacy(1, inner, magic=magic, codec=codec) for codec in CODECS[1:4]))


def for_the_kernel():
    wide = KNOBS.pack(0, *[1 << 39] * 11, 61, 40, 1, 7, 200, 3, 9, 1, 0)[:-1]
    names = list(calls(twin, b""))
    ends = [knobs + bytes([each]) for knobs in (bytes(len(wide)), wide) for each in range(len(names))]
    messages = [data + KNOBS.pack(*[0] * 12, kind, *[0] * 7, names.index(name)) for name, kind, data in _messages()]
    return [log + end for log in logs() for end in ends] + messages


def _messages():
    """Each of Kafka's messages, with the function that is to read it and its place in `EVERY_MESSAGE`."""
    for kind, message in enumerate(EVERY_MESSAGE):
        yield "read_struct", kind, encode_body(*message, example(schemas.layout(*message)))
    for message, layout in internal.framed_table("metadata").values():
        yield "read_framed", 0, (value := encode_framed("metadata", message.name, message.version, example(layout)))
        yield "sift_framed", 0, batch(0, value)


def _payloads():
    yield b"\0\1k" + b'{"a":[1.5,null,"x"]}'
    for topic in range(1, 6):
        for kind in range(30):
            # Ones are empty strings, lists and tags in the flexible versions; zeros in the others.
            yield bytes([topic, 14]) + struct.pack(">h", kind) + bytes(12) + bytes(40)
            yield bytes([topic, 0, 1, kind, 0]) + b"\1" * 40
            yield bytes([topic, 9]) + struct.pack(">h", kind) + b"\0\1g\0\1t\0" + b"\0\0" + b"\1" * 40
    yield from (bytes([222, 4]) + struct.pack(">hh", 0, kind) + bytes(2) + b"\1" * 20 for kind in range(7))


_SCHEMA = (
    b'{"type":"record","name":"r","fields":[{"name":"a","type":["null","r",{"type":"map","values":"bytes"}]},'
    b'{"name":"b","type":{"type":"array","items":{"type":"long","logicalType":"timestamp-millis"}}}]}'
)
_TEXTS = {
    "avro": [_SCHEMA + b"\0\0\2\4\0"],
    "indexes": [struct.pack(">iiii", 1, 100, 5, 900) + bytes(18)],
    "snapshot": [encode_snapshot([ProducerEntry(1, 0, 4, 9, 2, 1000, -1, -1)])],
    "offset checkpoint": [b"0\n1\nt 0 5\n"],
    "leader epochs": [b"0\n2\n0 0\n3 17\n"],
    "partition.metadata": [b"version: 0\ntopic_id: HDV1uSdNSEOh_Zq3IU6xtg"],
    "properties": [b"# c\nlog.dirs=C:\\\\a,\\\n /b\nk:\\u00e9\n", "a=b\r\n".encode("utf-16")],
    "pasted settings": [
        b"Topic: t\tPartitionCount: 1\tReplicationFactor: 1\tConfigs: retention.ms=5,cleanup.policy=compact,delete\n"
        b"\tTopic: t\tPartition: 0\tLeader: 1\tReplicas: 1\tIsr: 1\n",
        b"Dynamic configs for topic t are:\n  retention.ms=5 sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:a=5}\n",
    ],
    "produce jsonl": [b'{"key":"k","value_base64":"AA==","timestamp":5,"partition":0,"headers":[{"key":"h"}]}'],
    "produce text": [b"h:1,i:2\tkey\tvalue"],
    "log4j.properties": [
        b"log4j.appender.a=org.apache.log4j.RollingFileAppender\nlog4j.appender.a.File=${d}/s.log\n"
        b"log4j.appender.a.MaxFileSize=10MB\nlog4j.appender.a.MaxBackupIndex=3\n"
    ],
    "log4j2.yaml": [
        b"Configuration:\n Appenders:\n  RollingFile:\n  - name: a\n    fileName: s.log\n    Policies: {}\n"
    ],
    "log4j2.xml": [b'<Configuration><Appenders><RollingFile name="a" fileName="s.log"/></Appenders></Configuration>'],
    "broker settings": [
        b"log.retention.hours=5\nlog.cleanup.policy=compact,delete\nlog.cleaner.min.cleanable.ratio=.5"
    ],
    "topic settings": [b"retention.ms=-1\nsegment.bytes=1048576\ncompression.type=zstd\npreallocate=true"],
    "delete-records": [b'{"partitions":[{"topic":"t","partition":0,"offset":1}],"version":1}'],
    "sandbox.json": [b'{"version":1,"cluster_id":"c","clock":5,"brokers":[{"id":1,"log_dirs":["a"],"configs":{}}]}'],
    "repair journal": [
        b'{"version":1,"status":"done","started_at":1,"log_dirs":["/a"],"created_locks":[],"descriptions":[],'
        b'"steps":[{"log_dir":0,"folder":"t-0","entries":[{"name":"f","before":null,"after":null}]}]}'
    ],
    "schema registry": [
        b'{"id":1,"version":1,"subject":"s","schema":"\\"int\\"","references":[{"subject":"r","version":1}]}\n'
        b'{"id":2,"version":1,"subject":"r","schemaType":"AVRO","schema":"[\\"null\\"]"}'
    ],
    "pasted error": [
        b"[2026-03-01 09:30:00,001] ERROR [ReplicaFetcher leaderId=2] Error for partition orders-1 at offset 12\n"
        b"org.apache.kafka.common.errors.CorruptRecordException: Record is corrupt (stored crc = 1, computed crc = 2)\n"
        b"\tat kafka.log.Log.read(Log.scala:1)\nCaused by: file /a/orders-1/00000000000000000000.log at position 5",
        b'{"level":"ERROR","message":"orders [1] at offset 1,000: encoded crc 0a","exception":{"stacktrace":["x"]}}',
    ],
    "typed words": [b"orders:1,clicks:0-3", b"0x00 ff", b"1,000", b"AP8a"],
    "time": [b"2026-03-01T09:30:00+01:00", b"2h ago"],
    "duration": [b"1h30m"],
    "size": [b"1.5GiB/s"],
    "file name": [b"00000000000000000042.log.deleted", b"server.log.1"],
    "folder name": [b"t-0.abc-delete"],
}


def _dumps():
    yield from (bytes([flags]) + log for log in logs() for flags in (32, 64 + 8, 32 + 16))
    for style in (0, 8):
        yield from (bytes([style + kind]) + _TEXTS["indexes"][0] for kind in (1, 2, 3))
        yield bytes([style + 4]) + _TEXTS["snapshot"][0]


def _digest():
    def replica(broker, checksum):
        buckets = pack([Bucket(0, 3, 4, 1, 0), Bucket(4, 8, 5, checksum, 1)])
        offsets = (0, 0, 9, (EpochOffsets(0, 0, 8),), (DamagedOffsets(9, None),), 0, 9, 2)
        return ReplicaSummary("t", 0, f"/{broker}/t-0", "", broker, "c", None, False, *offsets, buckets)

    return encode_digest(Digest(FORMAT, VERSION, (replica(1, 5), replica(2, 6))))


def for_the_parsers():
    inputs = {"log": list(logs()), "log with valid CRCs": list(logs()), "payloads": list(_payloads()), **_TEXTS}
    inputs |= {"dump": list(_dumps()), "dump with a decoder": inputs["payloads"][::3], "digest": [_digest()]}
    return [bytes([choice]) + data for choice, name in enumerate(TARGETS) for data in inputs[name]]


def mutations(inputs, count):
    chooser = random.Random(0)
    yield from inputs
    for _ in range(count):
        data = bytearray(chooser.choice(inputs))
        for _ in range(chooser.randint(1, 3)):
            at = chooser.randrange(len(data))
            data[at : at + chooser.choice((0, 1, 1, 4))] = chooser.choice((b"\0", b"\xff", chooser.randbytes(1)))
        yield bytes(data)
