"""Well-formed inputs for the fuzzers to start from."""

import struct

from segments.format import control
from segments.format.batch import CODECS
from segments.format.build import NewRecord, Producer, build_batch
from segments.format.kernel import twin
from segments.format.snapshot import ProducerEntry, encode_snapshot
from tests.format.logs import batch, legacy, plain_batches
from tests.fuzz.kernel_targets import KNOBS, calls
from tests.fuzz.parser_targets import TARGETS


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
    functions = range(len(calls(twin, b"")))
    return [log + knobs + bytes([each]) for log in logs() for knobs in (bytes(len(wide)), wide) for each in functions]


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
    "time": [b"2026-03-01T09:30:00+01:00", b"2h ago"],
    "duration": [b"1h30m"],
    "size": [b"1.5GiB/s"],
    "file name": [b"00000000000000000042.log.deleted", b"server.log.1"],
    "folder name": [b"t-0.abc-delete"],
}


def for_the_parsers():
    inputs = {"log": list(logs()), "log with valid CRCs": list(logs()), "payloads": list(_payloads()), **_TEXTS}
    return [bytes([choice]) + data for choice, name in enumerate(TARGETS) for data in inputs[name]]
