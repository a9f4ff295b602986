"""What changed in a cluster and when, and where that leaves it.

KRaft records it all in the metadata log, and a sandbox in its runs. ZooKeeper leaves only the leader epochs on disk.
"""

import sys
import threading
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from segments.disk.inventory import Cluster
from segments.disk.lookup import find_offset
from segments.disk.metadata import NO_TOPIC, Metadata, MetadataReader, cluster_metadata
from segments.disk.replicas import Replicas
from segments.disk.sandbox import read_run, run_ids
from segments.insight import coordinators
from segments.insight.caveats import Caveat
from segments.insight.history.events import PARTITION_KINDS, Change, HistoryEvent, replay, shown
from segments.progress import OnRead
from segments.replay.metadata import BROKER, NO_LEADER, TOPIC, ClusterImage, PartitionImage, RegisteredBroker

DEFAULT_LIMIT = 10_000
# Each replay builds an image of the whole cluster. Side by side they would only take more memory.
_ONE_AT_A_TIME = threading.Lock()

# A sandbox's events that belong here, and their kinds.
_FROM_RUNS = {
    "create": "replicas",
    "delete-folder": "replicas",
    "config": "config",
    "leader": "leader",
    "catch-up": "replicas",
    "offline": "broker",
}
# The runs whose summary is an event too.
_OPERATIONS = {"create-topic": "topic", "delete-topic": "topic", "alter-broker": "config", "broker": "broker"}


class HistoryQuery(NamedTuple):
    kinds: tuple[str, ...] = ()
    topic: str | None = None
    partition: int | None = None
    broker: int | None = None
    since: int | None = None
    until: int | None = None
    limit: int = DEFAULT_LIMIT  # the latest are kept
    show_secrets: bool = False

    def admits(self, when: int | None, event: Change) -> bool:
        return (
            (not self.kinds or event.kind in self.kinds)
            and self.topic in (None, event.topic)
            and self.partition in (None, event.partition)
            and (self.broker is None or self.broker in event.brokers)
            and (self.since is None or (when is not None and when >= self.since))
            and (self.until is None or (when is not None and when <= self.until))
        )


class BrokerInfo(NamedTuple):
    id: int
    state: str
    rack: str | None
    endpoints: list[str]
    leads: int
    replicas: int
    configs: dict[str, str]


class RecordedPartition(NamedTuple):
    partition: int
    leader: int | None
    leader_epoch: int
    replicas: tuple[int, ...]
    isr: tuple[int, ...]


class RecordedPartitions:
    """A topic's partitions in order. The rows are made when they are asked for, since a cluster has very many."""

    def __init__(self, states: Mapping[int, PartitionImage]) -> None:
        self._states = states

    def __len__(self) -> int:
        return len(self._states)

    def __iter__(self) -> Iterator[RecordedPartition]:
        for index, each in sorted(self._states.items()):
            leader = None if each.leader == NO_LEADER else each.leader
            yield RecordedPartition(index, leader, each.leader_epoch, each.replicas, each.isr)


class RecordedTopic(NamedTuple):
    name: str
    id: str
    partitions: RecordedPartitions
    configs: dict[str, str]


class History(NamedTuple):
    cluster_id: str | None
    source: str  # metadata-log, sandbox or leader-epochs
    broker: int | None  # whose metadata log was read
    end_offset: int | None
    features: dict[str, int]
    configs: dict[str, str]  # dynamic defaults for all brokers
    brokers: list[BrokerInfo]
    topics: list[RecordedTopic]
    events: list[HistoryEvent]  # oldest first
    events_omitted: int
    complete: bool
    incomplete_because: list[Caveat]
    notes: list[Caveat]


class _Latest:
    """Counts the changes that a query admits, and keeps the latest of them."""

    def __init__(self, query: HistoryQuery) -> None:
        self.query = query
        self.admits_all = query == HistoryQuery(limit=query.limit, show_secrets=query.show_secrets)
        self.count = 0
        self.kept = deque[tuple[int | None, int | None, Change]](maxlen=query.limit)

    def add(self, timestamp: int | None, offset: int | None, change: Change) -> None:
        if self.admits_all or self.query.admits(timestamp, change):
            self.kept.append((timestamp, offset, change))
            self.count += 1


def cluster_history(cluster: Cluster, query: HistoryQuery, on_read: OnRead | None = None) -> History:
    replicas, notes, latest = Replicas(cluster), list[Caveat](), _Latest(query)
    if metadata := replicas.metadata_of(NO_TOPIC):
        with _ONE_AT_A_TIME:
            source, image = "metadata-log", _of_metadata_log(cluster, metadata, latest, notes, on_read)
    else:
        source, image = "sandbox" if cluster.sandbox else "leader-epochs", replicas.image or ClusterImage()
        for timestamp, change in _of_sandbox(cluster) if cluster.sandbox else _of_leader_epochs(replicas, query, notes):
            latest.add(timestamp, None, change)
    return History(
        cluster_id=cluster.id,
        source=source,
        broker=metadata.broker if metadata else None,
        end_offset=metadata.end_offset if metadata else None,
        features=dict(sorted(image.features.items())),
        configs=_settings(BROKER, image.cluster_configs(), query),
        brokers=_brokers(cluster, image, query),
        topics=[_topic(image, name, query) for name in sorted(image.topics) if query.topic in (None, name)],
        events=[change.event(timestamp, offset) for timestamp, offset, change in latest.kept],
        events_omitted=latest.count - len(latest.kept),
        complete=not notes,
        incomplete_because=notes,
        notes=notes,
    )


