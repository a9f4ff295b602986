"""Stopped brokers in the shapes that real ones have: many partitions, a long metadata log, many groups or transactions.

Each is one KRaft node, broker and controller, after a clean stop, and is the same on every run.
"""

import json
import os
from base64 import urlsafe_b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import GIB, Bench, warm
from segments.format import checkpoints, names
from segments.format.batch import Trait
from segments.format.build import Producer
from segments.format.properties import encode_properties
from segments.format.snapshot import ProducerEntry, encode_snapshot
from segments.payloads.encode import encode_body, encode_framed
from segments.policy.placement import coordinator_partition
from segments.replay.indexes import IndexBuilder
from segments.replay.metadata import TOPIC
from tests.support.batches import NewRecord, build_batch
from tests.support.sized_logs import START_TIME

METADATA_LOG = Path("data", names.METADATA_FOLDER, names.segment_file_name(0))
_NODE, _OTHER_NODE = 1, 2
_PARTITIONS_PER_TOPIC = 20
_COORDINATORS = 50
_LEADER_CHANGES = 9
_CENTURY_HOURS = 100 * 365 * 24  # so that nothing expires while the files wait in the cache

Files = dict[str, bytes]


def _uuid(name: str) -> str:
    return urlsafe_b64encode(b"\x10" + sha256(name.encode()).digest()[:15]).decode().rstrip("=")


def _segment(batches: Iterable[bytes], base_offset: int = 0) -> Files:
    log, builder = b"".join(batches), IndexBuilder(base_offset, 4096)
    entries = builder.add(log)
    contents = {
        names.FileKind.LOG: log,
        names.FileKind.INDEX: entries.offset_index,
        names.FileKind.TIME_INDEX: entries.time_index + builder.seal(),
    }
    return {names.segment_file_name(base_offset, kind): data for kind, data in contents.items()}


class _Log(NamedTuple):
    """The segments and snapshots of a partition, and its end offset."""

    files: Files
    end: int


def _small_log(*, damaged: bool = False) -> _Log:
    """Three segments of 64 KB, each with 64 batches. A damaged one has a sector of zeros."""
    files: Files = {}
    for base in (0, 64, 128):
        record = NewRecord(START_TIME + base * 10_000, b"key", b"v" * 930)
        files |= _segment((build_batch([record], base + at) for at in range(64)), base)
        if damaged:
            log = files[name := names.segment_file_name(base)]
            files[name] = log[:20_480] + bytes(512) + log[20_992:]
    return _Log(files, 192)


