"""What the coordinators' topics tell of a cluster whose metadata is lost."""

from collections.abc import Mapping

from segments.disk.replicas import Replicas
from segments.doctor.rescue.replica import Replica
from segments.insight.coordinators import partition_count
from segments.payloads.internal import OFFSETS_TOPIC, TRANSACTIONS_TOPIC
from segments.policy.placement import coordinator_partition
from segments.replay.coordinator import replay_transactions
from segments.replay.groups import replay_groups
from segments.replay.latest import LatestByKey


class CoordinatorFacts:
    """`offsets` and `transactions` are the most complete copies of their topics' partitions."""

    def __init__(self, replicas: Replicas, offsets: Mapping[int, Replica], transactions: Mapping[int, Replica]) -> None:
        groups = {index: replay_groups(_latest(log))[0] for index, log in offsets.items()}
        known = {index: replay_transactions(_latest(log))[0] for index, log in transactions.items()}
        every_group = [group for found in groups.values() for group in found.values()]
        self.has_consumer_groups = any(group.type == "consumer" for group in every_group)
        self.highest_producer_id = max((each.producer_id for found in known.values() for each in found), default=-1)
        # The least number of partitions that each topic has had.
        self.counts: dict[str, int] = {}
        for topic, index in (key for group in every_group for key in group.commits):
            self.counts[topic] = max(self.counts.get(topic, 0), index + 1)
        ids = {index: [each.transactional_id for each in found] for index, found in known.items()}
        # With another count, the groups and transactions would be looked for in the wrong partitions.
        for topic, names in (
            (OFFSETS_TOPIC, {index: list(found) for index, found in groups.items()}),
            (TRANSACTIONS_TOPIC, ids),
        ):
            count, is_assumed = partition_count(replicas, topic, names)
            if names and not (is_assumed and _fits(names)):
                self.counts[topic] = count


def _fits(names: Mapping[int, list[str]]) -> bool:
    count = max(names) + 1
    return all(coordinator_partition(name, count) == index for index, found in names.items() for name in found)


def _latest(log: Replica) -> LatestByKey:
    latest = LatestByKey(log.start_offset)
    for run in (item for segment in log.segments for item in segment.good_runs()):
        latest.add(run)
    return latest
