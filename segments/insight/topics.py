"""Topics as `kafka-topics.sh --describe` knows them, from the best source at hand."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from segments.disk.inventory import Topic
from segments.disk.replicas import sandbox_image
from segments.errors import SegscopeError, did_you_mean
from segments.format.names import METADATA_TOPIC
from segments.insight.settings.sources import Settings
from segments.payloads.internal import OFFSETS_TOPIC, SHARE_TOPIC, TRANSACTIONS_TOPIC
from segments.replay.metadata import ClusterImage, PartitionImage

INTERNAL_TOPICS = (OFFSETS_TOPIC, TRANSACTIONS_TOPIC, SHARE_TOPIC)


class PartitionInfo(NamedTuple):
    """A partition as kafka-topics.sh describes it.

    Where only folders tell, `replicas` are the brokers at hand, and `leader` and `isr` are None.
    """

    partition: int
    leader: int | None
    replicas: tuple[int, ...]
    isr: tuple[int, ...] | None
    leader_epoch: int | None = None
    adding: tuple[int, ...] = ()
    removing: tuple[int, ...] = ()
    elr: tuple[int, ...] = ()
    last_known_elr: tuple[int, ...] = ()

    @property
    def replication_factor(self) -> int:
        """The number of replicas. During a reassignment, those being added do not count yet."""
        return len(self.replicas) - len(self.adding)

    def has_trouble(self, trouble: str, min_insync_replicas: int) -> bool:
        """Whether one of kafka-topics.sh's filters selects it. None does where the in-sync set is unknown."""
        if self.isr is None:
            return False
        return {
            "under-replicated": len(self.isr) < self.replication_factor,
            "unavailable": self.leader is None,
            "under-min-isr": self.leader is None or len(self.isr) < min_insync_replicas,
            "at-min-isr": len(self.isr) == min_insync_replicas,
        }[trouble]


class TopicInfo(NamedTuple):
    name: str
    id: str | None
    known_from: Literal["sandbox", "metadata", "pasted", "folders"]
    partitions: tuple[PartitionInfo, ...]

    @property
    def internal(self) -> bool:
        return self.name in INTERNAL_TOPICS

    @property
    def partition_count(self) -> int:
        """The number of partitions, going by the highest, so that those not at hand count too."""
        return self.partitions[-1].partition + 1 if self.partitions else 0

    @property
    def replication_factor(self) -> int:
        return max((partition.replication_factor for partition in self.partitions), default=0)


def describe_topics(settings: Settings, only: str | None = None) -> dict[str, TopicInfo]:
    """The topics, by name. A folder that a whole metadata log does not know is left over, and is no topic.

    With `only`, the other topics may lack their partitions, which saves replaying them. `NO_TOPIC` asks for none.
    """
    cluster, metadata = settings.cluster, settings.metadata_of(only)
    found = {topic.name: topic for topic in _recorded(settings, only)}
    if not cluster.sandbox and not (metadata and metadata.complete and found):
        for topic in _pasted(settings):
            found.setdefault(topic.name, topic)
        for name, folders in cluster.topics.items():
            if name not in found and name != METADATA_TOPIC and folders.replicas:
                found[name] = _from_folders(folders)
    return dict(sorted(found.items()))


def as_regex(text: str) -> str:
    """A pattern of topics as Kafka's tools read it: a comma means "or", and blanks and quotes are left out."""
    return text.strip().replace(",", "|").replace(" ", "").strip("\"'")


def topic_pattern(text: str, error_code: str = "usage") -> re.Pattern[str]:
    """Kafka's `--topic` as a regular expression for the whole name."""
    try:
        return re.compile(as_regex(text))
    except (re.error, RecursionError, OverflowError) as error:
        message = f"{text!r} is neither a topic nor a regular expression: {error}."
        raise SegscopeError(error_code, message, field="topic") from None


