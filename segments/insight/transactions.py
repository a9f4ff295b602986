"""Transactions that are open in a partition, and whether their coordinator will ever end them."""

import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from segments.disk.inventory import Cluster, Partition
from segments.disk.lookup import find_offset
from segments.disk.partition_cache import PartitionCache
from segments.disk.producers import ProducerState, producer_state
from segments.disk.replicas import Replicas
from segments.errors import SegscopeError
from segments.format.names import METADATA_TOPIC
from segments.format.snapshot import ProducerEntry
from segments.insight import coordinators
from segments.insight.caveats import Caveat
from segments.insight.commands import abort_command
from segments.insight.coordinators import Loaded
from segments.insight.missing import missing_end, unread_folders
from segments.payloads.internal import TRANSACTIONS_TOPIC
from segments.progress import OnRead
from segments.replay.coordinator import Transactional, TransactionVerdict, judge, replay_transactions

if TYPE_CHECKING:
    from segments.disk.sandbox import TransactionState

# Time for a running follower to receive a marker that its leader has just written.
_FOLLOWER_SECONDS = 1.0


class OpenTransaction(NamedTuple):
    transactional_id: str | None
    producer_id: int
    producer_epoch: int
    topic: str
    partition: int
    first_offset: int
    state: str
    reason: str
    message: str
    broker: int | None  # whose copy was read
    last_stable_offset: int
    log_end_offset: int
    started_at: int | None
    last_timestamp: int
    age_ms: int
    coordinator_epoch: int
    abort_command: str | None  # for a hanging one only


class TransactionalId(NamedTuple):
    transactional_id: str
    producer_id: int
    producer_epoch: int
    state: str
    timeout_ms: int | None
    started_at: int | None
    updated_at: int | None
    partitions: list[str]
    coordinator: int | None


class ProducerInfo(NamedTuple):
    topic: str
    partition: int
    producer_id: int
    producer_epoch: int
    transactional_id: str | None
    last_sequence: int | None
    last_offset: int | None
    last_timestamp: int
    coordinator_epoch: int | None
    open_since_offset: int | None


class TransactionsReport(NamedTuple):
    transactions: list[OpenTransaction]
    transactional_ids: list[TransactionalId]
    producers: list[ProducerInfo] | None  # on request
    partitions_read: int
    complete: bool
    incomplete_because: list[Caveat]
    notes: list[Caveat]


class _Replayed(NamedTuple):
    """One copy of a partition, with its producers and with what may be missing from its end."""

    copy: Partition
    state: ProducerState
    end: Caveat | None

    @property
    def is_whole(self) -> bool:
        return not (self.state.is_damaged or self.end)


_COORDINATORS = PartitionCache[Loaded[list[Transactional]]](512)


def _load(partition: Partition, on_read: OnRead | None) -> Loaded[list[Transactional]]:
    return _COORDINATORS.get(partition, lambda: coordinators.load_latest(partition, replay_transactions, on_read))


class _Coordinator:
    """What the transaction coordinators know, as far as their partitions are at hand."""

    def __init__(self, replicas: Replicas, on_read: OnRead | None) -> None:
        self.replicas = replicas
        self.notes: list[Caveat] = []
        self.by_producer: dict[int, Transactional] = {}
        self._loaded: dict[int, Loaded[list[Transactional]]] = {}
        self._homes: dict[int, int] = {}  # each producer's partition of the coordinators' topic
        if sandbox := replicas.cluster.sandbox_state:
            self.by_producer = {each.producer_id: _in_sandbox(each) for each in sandbox.transactions}
            return
        self._loaded = coordinators.load_topic(replicas, TRANSACTIONS_TOPIC, lambda copy: _load(copy.afresh(), on_read))
        names = {index: [known.transactional_id for known in each.state] for index, each in self._loaded.items()}
        self.notes = coordinators.coverage(replicas, TRANSACTIONS_TOPIC, self._loaded, names).notes
        for index, each in self._loaded.items():
            for known in each.state:
                self.by_producer[known.producer_id], self._homes[known.producer_id] = known, index

    def broker_of(self, producer_id: int) -> int | None:
        home = self._homes.get(producer_id)
        return None if home is None else self.replicas.leader(TRANSACTIONS_TOPIC, home)

    def verdict(self, entry: ProducerEntry, replayed: _Replayed) -> TransactionVerdict:
        """Whether a transaction hangs. Aborting one that does not breaks it in two, so any doubt gives `unknown`."""
        copy = replayed.copy
        verdict = judge(self.by_producer.get(entry.producer_id), entry.producer_epoch, *copy.key)
        if verdict.state != "hanging":
            return verdict
        home = self._homes.get(entry.producer_id)
        if self.notes if home is None else self._loaded[home].faults:
            message = f"What the coordinator knows may be in a part of {TRANSACTIONS_TOPIC} that is absent or damaged."
            return TransactionVerdict("unknown", "coordinator-not-here", message)
        if not replayed.is_whole:
            return TransactionVerdict(
                "unknown", "damaged", "Its marker may lie in a damaged or missing part of the log."
            )
        homes = self._loaded if home is None else [home]
        behind = [self.replicas.may_be_behind(*key) for key in (copy.key, *((TRANSACTIONS_TOPIC, n) for n in homes))]
        # A broker that has stopped is behind in all its logs since the same moment, so those can still be compared.
        broker = copy.log_dir.broker
        stopped_together = all(behind) and not broker.live and all(self._loaded[n].broker == broker.id for n in homes)
        if any(behind) and not stopped_together:
            return TransactionVerdict(
                "unknown", "replica-behind", "The copies at hand may be behind replicas that are not here."
            )
        return verdict


