"""The cluster as its metadata records describe it: topics, assignments, leaders, settings and brokers."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from segments.payloads.internal import Message
from segments.payloads.schemas import Fields

# Resource types of ConfigRecord.
TOPIC, BROKER, GROUP = 2, 4, 32
NO_LEADER = -1
LEADER_UNCHANGED = -2
_LAST_LEVEL_OF_KAFKA_3 = 21

# A record's offset, leader epoch, timestamp and message. A named tuple would add a sixth to a replay's time.
MetadataEntry = tuple[int, int, int, Message]
_TRANSACTION_MARKS = {"BeginTransactionRecord", "EndTransactionRecord", "AbortTransactionRecord"}


class PartitionImage(NamedTuple):
    replicas: tuple[int, ...]
    isr: tuple[int, ...]
    leader: int
    leader_epoch: int
    partition_epoch: int
    directories: tuple[str, ...] = ()  # beside `replicas`; empty before Kafka 3.7
    adding: tuple[int, ...] = ()
    removing: tuple[int, ...] = ()
    elr: tuple[int, ...] = ()
    last_known_elr: tuple[int, ...] = ()

    def directory_of(self, broker: int) -> str | None:
        """The `directory.id` assigned to this broker's replica. Ids below 100 are Kafka's "not assigned" and "lost"."""
        assigned = dict(zip(self.replicas, self.directories, strict=False)).get(broker)
        return None if assigned is None or assigned.startswith("A" * 20) else assigned

    def changed_by(self, change: Fields) -> "PartitionImage":
        """The state after a PartitionChangeRecord. Most of a metadata log is these, so it is written out for speed."""
        # A slice is a plain tuple, which unpacks faster.
        replicas, isr, leader, leader_epoch, epoch, directories, adding, removing, elr, last_known_elr = self[:]
        if change["leader"] != LEADER_UNCHANGED:
            leader, leader_epoch = change["leader"], leader_epoch + 1
        get = change.get
        state = (
            replicas if (new := get("replicas")) is None else _shared(new),
            isr if (new := get("isr")) is None else _shared(new),
            leader,
            leader_epoch,
            epoch + 1,
            directories if (new := get("directories")) is None else _shared(new),
            adding if (new := get("addingReplicas")) is None else new,
            removing if (new := get("removingReplicas")) is None else new,
            elr if (new := get("eligibleLeaderReplicas")) is None else new,
            last_known_elr if (new := get("lastKnownElr")) is None else new,
        )
        return tuple.__new__(PartitionImage, state)


@lru_cache(1 << 13)
def _shared(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """One object for equal lists. A cluster has far fewer lists of brokers, or of log dirs, than partitions."""
    return tuple([sys.intern(each) if isinstance(each, str) else each for each in values])


def _new_partition(record: Fields) -> PartitionImage:
    return PartitionImage(
        _shared(record["replicas"]),
        _shared(record["isr"]),
        record["leader"],
        record["leaderEpoch"],
        record["partitionEpoch"],
        _shared(record.get("directories", ())),
        record["addingReplicas"],
        record["removingReplicas"],
        record.get("eligibleLeaderReplicas") or (),
        record.get("lastKnownElr") or (),
    )


class TopicImage(NamedTuple):
    name: str
    id: str
    partitions: dict[int, PartitionImage]


class RegisteredBroker(NamedTuple):
    id: int
    epoch: int
    rack: str | None
    endpoints: tuple[tuple[str, str, int], ...]  # listener, host, port
    fenced: bool
    in_controlled_shutdown: bool
    log_dirs: tuple[str, ...]
    secured: frozenset[str]  # the listeners that need TLS or SASL
    newest_level: int = 0  # the highest metadata.version that its release knows; 0 if it does not say

    @property
    def is_active(self) -> bool:
        """Whether the controller would let it lead, or keep it in sync."""
        return not self.fenced and not self.in_controlled_shutdown


@dataclass
class ClusterImage:
    """What the metadata log says of a cluster: its brokers, topics and settings.

    Grows by `apply`. Records about something that it has not met are skipped: a copy may lack the log's start.
    """

    topics: dict[str, TopicImage] = field(default_factory=dict)
    topics_by_id: dict[str, TopicImage] = field(default_factory=dict)
    removed_topics: dict[str, str] = field(default_factory=dict)  # id to name, as far back as the replay went
    brokers: dict[int, RegisteredBroker] = field(default_factory=dict)
    controllers: set[int] = field(default_factory=set)
    features: dict[str, int] = field(default_factory=dict)
    configs: dict[tuple[int, str], dict[str, str]] = field(default_factory=dict)  # by resource type and name
    next_producer_id: int = 0  # the first one above all blocks that the brokers were given

    def partition(self, topic: str, partition: int) -> PartitionImage | None:
        return self.topics[topic].partitions.get(partition) if topic in self.topics else None

    def runs_kafka_4(self, broker: int | None) -> bool | None:
        """Whether the broker last ran Kafka 4 or later. None where the metadata does not tell."""
        known = self.brokers[broker].newest_level if broker in self.brokers else 0
        if max(known, self.features.get("metadata.version", 0)) > _LAST_LEVEL_OF_KAFKA_3:
            return True
        return False if known else None

    def topic_configs(self, topic: str) -> dict[str, str]:
        return self.configs.get((TOPIC, topic), {})

    def broker_configs(self, broker: int) -> dict[str, str]:
        """Dynamic settings of one broker, under their broker names (`log.retention.ms`)."""
        return self.configs.get((BROKER, str(broker)), {})

    def cluster_configs(self) -> dict[str, str]:
        """Dynamic defaults for all brokers."""
        return self.configs.get((BROKER, ""), {})

    def apply(self, message: Message) -> None:
        record = message.fields
        match message.name:
            case "PartitionChangeRecord":
                self.change_partition(record)
            case "PartitionRecord":
                if topic := self.topics_by_id.get(record["topicId"]):
                    topic.partitions[record["partitionId"]] = _new_partition(record)
            case "TopicRecord":
                topic = TopicImage(record["name"], record["topicId"], {})
                self.topics[topic.name] = self.topics_by_id[topic.id] = topic
            case "RemoveTopicRecord":
                self._remove_topic(record["topicId"])
            case "ProducerIdsRecord":
                self.next_producer_id = record["nextProducerId"]
            case "ClearElrRecord":
                self._clear_elr(record["topicName"])
            case "ConfigRecord":
                settings = self.configs.setdefault((record["resourceType"], record["resourceName"]), {})
                if record["value"] is None:
                    settings.pop(record["name"], None)
                else:
                    settings[record["name"]] = record["value"]
            case "FeatureLevelRecord" if record["featureLevel"]:
                self.features[record["name"]] = record["featureLevel"]
            case "FeatureLevelRecord":
                self.features.pop(record["name"], None)
            case "RegisterControllerRecord":
                self.controllers.add(record["controllerId"])
            case "UnregisterControllerRecord":
                self.controllers.discard(record["controllerId"])
            case "RegisterBrokerRecord":
                self.brokers[record["brokerId"]] = _registration(record)
            case "UnregisterBrokerRecord":
                self.brokers.pop(record["brokerId"], None)
            case "FenceBrokerRecord" | "UnfenceBrokerRecord" if record["id"] in self.brokers:
                fenced = message.name == "FenceBrokerRecord"
                self.brokers[record["id"]] = self.brokers[record["id"]]._replace(fenced=fenced)
            case "BrokerRegistrationChangeRecord" if record["brokerId"] in self.brokers:
                broker = self.brokers[record["brokerId"]]
                self.brokers[broker.id] = broker._replace(
                    fenced=record["fenced"] > 0 if record["fenced"] else broker.fenced,
                    in_controlled_shutdown=broker.in_controlled_shutdown or bool(record.get("inControlledShutdown")),
                    log_dirs=record.get("logDirs") or broker.log_dirs,
                )

    def change_partition(self, change: Fields) -> tuple[str, PartitionImage, PartitionImage] | None:
        """Apply a PartitionChangeRecord, and return the topic with the old and the new state. None if it is unknown."""
        topic, number = self.topics_by_id.get(change["topicId"]), change["partitionId"]
        if topic and (old := topic.partitions.get(number)):
            topic.partitions[number] = new = old.changed_by(change)
            return topic.name, old, new
        return None

    def _remove_topic(self, topic_id: str) -> None:
        if topic := self.topics_by_id.pop(topic_id, None):
            self.removed_topics[topic_id] = topic.name
            if self.topics.get(topic.name) is topic:
                del self.topics[topic.name]
                self.configs.pop((TOPIC, topic.name), None)

    def _clear_elr(self, name: str) -> None:
        for topic in self.topics.values():
            if name in ("", topic.name):
                for number, state in topic.partitions.items():
                    if state.elr or state.last_known_elr:
                        cleared = {"leader": LEADER_UNCHANGED, "eligibleLeaderReplicas": (), "lastKnownElr": ()}
                        topic.partitions[number] = state.changed_by(cleared)


def _registration(record: Fields) -> RegisteredBroker:
    levels = {each["name"]: each["maxSupportedVersion"] for each in record.get("features", ())}
    return RegisteredBroker(
        id=record["brokerId"],
        epoch=record["brokerEpoch"],
        rack=record["rack"],
        endpoints=tuple((point["name"], point["host"], point["port"]) for point in record["endPoints"]),
        fenced=record["fenced"],
        in_controlled_shutdown=record.get("inControlledShutdown", False),
        log_dirs=record.get("logDirs", ()),
        secured=frozenset(point["name"] for point in record["endPoints"] if point["securityProtocol"]),
        newest_level=levels.get("metadata.version", 0),
    )


def in_effect(entries: Iterable[MetadataEntry]) -> Iterator[MetadataEntry]:
    """Leave out the records of a metadata transaction that was aborted or has not ended."""
    pending: list[MetadataEntry] | None = None
    for entry in entries:
        _, _, _, message = entry
        if (name := message.name) not in _TRANSACTION_MARKS:
            if pending is None:
                yield entry
            else:
                pending.append(entry)
        else:
            if name == "EndTransactionRecord":
                yield from pending or ()
            pending = [] if name == "BeginTransactionRecord" else None