def _of_metadata_log(
    cluster: Cluster, metadata: Metadata, latest: _Latest, notes: list[Caveat], on_read: OnRead | None
) -> ClusterImage:
    """Give the log's changes to `latest`, and return where they leave the cluster."""
    query, folders = latest.query, (each.metadata_partition for each in cluster.brokers if each.id == metadata.broker)
    only = query.topic if query.topic in metadata.image.topics else None
    if query.kinds and PARTITION_KINDS.isdisjoint(query.kinds):
        only = NO_TOPIC
    reader = MetadataReader(next(filter(None, folders)), on_read, only)
    # Start from the oldest state that the log at hand continues.
    start = reader.segments[0].base_offset if reader.segments else sys.maxsize
    later = [file for file in reader.snapshots if (file.base_offset or 0) >= start]
    image, snapshot = reader.load(later + [f for f in reversed(reader.snapshots) if f not in later] if start else [])
    if snapshot:
        message = f"The history starts at offset {reader.end_offset:,}. Of the time before, only a snapshot is left."
        notes.append(Caveat("history-cut", message))
    for offset, epoch, timestamp, record in reader.log():
        for change in replay(record, epoch, image, query.show_secrets):
            latest.add(timestamp, offset, change)
    problems = dict.fromkeys([*reader.problems, *metadata.problems])
    notes += [Caveat("metadata-incomplete", f"{problem}.") for problem in problems]
    if metadata.covers(None):
        return metadata.image  # which all of a server's answers share
    if only is None and (snapshot and snapshot.path) == metadata.snapshot:
        return image
    return (cluster_metadata(cluster, on_read) or metadata).image


def _of_sandbox(cluster: Cluster) -> Iterator[tuple[int | None, Change]]:
    assert cluster.sandbox
    for run_id in reversed(run_ids(cluster.sandbox)):
        run = read_run(cluster.sandbox, run_id)
        if run.status == "done" and (kind := _OPERATIONS.get(run.operation)):
            named = () if run.arguments.get("broker") is None else (run.arguments["broker"],)
            yield run.clock_before, Change(kind, run.summary, run.arguments.get("topic"), None, named)
        for event in run.events:
            if kind := _FROM_RUNS.get(event.kind):
                about = "-".join(str(part) for part in (event.topic, event.partition) if part is not None)
                if about and event.broker is not None and kind == "leader":
                    about += f" on broker {event.broker}"
                about = about or ("All brokers" if event.broker is None else f"Broker {event.broker}")
                brokers = () if event.broker is None else (event.broker,)
                message = f"{about}: {event.message}"
                yield event.time, Change(kind, message, event.topic, event.partition, brokers)


def _of_leader_epochs(replicas: Replicas, query: HistoryQuery, notes: list[Caveat]) -> list[tuple[int | None, Change]]:
    if any(broker.kraft is False for broker in replicas.cluster.brokers):
        message = (
            "This cluster keeps its topics, settings and leaders in ZooKeeper, not on the brokers' disks. Only leader "
            "epochs are known, each dated by its first record. Topic settings are assumed to be the brokers' "
            "defaults, unless the output of kafka-configs.sh --describe is given to `configs --settings`."
        )
        notes.append(Caveat("zookeeper", message))
    else:
        message = (
            "No metadata log is under the given paths. Only leader epochs are known, each dated by its first record."
        )
        notes.append(Caveat("no-metadata", message))
    events = []
    for topic in (name for name in replicas.cluster.topics if query.topic in (None, name)):
        for copy in coordinators.best_copies(replicas, topic):
            for epoch, offset in copy.leader_epochs:
                batch = found.batch if (found := find_offset(copy, offset)) else None
                when = (
                    batch.max_timestamp if batch and batch.leader_epoch == epoch and batch.max_timestamp >= 0 else None
                )
                message = f"{copy.name}: leader epoch {epoch} starts at offset {offset}."
                events.append((when, Change("leader", message, topic, copy.index)))
            replicas.release(*copy.key)
    return sorted(events, key=lambda event: event[0] or 0)


def _settings(resource_type: int, values: dict[str, str], query: HistoryQuery) -> dict[str, str]:
    return {name: shown(resource_type, name, values[name], query.show_secrets) for name in sorted(values)}


def _topic(image: ClusterImage, name: str, query: HistoryQuery) -> RecordedTopic:
    topic = image.topics[name]
    partitions = RecordedPartitions(topic.partitions)
    return RecordedTopic(name, topic.id, partitions, _settings(TOPIC, image.topic_configs(name), query))


def _state(broker: RegisteredBroker) -> str:
    if broker.fenced:
        return "fenced"
    return "shutting-down" if broker.in_controlled_shutdown else "active"


def _brokers(cluster: Cluster, image: ClusterImage, query: HistoryQuery) -> list[BrokerInfo]:
    states = {each.id: _state(each) for each in image.brokers.values()}
    states |= {each.id: each.status for each in cluster.sandbox_state.brokers} if cluster.sandbox_state else {}
    partitions = [partition for topic in image.topics.values() for partition in topic.partitions.values()]
    leads = Counter(partition.leader for partition in partitions)
    holds = Counter(chain.from_iterable(set(partition.replicas) for partition in partitions))
    return [
        BrokerInfo(
            id=broker,
            state=state,
            rack=known.rack if (known := image.brokers.get(broker)) else None,
            endpoints=[f"{name}://{host}:{port}" for name, host, port in known.endpoints] if known else [],
            leads=leads[broker],
            replicas=holds[broker],
            configs=_settings(BROKER, image.broker_configs(broker), query),
        )
        for broker, state in sorted(states.items())
    ]