def _in_sandbox(known: "TransactionState") -> Transactional:
    partitions = frozenset((each.topic, each.partition) for each in known.partitions)
    identity = known.transactional_id, known.producer_id, known.producer_epoch
    state = "Ongoing" if partitions else "Empty"
    return Transactional(*identity, state, partitions, known.timeout_ms, known.started_at, None)


def describe_transactions(
    cluster: Cluster,
    now: int,
    *,
    topic: str | None = None,
    partition: int | None = None,
    producers: bool = False,
    on_read: OnRead | None = None,
) -> TransactionsReport:
    """The open transactions in the chosen partitions. With `producers`, also all that each partition remembers."""
    replicas = Replicas(cluster)
    topics = (
        [name for name in cluster.topics if name != METADATA_TOPIC] if topic is None else [cluster.topic(topic).name]
    )
    keys = [(name, index) for name in topics for index in cluster.topics[name].replicas if partition in (None, index)]
    states, damaged, ends, searched = [], [], [], 0
    for key in keys:
        if not (copies := replicas.ranked(*key)):
            continue
        replayed = _whole_copy(copies, on_read)
        replicas.release(*key)
        searched += 1
        if replayed.end:
            ends.append(replayed.end)
        elif replayed.state.is_damaged:
            damaged.append(key)
        if producers or replayed.state.producers.open_transactions():
            states.append(replayed)
    if not searched and topic is not None and partition is not None:
        where = f"{topic}-{partition}{replicas.whereabouts([(topic, partition)])}"
        raise SegscopeError("partition-not-found", f"{where} is not under the given paths.", field="partition")
    # After the partitions: a transaction is in the coordinator's log before its first batch is in theirs.
    coordinator = _Coordinator(replicas, on_read)
    found = [
        (each.copy, _describe(entry, each, coordinator, now))
        for each in states
        for entry in each.state.producers.open_transactions()
    ]
    transactions = _still_open(found)

    undecided = any(each.reason == "coordinator-not-here" for each in transactions)
    notes = coordinator.notes if undecided or TRANSACTIONS_TOPIC in cluster.topics else []
    notes += [end for end in ends if not any(end.message in note.message for note in notes)]
    notes += unread_folders(cluster)
    if damaged:
        message = f"Damage may hide a transaction or its marker in {coordinators.some_partitions(damaged)}."
        notes.append(Caveat("damaged", message))
    if absent := _absent(replicas, topic, partition):
        listed = coordinators.some_partitions(absent) + replicas.whereabouts(absent)
        notes.append(Caveat("missing-partitions", f"These partitions are not here, and were not searched: {listed}."))
    return TransactionsReport(
        transactions=transactions,
        transactional_ids=sorted(_transactional_id(known, coordinator) for known in coordinator.by_producer.values()),
        producers=[info for each in states for info in _producers(each.copy, each.state, coordinator)]
        if producers
        else None,
        partitions_read=searched,
        complete=not notes,
        incomplete_because=notes,
        notes=notes + coordinators.replica_notes(replicas, ((each.topic, each.partition) for each in transactions)),
    )


