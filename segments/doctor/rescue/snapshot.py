"""Writes an image of the metadata as a KRaft snapshot."""

from collections.abc import Iterable, Iterator, Sequence

from segments.doctor.rescue.history import METADATA_VERSION, FullImage
from segments.format.batch import Trait
from segments.format.build import build_batch
from segments.payloads.encode import encode_control, encode_framed
from segments.payloads.schemas import Fields
from segments.replay.metadata import TOPIC, PartitionImage

# The levels of metadata.version from which a PartitionRecord has log dirs, and eligible leader replicas.
_PARTITION_VERSIONS_FROM = (17, 23)
_BATCH_BYTES = 1 << 16

_Record = tuple[bytes | None, bytes]


def encode_image(image: FullImage, voters: Sequence[Fields], epoch: int, timestamp: int) -> bytes:
    """The snapshot's bytes. `voters` are those of a dynamic quorum."""
    first = [encode_control("SnapshotHeaderRecord", {"lastContainedLogTimestamp": timestamp})]
    if voters:
        first += (
            encode_control("KRaftVersionRecord", {"kRaftVersion": 1}),
            encode_control("VotersRecord", {"voters": voters}),
        )
    values = (encode_framed("metadata", *record) for record in _records(image))
    groups: list[Sequence[_Record]] = [first, *_in_batches(values), [encode_control("SnapshotFooterRecord", {})]]
    batches, offset = [], 0
    for records in groups:
        flags = Trait.CONTROL if records[0][0] else 0
        batches.append(build_batch(records, offset, timestamp, leader_epoch=epoch, flags=flags))
        offset += len(records)
    return b"".join(batches)


def _in_batches(values: Iterable[bytes]) -> Iterator[list[_Record]]:
    batch, size = list[_Record](), 0
    for value in values:
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append((None, value))
        size += len(value)
    yield batch


def _records(image: FullImage) -> Iterator[tuple[str, int, Fields]]:
    """Each record's name, version and fields. The metadata.version comes first, and a topic before its settings."""
    for name, level in sorted(image.features.items(), key=lambda item: item[0] != METADATA_VERSION):
        yield "FeatureLevelRecord", 0, {"name": name, "featureLevel": level}
    for message in image.carried.values():
        fields = message.fields
        if message.name == "RegisterBrokerRecord":
            now = image.brokers[fields["brokerId"]]
            fields = fields | {"fenced": now.fenced, "inControlledShutdown": now.in_controlled_shutdown}
            fields["logDirs"] = now.log_dirs
        yield message.name, message.version, fields
    version = sum(image.features[METADATA_VERSION] >= level for level in _PARTITION_VERSIONS_FROM)
    for topic in image.topics.values():
        yield "TopicRecord", 0, {"name": topic.name, "topicId": topic.id}
        for index, state in sorted(topic.partitions.items()):
            own = {
                "topicId": topic.id,
                "partitionId": index,
                "leaderRecoveryState": int((topic.id, index) in image.recovering),
            }
            yield "PartitionRecord", version, own | _partition_fields(state)
    for (kind, resource), values in image.configs.items():
        if kind != TOPIC or resource in image.topics:
            for name, value in values.items():
                yield "ConfigRecord", 0, {"resourceType": kind, "resourceName": resource, "name": name, "value": value}
    if image.next_producer_id:
        yield "ProducerIdsRecord", 0, {"brokerId": -1, "nextProducerId": image.next_producer_id}


def _partition_fields(state: PartitionImage) -> Fields:
    return {
        "replicas": state.replicas,
        "isr": state.isr,
        "removingReplicas": state.removing,
        "addingReplicas": state.adding,
        "leader": state.leader,
        "leaderEpoch": state.leader_epoch,
        "partitionEpoch": state.partition_epoch,
        "directories": state.directories if len(state.directories) == len(state.replicas) else (),
        "eligibleLeaderReplicas": state.elr or None,
        "lastKnownElr": state.last_known_elr or None,
    }
