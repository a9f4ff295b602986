"""Stopping and starting a sandbox's broker. Whether it starts, and what recovery does, is the doctor's forecast."""

from bisect import bisect_left
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

from segments import units
from segments.disk.broker_memory import BrokerMemory
from segments.disk.discovery import discover
from segments.disk.inventory import LogDir, Partition
from segments.disk.loading import load_partition
from segments.disk.sandbox import BrokerState, BrokerStatus
from segments.doctor.forecast.run import forecast_broker
from segments.engine import replication
from segments.engine.cluster import SandboxCluster
from segments.engine.loading import load
from segments.engine.log import Log
from segments.engine.options import check_choice
from segments.engine.reading import opened
from segments.engine.topics import set_aside_name
from segments.errors import SegscopeError
from segments.format import names
from segments.format.batch import HEADER_SIZE, parse_header
from segments.format.indexes import OffsetIndex, TimeIndex, TransactionIndex
from segments.format.source import read_bytes
from segments.policy.recovery.rules import Shutdown

_ENDINGS: dict[str, tuple[BrokerStatus, str]] = {
    "stop": ("stopped", "stopped cleanly"),
    "kill": (
        "killed",
        "was killed. The operating system keeps what had reached the files, but the next start must recover",
    ),
    "power-cut": ("power-cut", "lost power, and with it all that was not flushed"),
}
_CLEAN_SHUTDOWN = b'{"version":0,"brokerEpoch":0}'


def act(cluster: SandboxCluster, broker: int, action: str) -> str:
    """Start, stop or kill a broker, or cut its power. One that cannot start stays down, with `start-failed` events."""
    check_choice("action", action, (*_ENDINGS, "start"))
    known = cluster.broker(broker)
    if known.running == (action == "start"):
        state = "running already" if known.running else f"not running ({known.status}). Start it first"
        raise SegscopeError("broker-state", f"Broker {broker} is {state}.", field="action")
    summary = _start(cluster, known) if action == "start" else _end(cluster, known, action)
    replication.reconcile(cluster)
    return summary


def _end(cluster: SandboxCluster, broker: BrokerState, action: str) -> str:
    for log in cluster.logs_on(broker.id):
        if not log.path(log.memory.active.base_offset).exists():  # someone removed it, or the whole folder
            continue
        if action == "stop":
            _close(log)
        elif action == "power-cut":
            _lose_unflushed(log)
    if action == "stop":
        cluster.rewrite_checkpoints(broker.id)
        cluster.save()
        for log_dir in cluster.online_log_dirs(broker.id):
            marker = cluster.journal.root / log_dir / names.CLEAN_SHUTDOWN
            cluster.journal.replace(marker, _CLEAN_SHUTDOWN, cluster.context.clock)
    status, words = _ENDINGS[action]
    cluster.forget_broker(broker.id)
    cluster.set_broker(replace(broker, status=status))
    return f"Broker {broker.id} {words}."


def _close(log: Log) -> None:
    if log.memory.unflushed_since is not None:
        log.flush(None, log.now)
    log.active.seal()
    log.take_snapshot(log.end)


def _lose_unflushed(log: Log) -> None:
    """Cut the log and its indexes back to the last flush: the worst that a power cut does without tearing a page."""
    active, now = log.active, log.now
    keep = active.memory.flushed_size
    if keep >= active.size:
        return
    with opened(active.log) as source:
        header = parse_header(read_bytes(source, keep, HEADER_SIZE))
        log.journal.resize(active.log, keep, source.size if active.memory.preallocated else keep, now)
    first_lost = header.base_offset if header else log.memory.recovery_point
    for path, kind, offset_field in (
        (active.index, OffsetIndex, "offset"),
        (active.time_index, TimeIndex, "offset"),
        (active.txn_index, TransactionIndex, "last_offset"),
    ):
        with opened(path) as source:
            index = kind(source, active.base_offset)
            kept = bisect_left(index, first_lost, key=attrgetter(offset_field)) * kind.layout.size
            if kept < len(index) * kind.layout.size:
                log.journal.resize(path, kept, kept if kind is TransactionIndex else source.size, now)
    lost = f"offsets {first_lost} to {log.end - 1} ({units.size(active.size - keep)})"
    log.note("lost", f"Lost {lost}: they were only in the page cache.", "unflushed", first_lost)


