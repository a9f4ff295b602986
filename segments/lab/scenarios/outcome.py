"""What a scenario's step did, measured on disk. The figures in a step's explanation come from here."""

from pathlib import Path
from typing import NamedTuple

from segments.disk.discovery import discover
from segments.disk.inventory import Cluster, Partition
from segments.disk.sandbox import SandboxEvent, SandboxRun


class LogShape(NamedTuple):
    """The offsets and segment sizes of a log at one moment."""

    start: int = 0
    end: int = 0
    sizes: tuple[int, ...] = ()


def first_replica(root: Path, topic: str) -> Partition | None:
    found = discover([root]).one_cluster().topics.get(topic)
    return found.replicas[0][0] if found and 0 in found.replicas else None


def log_shape(root: Path, topic: str) -> LogShape:
    """The shape of the topic's first replica. It is empty if the topic has no folder."""
    if (log := first_replica(root, topic)) is None:
        return LogShape()
    return LogShape(log.log_start_offset, log.log_end_offset, tuple(segment.size for segment in log.segments))


class StepOutcome(NamedTuple):
    """One step's runs, its log before and after, and the sandbox as the step left it."""

    runs: list[SandboxRun]
    before: LogShape
    after: LogShape
    cluster: Cluster
    topic: str

    @property
    def replicas(self) -> list[Partition]:
        """The folders of the scenario's partition, in the order of their brokers."""
        return self.cluster.topic(self.topic).replicas[0]

    @property
    def log(self) -> Partition:
        return self.replicas[0]

    @property
    def written(self) -> int:
        """How many records the step wrote."""
        return sum(run.produced.records for run in self.runs if run.produced)

    def events(self, kind: str) -> list[SandboxEvent]:
        return [event for run in self.runs for event in run.events if event.kind == kind]

    @property
    def oldest_age(self) -> int:
        """The age of the log's first record, by the sandbox's clock."""
        first = self.log.segments[0].first_batch
        return self.cluster.now() - first.base_timestamp if first else 0
