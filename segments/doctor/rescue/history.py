"""The metadata that survives on one node, with all that a new snapshot must carry over."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from segments.disk.files import File
from segments.disk.inventory import Broker, Partition
from segments.disk.metadata import MetadataReader
from segments.disk.segment import Segment
from segments.errors import SegscopeError
from segments.format.batch import Batch
from segments.format.names import BOOTSTRAP_CHECKPOINT, FileKind, parse_file_name
from segments.payloads.internal import Message
from segments.payloads.schemas import Fields, kafka_release
from segments.policy.recovery.metadata import why_refused
from segments.replay.metadata import TOPIC, ClusterImage, TopicImage

METADATA_VERSION = "metadata.version"
# The records that a snapshot carries as they are, with the fields that tell one from another.
_CARRIED = {
    "ZkMigrationStateRecord": (),
    "RegisterBrokerRecord": ("brokerId",),
    "RegisterControllerRecord": ("controllerId",),
    "ClientQuotaRecord": ("entity", "key"),
    "AccessControlEntryRecord": ("id",),
    "UserScramCredentialRecord": ("name", "mechanism"),
    "DelegationTokenRecord": ("tokenId",),
}
_TAKES_BACK = {
    "UnregisterBrokerRecord": "RegisterBrokerRecord",
    "UnregisterControllerRecord": "RegisterControllerRecord",
    "RemoveAccessControlEntryRecord": "AccessControlEntryRecord",
    "RemoveUserScramCredentialRecord": "UserScramCredentialRecord",
    "RemoveDelegationTokenRecord": "DelegationTokenRecord",
}


class KnownTopic(NamedTuple):
    """A topic as the metadata last had it."""

    image: TopicImage
    configs: Mapping[str, str]
    deleted_at: int | None = None


@dataclass
class FullImage(ClusterImage):
    """A `ClusterImage` that drops nothing: it keeps ACLs, credentials, quotas, voters and deleted topics too."""

    carried: dict[tuple[Hashable, ...], Message] = field(default_factory=dict)
    voters: dict[int, Fields] = field(default_factory=dict)  # of a dynamic quorum
    deleted: dict[str, KnownTopic] = field(default_factory=dict)  # by id
    recovering: set[tuple[str, int]] = field(default_factory=set)  # after an unclean election, by topic id
    now: int | None = None  # the time of the record that is applied

    def known(self, topic_id: str) -> KnownTopic | None:
        topic = self.topics_by_id.get(topic_id)
        return KnownTopic(topic, self.topic_configs(topic.name)) if topic else self.deleted.get(topic_id)

    def put_topic(self, topic: TopicImage, configs: Mapping[str, str]) -> None:
        """Add a topic, in the place of any that has its name."""
        if earlier := self.topics.get(topic.name):
            del self.topics_by_id[earlier.id]
        self.topics[topic.name] = self.topics_by_id[topic.id] = topic
        self.configs[TOPIC, topic.name] = dict(configs)

    def apply(self, message: Message) -> None:
        name, record = message.name, message.fields
        if name in _CARRIED or name in _TAKES_BACK:
            kind = _TAKES_BACK.get(name, name)
            key = kind, *(_hashable(record[each]) for each in _CARRIED[kind])
            if name in _TAKES_BACK or record.get("remove"):
                self.carried.pop(key, None)
            else:
                self.carried[key] = message
        elif name == "BrokerRegistrationChangeRecord" and record.get("cordonedLogDirs") is not None:
            if registration := self.carried.get(("RegisterBrokerRecord", record["brokerId"])):
                registration.fields["cordonedLogDirs"] = record["cordonedLogDirs"]
        elif name == "VotersRecord":
            self.voters = {voter["voterId"]: voter for voter in record["voters"]}
        elif name == "RemoveTopicRecord" and (known := self.known(record["topicId"])):
            self.deleted[known.image.id] = known._replace(deleted_at=self.now)
        elif (state := record.get("leaderRecoveryState", -1)) >= 0:
            (self.recovering.add if state else self.recovering.discard)((record["topicId"], record["partitionId"]))
        super().apply(message)


def _hashable(value: Hashable) -> Hashable:
    """A quota's entity is a list of structs, whose order means nothing."""
    return frozenset(tuple(part.values()) for part in value) if isinstance(value, tuple) else value


class History(NamedTuple):
    """One node's metadata, replayed from as far back as its files reach."""

    folder: Partition
    image: FullImage
    fault: str | None  # why Kafka would not get all of it
    from_start: bool  # then a topic that it does not know never existed in it
    progress: tuple[int, int]  # by Raft's rule: the last epoch, then the end offset
    since: int | None  # the time of its first snapshot. It knows every topic that has existed since then

    def has_had(self, topic_id: str | None) -> bool:
        return topic_id in self.image.topics_by_id or topic_id in self.image.removed_topics


def read_history(folder: Partition) -> History | None:
    """None where the folder holds no metadata, as after formatting."""
    snapshots = MetadataReader(folder).snapshots
    history = _replay(folder, snapshots[::-1])
    if snapshots and folder.segments and not history.fault:
        # The log before the newest snapshot still knows the topics that were deleted there.
        first = folder.segments[0].base_offset
        oldest = [file for file in snapshots if (file.base_offset or 0) >= first][:1] if first else []
        longer = _replay(folder, oldest) if oldest != snapshots[-1:] else history
        history.image.deleted |= longer.image.deleted
        history.image.removed_topics |= longer.image.removed_topics
        if longer.progress == history.progress:
            history = history._replace(from_start=longer.from_start, since=longer.since)
        else:
            history = history._replace(from_start=False)
    return history if history.image.features or history.image.topics else None


def _replay(folder: Partition, snapshots: Sequence[File]) -> History:
    reader, image = MetadataReader(folder), FullImage()
    _, snapshot = reader.load(snapshots, image)
    for offset, _, timestamp, record in reader.log():
        if cause := why_refused(image, record):
            reader.refuse(offset, cause)
        image.now = timestamp
        image.apply(record)
    if reader.has_unknown_records:
        message = (
            f"{folder.path}: has records that Kafka {kafka_release()} does not know, and a rescue would drop them."
        )
        raise SegscopeError("unknown-metadata", f"{message} A later release or another vendor wrote them.")
    fault = str(reader.problems[0]) if reader.problems else None
    if reader.refused:
        fault = f"{folder.path}, offset {reader.refused.offset}: {reader.refused.cause}"
    last = folder.last_batch
    epoch = max(last.leader_epoch if last else 0, parse_file_name(snapshot.name).epoch or 0 if snapshot else 0)
    header = next(Segment(snapshot).batches()) if snapshot else None
    since = header.max_timestamp if isinstance(header, Batch) else None
    return History(folder, image, fault, reader.complete and not snapshot, (epoch, reader.end_offset), since)


def formatted_image(broker: Broker) -> FullImage:
    """What formatting wrote: the features, any credentials, and the first voters of a dynamic quorum."""
    image, folder = FullImage(), broker.metadata_partition
    files = [each.files[BOOTSTRAP_CHECKPOINT] for each in broker.log_dirs if BOOTSTRAP_CHECKPOINT in each.files][:1]
    files += [file for file in folder.files_of(FileKind.KRAFT_SNAPSHOT) if not file.base_offset] if folder else []
    for file in files:
        MetadataReader(folder or Partition(broker.log_dirs[0], "", ())).load([file], image)
    return image
