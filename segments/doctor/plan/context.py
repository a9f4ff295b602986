"""All that is known of one troubled partition, from its own folder, its log dir and the cluster's metadata."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from segments.disk.inventory import Partition
from segments.disk.metadata import cluster_metadata
from segments.doctor.changes import Change, Commit
from segments.doctor.findings.finding import Finding
from segments.doctor.forecast.log_dirs import checkpointed_end
from segments.doctor.plan.result import Request
from segments.format import names
from segments.insight.settings.sources import Settings
from segments.replay.epochs import LeaderEpochs

_METADATA_TOPIC_ID = "A" * 21 + "Q"


class Assignment(NamedTuple):
    """A partition's place in the cluster."""

    topic_id: str
    replicas: tuple[int, ...]
    isr: tuple[int, ...]
    leader_epoch: int
    next_producer_id: int  # the lowest that the cluster has not given out


class RepairContext:
    """The inputs of one partition's repair."""

    def __init__(
        self,
        partition: Partition,
        findings: Sequence[Finding],
        request: Request,
        settings: Settings,
        sources: Sequence[Partition],
    ) -> None:
        self.partition = partition
        self.findings = findings
        self._flagged_names = {each.path.name for each in findings}
        self.request = request
        self.sources = sources  # the replicas that --from offers
        self.broker = partition.log_dir.broker
        self.config = settings.log_config(partition.topic, self.broker)
        # Not `cleaning_of`, which also goes by gaps: two cuts look the same, and would be neither filled nor named.
        self.compacted = settings.is_compacted(partition)
        self.history = LeaderEpochs(partition.leader_epochs)
        self.shutdown = partition.log_dir.shutdown(running=self.broker.running)
        self.clean = self.shutdown == "clean"
        self.is_metadata = partition.topic == names.METADATA_TOPIC
        self.deleted_below = partition.checkpointed(names.LOG_START_OFFSETS) or 0
        # An offset that the log is known to have reached, and the very end where a clean stop recorded it.
        self.reached = 0 if partition.stage else checkpointed_end(partition.log_dir, partition.key)
        self.end = partition.checkpointed(names.RECOVERY_POINTS) if self.clean else None

    def flagged(self, *codes: str) -> list[Finding]:
        """The findings with these codes."""
        return [each for each in self.findings if each.code in codes]

    def is_flagged(self, name: str) -> bool:
        return name in self._flagged_names

    def commit(self, *changes: Change) -> Commit:
        return Commit(self.partition.log_dir.path, self.partition.path, changes)

    @cached_property
    def assignment(self) -> Assignment | None:
        """What the cluster says of this partition, if its records are at hand and whole."""
        cluster, (topic, index) = self.broker.cluster, self.partition.key
        if state := cluster.sandbox_state:
            known = state.topic(topic)
            simulated = next((each for each in known.partitions if each.partition == index), None) if known else None
            if known and simulated:
                next_id = cluster.sandbox_memory.next_producer_id if cluster.sandbox_memory else 0
                return Assignment(known.id, simulated.replicas, simulated.isr, simulated.leader_epoch, next_id)
            return None
        metadata = cluster_metadata(cluster)
        if metadata and metadata.complete and (real := metadata.image.partition(topic, index)):
            image = metadata.image
            return Assignment(
                image.topics[topic].id, real.replicas, real.isr, real.leader_epoch, image.next_producer_id
            )
        return None

    @property
    def topic_id(self) -> str | None:
        """The topic id that the cluster has for this name."""
        if self.is_metadata:
            return _METADATA_TOPIC_ID
        return self.assignment.topic_id if self.assignment else None

    @property
    def siblings(self) -> list[Partition]:
        """The other brokers' copies that are at hand."""
        copies = self.broker.cluster.topics[self.partition.topic].replicas.get(self.partition.index, [])
        return [copy for copy in copies if copy.log_dir.broker is not self.broker]

    @property
    def others_in_sync(self) -> list[int]:
        return [each for each in self.assignment.isr if each != self.broker.id] if self.assignment else []

    @property
    def is_replicated(self) -> bool | None:
        """Whether the partition has other replicas. None where nothing at hand tells."""
        return len(self.assignment.replicas) > 1 if self.assignment else bool(self.siblings or self.sources) or None

    def why_other_topic(self, replica: Partition) -> str | None:
        """Why a folder is no copy of this partition, as the end of a sentence about it; None if it is one."""
        ours, theirs = self.partition.topic_id or self.topic_id, replica.topic_id
        if ours != theirs:
            return f"its topic id is {theirs or 'missing'}, and this copy's is {ours or 'missing'}"
        clusters = {each.log_dir.identity.cluster_id for each in (replica, self.partition)} - {None}
        # Every metadata log has the same topic id, and topics from before Kafka 2.8 have none.
        return "it belongs to another cluster" if len(clusters) > 1 and (self.is_metadata or ours is None) else None