def _whole_copy(copies: list[Partition], on_read: OnRead | None) -> _Replayed:
    if on_read:
        on_read(0)
    as_long = (copy for copy in copies if copy.log_end_offset >= copies[0].log_end_offset)
    read = (_Replayed(copy, producer_state(copy, on_read), missing_end(copy, copies)) for copy in as_long)
    first = next(read)
    return first if first.is_whole else next((other for other in read if other.is_whole), first)


def _absent(replicas: Replicas, topic: str | None, partition: int | None) -> list[tuple[str, int]]:
    topics = (each for each in replicas.image.topics.values() if topic in (None, each.name)) if replicas.image else ()
    wanted = ((each.name, index) for each in topics for index in each.partitions if partition in (None, index))
    return sorted(key for key in wanted if not replicas.best(*key))


def _still_open(found: list[tuple[Partition, OpenTransaction]]) -> list[OpenTransaction]:
    """The transactions that are still open on a second look.

    Beside a running broker, one that ended between the two reads looks as if it hangs. Look at those again.
    """
    doubtful = {copy for copy, each in found if each.state == "hanging" and copy.log_dir.broker.live}
    if doubtful:
        time.sleep(_FOLLOWER_SECONDS)
    again = {copy: producer_state(copy.afresh()).producers for copy in doubtful}

    def stands(copy: Partition, each: OpenTransaction) -> bool:
        if copy not in again:
            return True
        entry = again[copy].get(each.producer_id)
        return entry is not None and entry.current_txn_first_offset == each.first_offset

    return [each for copy, each in found if stands(copy, each)]


def _describe(entry: ProducerEntry, replayed: _Replayed, coordinator: _Coordinator, now: int) -> OpenTransaction:
    copy, state, _ = replayed
    known, verdict = coordinator.by_producer.get(entry.producer_id), coordinator.verdict(entry, replayed)
    first = entry.current_txn_first_offset
    started_at = known.started_at if known and verdict.state == "open" else None
    if started_at is None:
        started_at = first_batch_time(copy, entry)
    return OpenTransaction(
        transactional_id=known.transactional_id if known else None,
        producer_id=entry.producer_id,
        producer_epoch=entry.producer_epoch,
        topic=copy.topic,
        partition=copy.index,
        first_offset=first,
        state=verdict.state,
        reason=verdict.reason,
        message=verdict.message,
        broker=copy.log_dir.broker.id,
        last_stable_offset=state.last_stable_offset,
        log_end_offset=copy.log_end_offset,
        started_at=started_at,
        last_timestamp=entry.timestamp,
        age_ms=max(0, now - (entry.timestamp if started_at is None else started_at)),
        coordinator_epoch=entry.coordinator_epoch,
        abort_command=abort_command(coordinator.replicas, copy, entry) if verdict.state == "hanging" else None,
    )


def first_batch_time(partition: Partition, transaction: ProducerEntry) -> int | None:
    """The time of an open transaction's first batch. None where retention has taken that batch."""
    found = find_offset(partition, transaction.current_txn_first_offset)
    batch = found.batch if found else None
    return batch.max_timestamp if batch and batch.producer_id == transaction.producer_id else None


def _transactional_id(known: Transactional, coordinator: _Coordinator) -> TransactionalId:
    partitions = [f"{topic}-{index}" for topic, index in sorted(known.partitions)]
    fields = known._asdict()
    fields["partitions"] = partitions
    return TransactionalId(**fields, coordinator=coordinator.broker_of(known.producer_id))


def _producers(copy: Partition, state: ProducerState, coordinator: _Coordinator) -> Iterable[ProducerInfo]:
    def given(number: int) -> int | None:
        return number if number >= 0 else None

    for entry in sorted(state.producers.entries()):
        known = coordinator.by_producer.get(entry.producer_id)
        yield ProducerInfo(
            topic=copy.topic,
            partition=copy.index,
            producer_id=entry.producer_id,
            producer_epoch=entry.producer_epoch,
            transactional_id=known.transactional_id if known else None,
            last_sequence=given(entry.last_sequence),
            last_offset=given(entry.last_offset),
            last_timestamp=entry.timestamp,
            coordinator_epoch=given(entry.coordinator_epoch),
            open_since_offset=given(entry.current_txn_first_offset),
        )
