"""The read side of a sandbox: its state in `sandbox.json` and its history in `runs/`. Only the engine writes them.

    sandbox.json            what a cluster's controller and coordinators would know, and the clock
    runs/00000001.json      one run: what was asked, what changed and why
    broker-1/kafka-logs/    an ordinary log dir

Paths in both files are relative to the sandbox, so a copy of the folder works in its new place.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from segments.disk.broker_memory import Memory
from segments.disk.sandbox_root import STATE_FILE
from segments.disk.stored import from_stored, read_stored
from segments.errors import FormatError, SegscopeError
from segments.policy.config.effective import Layers

VERSION = 1
RUNS_FOLDER = "runs"
# Exists only while a command is writing, or after one was killed.
JOURNAL_FOLDER = ".journal"

BrokerStatus = Literal["running", "stopped", "killed", "power-cut"]
RunStatus = Literal["done", "cancelled", "failed", "interrupted"]


@dataclass(frozen=True)
class BrokerState:
    id: int
    log_dirs: tuple[str, ...]
    status: BrokerStatus = "running"
    configs: dict[str, str] = field(default_factory=dict)  # dynamic, for this broker alone

    @property
    def running(self) -> bool:
        return self.status == "running"


@dataclass(frozen=True)
class PartitionState:
    partition: int
    replicas: tuple[int, ...]
    isr: tuple[int, ...]
    leader: int | None  # None while no in-sync replica runs
    leader_epoch: int = 0


@dataclass(frozen=True)
class TopicState:
    name: str
    id: str  # as in partition.metadata
    partitions: tuple[PartitionState, ...]
    configs: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class TopicPartition:
    topic: str
    partition: int


@dataclass(frozen=True)
class TransactionState:
    """What the coordinator knows of a transactional id. A transaction open in a log and not listed here hangs."""

    transactional_id: str
    producer_id: int
    producer_epoch: int = 0
    partitions: tuple[TopicPartition, ...] = ()  # of the open transaction; empty when none is open
    started_at: int | None = None
    timeout_ms: int | None = None  # None: stays open however far the clock moves


@dataclass(frozen=True)
class SandboxState:
    """The content of `sandbox.json`: what a cluster's controller and coordinators would know, and the clock."""

    cluster_id: str
    clock: int
    brokers: tuple[BrokerState, ...]
    topics: tuple[TopicState, ...] = ()
    static_configs: dict[str, str] = field(default_factory=dict)  # every broker's server.properties
    cluster_configs: dict[str, str] = field(default_factory=dict)  # dynamic, for all brokers
    transactions: tuple[TransactionState, ...] = ()
    copied_from: str | None = None  # set when the sandbox holds real data

    @property
    def holds_real_data(self) -> bool:
        return self.copied_from is not None

    def broker(self, broker_id: int) -> BrokerState | None:
        return next((broker for broker in self.brokers if broker.id == broker_id), None)

    def topic(self, name: str) -> TopicState | None:
        return next((topic for topic in self.topics if topic.name == name), None)

    def layers(self, broker_id: int | None = None, topic: str | None = None) -> Layers:
        """The settings at each level, with those of this broker and this topic."""
        broker, known = None if broker_id is None else self.broker(broker_id), self.topic(topic or "")
        own = known.configs if known else {}, broker.configs if broker else {}
        return Layers(*own, self.cluster_configs, self.static_configs)


@dataclass(frozen=True)
class SandboxEvent:
    """One thing that happened in a run. `reason` is the policy's code for why; `message` says it in words."""

    time: int
    kind: str
    message: str
    reason: str | None = None
    broker: int | None = None
    topic: str | None = None
    partition: int | None = None
    offset: int | None = None


@dataclass(frozen=True)
class FileChange:
    """A file's size before and after a run; None where it did not exist."""

    path: str
    before: int | None
    after: int | None


@dataclass(frozen=True)
class Appended:
    """The offsets that a run wrote to one partition."""

    topic: str
    partition: int
    first_offset: int
    last_offset: int


@dataclass(frozen=True)
class Latencies:
    """Milliseconds from handing a record to the producer until every in-sync replica had it."""

    average: float
    maximum: float
    p50: float
    p95: float
    p99: float
    p999: float


@dataclass(frozen=True)
class Produced:
    """What a run wrote."""

    records: int
    batches: int
    bytes: int  # as stored by the leaders
    seconds: float
    partitions: tuple[Appended, ...]
    producer_id: int | None = None
    latencies: Latencies | None = None  # measured by perf alone
    value_bytes: int = 0


@dataclass(frozen=True)
class SandboxRun:
    """The result of one operation. Long lists are cut, and the `_omitted` fields count the rest."""

    id: int
    operation: str
    arguments: dict[str, Any]
    status: RunStatus
    summary: str
    started_at: int  # wall time
    seconds: float
    clock_before: int
    clock_after: int
    events: tuple[SandboxEvent, ...] = ()
    events_omitted: int = 0
    changes: tuple[FileChange, ...] = ()
    changes_omitted: int = 0
    fsyncs: int = 0
    fsync_seconds: float = 0.0
    produced: Produced | None = None
    event_counts: dict[str, int] = field(default_factory=dict)  # by kind, the omitted ones included

    def has_event(self, kind: str) -> bool:
        return kind in self.event_counts


def is_being_written(root: Path) -> bool:
    """Whether a command is at work in the sandbox, or was killed there and has not been recovered from."""
    return os.path.isdir(root / JOURNAL_FOLDER)


def read_state(root: Path) -> SandboxState:
    return state_from(read_stored(root / STATE_FILE, VERSION), root)


def read_memory(root: Path) -> Memory:
    path = root / STATE_FILE
    return from_stored(Memory, read_stored(path, VERSION).get("memory", {}), path)


def state_from(document: dict[str, Any], root: Path) -> SandboxState:
    state = from_stored(SandboxState, document, root / STATE_FILE)
    for broker in state.brokers:
        if not broker.log_dirs or not all(map(stays_inside, broker.log_dirs)):
            raise FormatError(f"broker {broker.id} needs log dirs inside the sandbox", path=str(root / STATE_FILE))
    return state


def stays_inside(relative: str) -> bool:
    path = PurePosixPath(relative)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts


def run_path(root: Path, run_id: int) -> Path:
    return root / RUNS_FOLDER / f"{run_id:08d}.json"


def run_ids(root: Path) -> list[int]:
    """The ids of a sandbox's runs, newest first."""
    try:
        names = os.listdir(root / RUNS_FOLDER)
    except OSError:
        return []
    stems = (name.removesuffix(".json") for name in names if name.endswith(".json"))
    return sorted((int(stem) for stem in stems if stem.isdecimal()), reverse=True)


def read_run(root: Path, run_id: int) -> SandboxRun:
    path = run_path(root, run_id)
    if not os.path.isfile(path):
        raise SegscopeError("not-found", f"The sandbox has no run {run_id}.")
    return from_stored(SandboxRun, read_stored(path, VERSION), path)


def read_runs(root: Path, limit: int = 50, before: int | None = None) -> list[SandboxRun]:
    """A page of the history, newest first."""
    wanted = [run_id for run_id in run_ids(root) if before is None or run_id < before]
    return [read_run(root, run_id) for run_id in wanted[:limit]]
