"""The settings that keep the disk from filling again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from segments.disk.replicas import Replicas
from segments.doctor.reclaim.disk import Disk
from segments.doctor.reclaim.replica import Replica
from segments.doctor.reclaim.result import Prevention
from segments.format.limits import MIB
from segments.insight.commands import alter_command
from segments.policy.retention import retention_limits

ADVICE = (
    "Only retention.bytes bounds a topic's size; log.retention.bytes sets it for all topics of a broker. "
    "`segscope retention --dry-run` shows what holds up retention or compaction, and `segscope capacity` when the "
    "disk will be full."
)
MAX_TOPICS = 10
_FILLED = 0.8  # of the room that Kafka has on the disk
_SEGMENTS_IN_A_LIMIT = 5


def size_limits(replicas: Sequence[Replica], disk: Disk, cluster: Replicas) -> Iterator[Prevention]:
    """A size limit for each of the largest topics, so that each keeps its share and the disk stays a fifth empty."""
    used = sum(each.usage.disk_bytes for log_dir in disk.log_dirs for each in log_dir.partitions.values())
    topics: dict[str, list[Replica]] = defaultdict(list)
    for each in replicas:
        # On a tiered topic, retention.bytes would delete the records in remote storage too.
        if not (each.is_internal or each.may_be_compacted or each.may_be_tiered):
            topics[each.folder.topic].append(each)
    sizes = {topic: sum(each.folder.log_bytes for each in found) for topic, found in topics.items()}
    ranked = sorted(sizes, key=lambda topic: -sizes[topic])[:MAX_TOPICS]
    least = sum(sizes.values()) // 50  # to limit a tiny topic would only cost records
    largest = [topic for topic in ranked if sizes[topic] > least]
    limited = sum(sizes[topic] for topic in largest)
    budget = _FILLED * (used + disk.free) - (used - limited)
    for topic in largest:
        first, share = topics[topic][0], int(budget * sizes[topic] / limited / len(topics[topic]))
        # Retention deletes whole segments, so a partition grows to its limit and one segment more.
        segment = min(first.config.segment_bytes, max(MIB, share // _SEGMENTS_IN_A_LIMIT // MIB * MIB))
        limits, limit = retention_limits(first.config), (share - segment) // MIB * MIB
        if limit > 0 and (limits.bytes is None or limits.bytes + first.config.segment_bytes > share):
            configs = {limits.bytes_key: min(limit, limit if limits.bytes is None else limits.bytes)}
            if segment < first.config.segment_bytes:
                configs["segment.bytes"] = segment
            setting = ",".join(f"{key}={value}" for key, value in configs.items())
            yield Prevention(topic, configs, alter_command(cluster, first.folder.log_dir.broker, topic, setting))