def _start(cluster: SandboxCluster, broker: BrokerState) -> str:
    context, root = cluster.context, cluster.journal.root
    paths = [root / name for name in broker.log_dirs]
    faults, offline = _faults(cluster, broker, paths)
    if faults:
        for code, message in faults:
            context.note("start-failed", message, code, broker=broker.id)
        return f"Broker {broker.id} did not start. {faults[0][1]}"
    memory = BrokerMemory(
        context.clock, context.clock, offline_dirs=[cluster.journal.relative(path) for path in offline]
    )
    cluster.memory.brokers[str(broker.id)] = memory
    cluster.set_broker(replace(broker, status="running"))
    unreachable: set[str] = set()
    for log_dir in map(LogDir, paths):
        if log_dir.path in offline:
            unreachable.update(log_dir.partitions)
            continue
        shutdown = log_dir.shutdown(running=False)
        cluster.journal.remove(log_dir.path / names.CLEAN_SHUTDOWN)
        for partition in log_dir.partitions.values():
            _load_folder(cluster, broker.id, partition, shutdown)
    for topic, state in cluster.select():
        name = f"{topic}-{state.partition}"
        if broker.id in state.replicas and name not in memory.logs and name not in unreachable:
            log = cluster.create_log(broker.id, cluster.topic(topic), state.partition)
            log.note("create", "It had no folder for this replica, so it starts with an empty one.", "missing")
    cluster.rewrite_checkpoints(broker.id)
    return f"Broker {broker.id} started{f' with {len(offline)} of its log dirs offline' if offline else ''}."


def _faults(
    cluster: SandboxCluster, broker: BrokerState, paths: list[Path]
) -> tuple[list[tuple[str, str]], list[Path]]:
    """What stops the broker, and the log dirs that go offline."""
    if missing := [path for path in paths if not path.is_dir()]:
        return [("no-identity", f"The log dir {path} is gone.") for path in missing], []
    faults, offline = [], []
    for found in discover(paths).brokers:
        for reason in forecast_broker(found, now=cluster.context.clock).reasons:
            home = next((path for path in paths if reason.path.is_relative_to(path)), paths[0])
            if reason.effect == "offline":
                cluster.context.note("offline", reason.message, reason.code, broker=broker.id)
                offline.append(home)
            elif reason.effect in ("fatal", "unknown") and reason.code != "partial-copy":
                faults.append((reason.code, reason.message))
                # Kafka removes the marker before it loads a partition, so its next try is an unclean start.
                if reason.path.parent.parent == home:
                    cluster.journal.remove(home / names.CLEAN_SHUTDOWN)
    return faults, list(dict.fromkeys(offline))


def _load_folder(cluster: SandboxCluster, broker_id: int, partition: Partition, shutdown: Shutdown) -> None:
    host, topic = cluster.host(broker_id), cluster.state.topic(partition.topic)
    if partition.stage == "delete":
        host.delete_later([partition.path], host.config.log_segment_delete_delay_ms)
    if partition.stage:
        return
    states = topic.partitions[partition.index : partition.index + 1] if topic else ()
    if not (topic and states and broker_id in states[0].replicas and partition.topic_id == topic.id):
        stray = partition.path.with_name(set_aside_name(partition.topic, partition.index, "stray"))
        cluster.journal.rename(partition.path, stray)
        why = "has no topic id" if partition.topic_id is None else "is of no topic that this broker holds"
        cluster.context.note("stray", f"{partition.name} {why}, so it is set aside as {stray.name}.", broker=broker_id)
        return
    plan = load_partition(partition, shutdown, cluster.config(broker_id, topic.name))
    if plan.failure:
        raise SegscopeError(plan.failure.code, f"{partition.path}: {plan.failure.message}")
    log_dir = cluster.journal.relative(partition.log_dir.path)
    load(cluster.register(broker_id, topic.name, partition.index, log_dir), partition, plan)