class _Node:
    """Writes partitions as they are added, and at the end the metadata and the checkpoints that describe them."""

    def __init__(self, log_dir: Path) -> None:
        self.log_dir = log_dir
        self.ends: dict[tuple[str, int], int] = {}
        self.metadata = list[bytes]()
        self.record("FeatureLevelRecord", name="metadata.version", featureLevel=25)
        for node in (_NODE, _OTHER_NODE):
            listener = {"name": "PLAINTEXT", "host": "localhost", "port": 9091 + node}
            self.record("RegisterBrokerRecord", brokerId=node, brokerEpoch=node, endPoints=[listener], fenced=False)
        log_dir.mkdir()

    def record(self, message: str, **fields: object) -> None:
        self.metadata.append(encode_framed("metadata", message, 0, fields))

    def declare(self, topic: str, partitions: int, node: int) -> None:
        self.record("TopicRecord", name=topic, topicId=(topic_id := _uuid(topic)))
        state = {"replicas": [node], "isr": [node], "leader": node, "leaderEpoch": 0, "partitionEpoch": 0}
        for index in range(partitions):
            self.record("PartitionRecord", topicId=topic_id, partitionId=index, **state)

    def add(self, topic: str, logs: Sequence[_Log]) -> None:
        self.declare(topic, len(logs), _NODE)
        for index, log in enumerate(logs):
            self._write_partition(f"{topic}-{index}", log.files, _uuid(topic), epoch=0)
            self.ends[topic, index] = log.end

    def add_small(self, partitions: int, *, damaged: bool = False) -> None:
        log = _small_log(damaged=damaged)
        for number in range(max(1, partitions // _PARTITIONS_PER_TOPIC)):
            self.add(f"topic{number}", [log] * _PARTITIONS_PER_TOPIC)

    def _write_partition(self, name: str, files: Files, topic_id: str, epoch: int) -> None:
        small = {
            names.PARTITION_METADATA: checkpoints.encode_partition_metadata(topic_id),
            names.LEADER_EPOCHS: checkpoints.encode_leader_epochs([checkpoints.EpochEntry(epoch, 0)]),
        }
        (self.log_dir / name).mkdir()
        _write(self.log_dir / name, files | small)

    def _metadata_batches(self) -> Iterator[bytes]:
        records = (NewRecord(START_TIME, None, value) for value in self.metadata)
        for offset in range(0, len(self.metadata), 100):
            yield build_batch(list(islice(records, 100)), offset, leader_epoch=1)

    def stop(self) -> None:
        directory = _uuid("directory")
        vote = {"leaderId": _NODE, "leaderEpoch": 1, "votedId": _NODE, "votedDirectoryId": directory, "data_version": 1}
        files = _segment(self._metadata_batches()) | {names.QUORUM_STATE: json.dumps(vote).encode()}
        self._write_partition(names.METADATA_FOLDER, files, "AAAAAAAAAAAAAAAAAAAAAQ", epoch=1)
        identity = {"version": "1", "node.id": str(_NODE), "directory.id": directory, "cluster.id": _uuid("cluster")}
        ends, nothing = map(checkpoints.encode_offset_checkpoint, (self.ends, {}))
        files = {
            names.RECOVERY_POINTS: ends,
            names.HIGH_WATERMARKS: ends,
            names.LOG_START_OFFSETS: nothing,
            names.CLEANER_OFFSETS: nothing,
            names.CLEAN_SHUTDOWN: json.dumps({"version": 0, "brokerEpoch": _NODE}).encode(),
            names.META_PROPERTIES: encode_properties(identity),
        }
        _write(self.log_dir, files)


def _write(folder: Path, files: Files) -> None:
    for name, data in files.items():
        (folder / name).write_bytes(data)


def _partitions(node: _Node, count: int) -> None:
    node.add_small(count)


def _damage(node: _Node, segments: int) -> None:
    node.add_small(segments // 3, damaged=True)


def _metadata(node: _Node, partitions: int) -> None:
    """Another broker holds these partitions. Each is created, and then has its leader set nine times."""
    node.add_small(_PARTITIONS_PER_TOPIC)
    topics = [f"elsewhere{number}" for number in range(partitions // 50)]
    for topic in topics:
        node.declare(topic, 50, _OTHER_NODE)
    before = len(node.metadata)
    for topic_id in map(_uuid, topics):
        for index in range(50):
            node.record("PartitionChangeRecord", topicId=topic_id, partitionId=index, leader=_OTHER_NODE)
    node.metadata[before:] *= _LEADER_CHANGES


def _groups(node: _Node, count: int) -> None:
    """Each group commits all partitions of one topic, twice."""
    node.add_small(_PARTITIONS_PER_TOPIC)
    keys: list[list[list[bytes]]] = [[] for _ in range(_COORDINATORS)]
    for group in (f"group-{number}" for number in range(count)):
        of_topic = b"\0\1" + encode_body("OffsetCommitKey", 0, {"group": group, "topic": "topic0"})[:-4]
        own = [of_topic + index.to_bytes(4) for index in range(_PARTITIONS_PER_TOPIC)]
        keys[coordinator_partition(group, _COORDINATORS)].append(own)
    commits = ({"offset": offset, "leaderEpoch": 0, "commitTimestamp": START_TIME} for offset in (50, 51))
    values = [b"\0\3" + encode_body("OffsetCommitValue", 3, commit) for commit in commits]

    def log(groups: list[list[bytes]]) -> _Log:
        rounds = [[NewRecord(START_TIME, key, value) for key in own] for value in values for own in groups]
        batches = (build_batch(records, at * _PARTITIONS_PER_TOPIC) for at, records in enumerate(rounds))
        return _Log(_segment(batches), len(rounds) * _PARTITIONS_PER_TOPIC)

    topic = "__consumer_offsets"
    node.add(topic, [log(groups) for groups in keys])
    node.record("ConfigRecord", resourceType=TOPIC, resourceName=topic, name="cleanup.policy", value="compact")


def _transactions(node: _Node, count: int) -> None:
    """Each producer has written one batch of a transaction to the same partition, and no marker."""
    node.add_small(_PARTITIONS_PER_TOPIC)
    records = [NewRecord(START_TIME, None, b"v" * 50)]
    batches = (build_batch(records, at, producer=Producer(at, 0, 0), flags=Trait.TRANSACTIONAL) for at in range(count))
    producers = [ProducerEntry(at, 0, 0, at, 0, START_TIME, -1, at) for at in range(count)]
    snapshot = {names.segment_file_name(count, names.FileKind.PRODUCER_SNAPSHOT): encode_snapshot(producers)}
    node.add("payments", [_Log(_segment(batches) | snapshot, count)])


class Shape(NamedTuple):
    """A kind of broker, with `count` of its `things` at full size."""

    count: int
    things: str
    fill: Callable[[_Node, int], None]


SHAPES = {
    "partitions": Shape(3000, "partitions", _partitions),
    "metadata": Shape(25_000, "partitions in the metadata log", _metadata),
    "groups": Shape(10_000, "groups", _groups),
    "transactions": Shape(5000, "open transactions", _transactions),
    "damage": Shape(6000, "damaged segments", _damage),
}


class Broker(NamedTuple):
    """A folder with `server.properties` and the log dir `data`, and its size in words."""

    path: Path
    words: str

    def _files(self) -> Iterator[str]:
        return (os.path.join(folder, name) for folder, _, files in os.walk(self.path) for name in files)

    def warm(self) -> None:
        warm(*self._files())

    def evict(self) -> None:
        """Take its files out of the page cache. Linux only."""
        os.sync()
        for name in self._files():
            with open(name, "rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def write_broker(folder: Path, shape: str, count: int, final_place: Path) -> None:
    node = _Node(folder / "data")
    SHAPES[shape].fill(node, count)
    node.stop()
    settings = {
        "process.roles": "broker,controller",
        "node.id": _NODE,
        "controller.quorum.voters": f"{_NODE}@localhost:9094",
        "log.dirs": final_place / "data",
        "log.retention.hours": _CENTURY_HOURS,
        "offsets.retention.minutes": _CENTURY_HOURS * 60,
    }
    _write(folder, {"server.properties": encode_properties({key: str(value) for key, value in settings.items()})})


def broker(bench: Bench, shape: str, times: float = 1) -> Broker:
    """The broker of that shape, `times` as large as the benchmark's size asks. Never change its files."""
    count = round(SHAPES[shape].count * times * bench.size / GIB)
    name = f"broker-{shape}-{count}"
    path = bench.cached(name, lambda folder: write_broker(folder, shape, count, bench.cache / name))
    return Broker(path, f"{count:,} {SHAPES[shape].things}")
