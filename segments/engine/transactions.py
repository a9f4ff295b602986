"""The transaction coordinator. Its state is in `sandbox.json`; only its markers reach the logs."""

from dataclasses import replace

from segments import units
from segments.disk.sandbox import PartitionState, TopicPartition, TransactionState
from segments.engine.cluster import SandboxCluster
from segments.engine.options import check_choice
from segments.errors import SegscopeError
from segments.format.batch import Trait
from segments.format.build import Producer
from segments.format.control import Marker, build_marker


def new_producer_id(cluster: SandboxCluster) -> int:
    cluster.memory.next_producer_id += 1
    return cluster.memory.next_producer_id - 1


def _find(cluster: SandboxCluster, transactional_id: str) -> TransactionState | None:
    return next((known for known in cluster.state.transactions if known.transactional_id == transactional_id), None)


def _store(cluster: SandboxCluster, transactional_id: str, transaction: TransactionState | None) -> None:
    others = [known for known in cluster.state.transactions if known.transactional_id != transactional_id]
    cluster.state = replace(cluster.state, transactions=(*others, transaction) if transaction else tuple(others))


def begin(cluster: SandboxCluster, transactional_id: str, timeout_ms: int | None) -> TransactionState:
    """Begin a transaction, or go on with the open one of this id."""
    known = _find(cluster, transactional_id) or TransactionState(transactional_id, new_producer_id(cluster))
    if timeout_ms is not None or not known.partitions:
        known = replace(known, timeout_ms=timeout_ms)
    _store(cluster, transactional_id, known)
    return known


def add_partition(cluster: SandboxCluster, transactional_id: str, topic: str, number: int) -> None:
    known, partition = _find(cluster, transactional_id), TopicPartition(topic, number)
    if known and partition not in known.partitions:
        started_at = known.started_at if known.partitions else cluster.context.clock
        known = replace(known, partitions=(*known.partitions, partition), started_at=started_at)
        _store(cluster, transactional_id, known)


def age(cluster: SandboxCluster, transactional_id: str) -> int:
    known = _find(cluster, transactional_id)
    return cluster.context.clock - known.started_at if known and known.started_at is not None else 0


def end_open(cluster: SandboxCluster, transactional_id: str, ending: str) -> str:
    """End a transaction that the user takes to be open. With `hang`, the coordinator forgets it."""
    check_choice("ending", ending, ("commit", "abort", "hang"))
    if (known := _find(cluster, transactional_id)) and not known.partitions:
        message = f"The transactional id {transactional_id!r} has no open transaction. Its last one has ended already."
        raise SegscopeError("unknown-transaction", message, field="transactional_id")
    return end(cluster, transactional_id, ending)


def end(cluster: SandboxCluster, transactional_id: str, ending: str, reason: str | None = None) -> str:
    known = _find(cluster, transactional_id)
    if known is None:
        message = f"The coordinator does not know the transactional id {transactional_id!r}."
        raise SegscopeError("unknown-transaction", message, field="transactional_id")
    if ending == "hang":
        _store(cluster, transactional_id, None)
        message = f"The coordinator forgot transaction {transactional_id}, so no marker will ever end it."
        cluster.context.note("transaction", message, "hang")
        return message
    producer = Producer(known.producer_id, known.producer_epoch)
    for place in known.partitions:
        state = cluster.partition(place.topic, place.partition)
        _write_marker(cluster, place.topic, state, producer, ending == "commit", reason)
    _store(cluster, transactional_id, replace(known, partitions=(), started_at=None))
    verb = "Committed" if ending == "commit" else "Aborted"
    return f"{verb} transaction {transactional_id} in {units.plural(len(known.partitions), 'partition')}."


def abort_hanging(cluster: SandboxCluster, topic: str, partition: int, start_offset: int) -> str:
    """What `kafka-transactions.sh abort` does: a marker in one partition, without the coordinator."""
    state = cluster.partition(topic, partition)
    for entry in cluster.in_sync(topic, state)[0].producers.open_transactions():
        if entry.current_txn_first_offset == start_offset:
            _write_marker(cluster, topic, state, Producer(entry.producer_id, entry.producer_epoch), False, "operator")
            return f"Aborted the transaction of producer {entry.producer_id} in {topic}-{partition}."
    message = f"No open transaction starts at offset {start_offset} of {topic}-{partition}."
    raise SegscopeError("unknown-transaction", message, field="start_offset")


def _write_marker(
    cluster: SandboxCluster, topic: str, state: PartitionState, producer: Producer, commit: bool, reason: str | None
) -> None:
    logs = cluster.in_sync(topic, state)
    leader = logs[0]
    offset, flags = leader.end, Trait.LOG_APPEND_TIME if leader.config.log_append_time else 0
    marker = build_marker(Marker(commit, 0), producer, leader.now, offset, leader_epoch=state.leader_epoch, flags=flags)
    for log in logs:
        log.append(marker)
    kind = "commit" if commit else "abort"
    message = f"Wrote the {kind} marker of producer {producer.id} at offset {offset}."
    leader.note("transaction", message, reason or kind, offset)
    cluster.context.clock += 1
