"""Transactions that are open in a partition, and whether their coordinator will ever end them."""

import time
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from segments.disk.inventory import Cluster, Partition
from segments.disk.lookup import BatchFinder
from segments.disk.partition_cache import PartitionCache
from segments.disk.producers import ProducerState, bytes_to_replay, producer_state
from segments.disk.replicas import Replicas
from segments.errors import SegscopeError
from segments.format.names import METADATA_TOPIC
from segments.format.snapshot import ProducerEntry
from segments.insight import coordinators
from segments.insight.caveats import Caveat
from segments.insight.commands import abort_command
from segments.insight.coordinators import Loaded
from segments.insight.missing import missing_end, unread_folders
from segments.insight.rows import Rows, one_each
from segments.parallel import default_threads, ordered_map
from segments.payloads.internal import TRANSACTIONS_TOPIC
from segments.progress import OnRead
from segments.replay.coordinator import Transactional, TransactionVerdict, judge, replay_transactions

if TYPE_CHECKING:
    from segments.disk.sandbox import TransactionState

# Time for a running follower to receive a marker that its leader has just written.
_FOLLOWER_SECONDS = 1.0
_NAMES_TO_COUNT_BY = 20  # of each partition: enough to rule out a wrong number of partitions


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
    transactional_ids: Rows[TransactionalId]
    producers: Rows[ProducerInfo] | None  # on request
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


_ByProducer = dict[int, Transactional]
_COORDINATORS = PartitionCache[Loaded[_ByProducer]](512)


def _load(partition: Partition, on_read: OnRead | None) -> Loaded[_ByProducer]:
    def read() -> Loaded[_ByProducer]:
        known, broker, faults = coordinators.load_latest(copy, replay_transactions, on_read)
        return Loaded({each.producer_id: each for each in known}, broker, faults)

    return _COORDINATORS.get(copy := partition.afresh(), read)


class _Coordinator:
    """What the transaction coordinators know, as far as their partitions are at hand.

    It is made for each question about one partition too, so making it does no work for each transactional id.
    """

    def __init__(self, replicas: Replicas, threads: int, on_read: OnRead | None) -> None:
        self._replicas = replicas
        self.notes: list[Caveat] = []
        if sandbox := replicas.cluster.sandbox_state:
            known = {each.producer_id: _in_sandbox(each) for each in sandbox.transactions}
            self._loaded = {-1: Loaded(known, None, [])}  # it has no such topic
            return
        self._loaded = coordinators.load_topic(replicas, TRANSACTIONS_TOPIC, _load, threads, on_read)
        names = {
            index: [known.transactional_id for known in islice(each.state.values(), _NAMES_TO_COUNT_BY)]
            for index, each in self._loaded.items()
        }
        self.notes = coordinators.coverage(replicas, TRANSACTIONS_TOPIC, self._loaded, names).notes

    def find(self, producer_id: int) -> tuple[int, Transactional] | tuple[None, None]:
        """The producer's partition of the coordinators' topic, and what that knows of it."""
        for home, each in reversed(self._loaded.items()):
            if producer_id in each.state:
                return home, each.state[producer_id]
        return None, None

    def ids(self) -> Rows[TransactionalId]:
        leaders = {home: self._replicas.leader(TRANSACTIONS_TOPIC, home) for home in self._loaded}

        def in_order(loaded: dict[int, Loaded[_ByProducer]]) -> list[TransactionalId]:
            return sorted(_id(known, leaders[home]) for home, each in loaded.items() for known in each.state.values())

        return Rows([self._loaded], [sum(len(each.state) for each in self._loaded.values())], in_order)

    def doubt(self, home: int | None, replayed: _Replayed) -> TransactionVerdict | None:
        """Why a transaction that seems to hang may not. Aborting one that does not hang breaks it in two."""
        if self.notes if home is None else self._loaded[home].faults:
            message = f"What the coordinator knows may be in a part of {TRANSACTIONS_TOPIC} that is absent or damaged."
            return TransactionVerdict("unknown", "coordinator-not-here", message)
        if not replayed.is_whole:
            return TransactionVerdict(
                "unknown", "damaged", "Its marker may lie in a damaged or missing part of the log."
            )
        homes = [n for n in self._loaded if n >= 0 and home in (None, n)]
        keys = replayed.copy.key, *((TRANSACTIONS_TOPIC, n) for n in homes)
        behind = [self._replicas.may_be_behind(*key) for key in keys]
        # A broker that has stopped is behind in all its logs since the same moment, so those can still be compared.
        broker = replayed.copy.log_dir.broker
        stopped_together = all(behind) and not broker.live and all(self._loaded[n].broker == broker.id for n in homes)
        if any(behind) and not stopped_together:
            return TransactionVerdict(
                "unknown", "replica-behind", "The copies at hand may be behind replicas that are not here."
            )
        return None