def matching(names: Iterable[str], pattern: str | None) -> list[str]:
    """The topics that Kafka's `--topic` matches."""
    return list(names if pattern is None else filter(topic_pattern(pattern).fullmatch, names))


def select_topics(topics: Mapping[str, TopicInfo], pattern: str | None) -> list[TopicInfo]:
    """The topics that `pattern` matches. Raises if it matches none."""
    names = matching(topics, pattern)
    if pattern is not None and not names:
        raise no_such_topic(pattern, topics)
    return [topics[name] for name in names]


def no_such_topic(name: str, known: Iterable[str]) -> SegscopeError:
    return SegscopeError("unknown-topic", f"Topic '{name}' does not exist.{did_you_mean(name, known)}", field="topic")


def _recorded(settings: Settings, only: str | None) -> Iterator[TopicInfo]:
    image = sandbox_image(settings.cluster) or settings.image_of(only) or ClusterImage()
    for topic in image.topics.values():
        states = sorted(topic.partitions.items()) if only in (None, topic.name) else []
        partitions = tuple(_partition(number, state) for number, state in states)
        yield TopicInfo(topic.name, topic.id, "sandbox" if settings.cluster.sandbox else "metadata", partitions)


def _partition(number: int, state: PartitionImage) -> PartitionInfo:
    leader = None if state.leader < 0 else state.leader
    lists = state.adding, state.removing, state.elr, state.last_known_elr
    return PartitionInfo(number, leader, state.replicas, state.isr, state.leader_epoch, *lists)


def _pasted(settings: Settings) -> Iterator[TopicInfo]:
    for name, topic in settings.pasted.topics.items():
        if topic.partitions:
            partitions = (
                PartitionInfo(number, **state._asdict()) for number, state in sorted(topic.partitions.items())
            )
            yield TopicInfo(name, topic.id, "pasted", tuple(partitions))


def _from_folders(topic: Topic) -> TopicInfo:
    partitions = []
    for number, folders in sorted(topic.replicas.items()):
        brokers = (folder.log_dir.broker.id for folder in folders)
        replicas = tuple(dict.fromkeys(broker for broker in brokers if broker is not None))
        partitions.append(PartitionInfo(number, None, replicas, None))
    first = next(iter(topic.replicas.values()))[0]
    return TopicInfo(topic.name, first.topic_id, "folders", tuple(partitions))


def topic_line(topic: TopicInfo, configs: Mapping[str, str | None]) -> str:
    """A topic's line in the output of kafka-topics.sh 4.4."""
    topic_id = f"\tTopicId: {topic.id}" if topic.id else ""
    counts = f"PartitionCount: {topic.partition_count}\tReplicationFactor: {topic.replication_factor}"
    listed = ",".join(f"{name}={'null' if value is None else value}" for name, value in configs.items())
    return f"Topic: {topic.name}{topic_id}\t{counts}\tConfigs: {listed}"


def partition_line(topic: TopicInfo, item: PartitionInfo) -> str:
    """A partition's line in the output of kafka-topics.sh 4.4."""
    leader = "none" if item.leader is None else item.leader
    leader, isr = ("unknown", "unknown") if item.isr is None else (leader, _ids(item.isr))
    fields = [f"Topic: {topic.name}", f"Partition: {item.partition}", f"Leader: {leader}"]
    fields += [f"Replicas: {_ids(item.replicas)}", f"Isr: {isr}"]
    if item.adding or item.removing:
        fields += [f"Adding Replicas: {_ids(item.adding)}", f"Removing Replicas: {_ids(item.removing)}"]
    if topic.known_from in ("sandbox", "metadata"):
        fields += [f"Elr: {_ids(item.elr)}", f"LastKnownElr: {_ids(item.last_known_elr)}"]
    else:
        fields += ["Elr: N/A", "LastKnownElr: N/A"]
    return "\t" + "\t".join(fields)


def _ids(brokers: Iterable[int]) -> str:
    return ",".join(map(str, brokers))