def _id(known: Transactional, coordinator: int | None) -> TransactionalId:
    fields = known._asdict()
    fields["partitions"] = [f"{topic}-{index}" for topic, index in sorted(known.partitions)]
    return TransactionalId(**fields, coordinator=coordinator)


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
    threads: int | None = None,
    on_read: OnRead | None = None,
) -> TransactionsReport:
    """The open transactions in the chosen partitions. With `producers`, also all that each partition remembers."""
    replicas, threads = Replicas(cluster), threads or default_threads()
    topics = (
        [name for name in cluster.topics if name != METADATA_TOPIC] if topic is None else [cluster.topic(topic).name]
    )
    keys = [(name, index) for name in topics for index in cluster.topics[name].replicas if partition in (None, index)]
    states, damaged, ends, searched = [], [], [], 0
    at_hand = filter(None, (replicas.ranked(*key) for key in keys))
    for replayed in ordered_map(_whole_copy, at_hand, threads, on_read, lambda copies: bytes_to_replay(copies[0])):
        key = replayed.copy.key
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
    coordinator = _Coordinator(replicas, threads, on_read)
    transactions = _still_open(
        {each.copy: list(_open_in(each, coordinator, replicas, now, on_read)) for each in states}
    )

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
        transactional_ids=coordinator.ids(),
        producers=_producers(states, coordinator) if producers else None,
        partitions_read=searched,
        complete=not notes,
        incomplete_because=notes,
        notes=notes + coordinators.replica_notes(replicas, ((each.topic, each.partition) for each in transactions)),
    )


def _whole_copy(copies: list[Partition], on_read: OnRead) -> _Replayed:
    on_read(0)
    as_long = (copy for copy in copies if copy.log_end_offset >= copies[0].log_end_offset)
    read = (_Replayed(copy, producer_state(copy, on_read), missing_end(copy, copies)) for copy in as_long)
    first = next(read)
    return first if first.is_whole else next((other for other in read if other.is_whole), first)


def _absent(replicas: Replicas, topic: str | None, partition: int | None) -> list[tuple[str, int]]:
    image = replicas.image_of(topic)
    topics = filter(None, image.topics.values() if topic is None else [image.topics.get(topic)]) if image else ()
    wanted = ((each.name, index) for each in topics for index in each.partitions if partition in (None, index))
    return sorted(key for key in wanted if not replicas.best(*key))


def _still_open(found: dict[Partition, list[OpenTransaction]]) -> list[OpenTransaction]:
    """The transactions that are still open on a second look.

    Beside a running broker, one that ended between the two reads looks as if it hangs. Look at those again.
    """
    hanging = (copy for copy, some in found.items() if any(each.state == "hanging" for each in some))
    if doubtful := [copy for copy in hanging if copy.log_dir.broker.live]:
        time.sleep(_FOLLOWER_SECONDS)
    for copy in doubtful:
        entries = producer_state(copy.afresh()).producers.open_transactions()
        again = {(entry.producer_id, entry.current_txn_first_offset) for entry in entries}
        found[copy] = [each for each in found[copy] if (each.producer_id, each.first_offset) in again]
    return [each for some in found.values() for each in some]


def _open_in(
    replayed: _Replayed, coordinator: _Coordinator, replicas: Replicas, now: int, on_read: OnRead | None
) -> Iterator[OpenTransaction]:
    # Through a copy, so that no listing is kept.
    copy, entries = replayed.copy.afresh(), replayed.state.producers.open_transactions()
    batches, doubt = BatchFinder(copy), cache(lambda home: coordinator.doubt(home, replayed))
    for entry in entries:
        if on_read:
            on_read(0)
        home, known = coordinator.find(entry.producer_id)
        verdict = judge(known, entry.producer_epoch, *copy.key)
        if verdict.state == "hanging":
            verdict = doubt(home) or verdict
        started_at = known.started_at if known and verdict.state == "open" else None
        if started_at is None:
            started_at = first_batch_time(batches, entry)
        yield OpenTransaction(
            transactional_id=known.transactional_id if known else None,
            producer_id=entry.producer_id,
            producer_epoch=entry.producer_epoch,
            topic=copy.topic,
            partition=copy.index,
            first_offset=entry.current_txn_first_offset,
            state=verdict.state,
            reason=verdict.reason,
            message=verdict.message,
            broker=copy.log_dir.broker.id,
            last_stable_offset=replayed.state.last_stable_offset,
            log_end_offset=copy.log_end_offset,
            started_at=started_at,
            last_timestamp=entry.timestamp,
            age_ms=max(0, now - (entry.timestamp if started_at is None else started_at)),
            coordinator_epoch=entry.coordinator_epoch,
            abort_command=abort_command(replicas, copy, entry) if verdict.state == "hanging" else None,
        )


def first_batch_time(batches: BatchFinder, transaction: ProducerEntry) -> int | None:
    """The time of an open transaction's first batch. None where retention has taken that batch."""
    _, batch = batches.find(transaction.current_txn_first_offset) or (None, None)
    return batch.max_timestamp if batch and batch.producer_id == transaction.producer_id else None


def _producers(states: Iterable[_Replayed], coordinator: _Coordinator) -> Rows[ProducerInfo]:
    def given(number: int) -> int | None:
        return number if number >= 0 else None

    def describe(key: tuple[str, int], entry: ProducerEntry) -> ProducerInfo:
        _, known = coordinator.find(entry.producer_id)
        return ProducerInfo(
            *key,
            producer_id=entry.producer_id,
            producer_epoch=entry.producer_epoch,
            transactional_id=known.transactional_id if known else None,
            last_sequence=given(entry.last_sequence),
            last_offset=given(entry.last_offset),
            last_timestamp=entry.timestamp,
            coordinator_epoch=given(entry.coordinator_epoch),
            open_since_offset=given(entry.current_txn_first_offset),
        )

    entries = [(key, entry) for each in states for key in [each.copy.key] for entry in sorted(each.state.producers)]
    return one_each(entries, lambda item: describe(*item))
