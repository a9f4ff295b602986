"""What the transaction coordinator and the share coordinator know, and whether an open transaction hangs."""

from typing import Literal, NamedTuple

from segments.errors import FormatError
from segments.format.records import Record
from segments.payloads import internal
from segments.replay.latest import LatestByKey

_UNFINISHED = ("Ongoing", "PrepareCommit", "PrepareAbort", "PrepareEpochFence")


class Transactional(NamedTuple):
    """A transactional id, and its latest transaction."""

    transactional_id: str
    producer_id: int
    producer_epoch: int
    state: str
    partitions: frozenset[tuple[str, int]]
    timeout_ms: int | None
    started_at: int | None
    updated_at: int | None

    @property
    def is_unfinished(self) -> bool:
        return self.state in _UNFINISHED


def replay_transactions(log: LatestByKey) -> tuple[list[Transactional], list[FormatError]]:
    known, faults = [], []
    shared: dict[frozenset[tuple[str, int]], frozenset[tuple[str, int]]] = {}  # even an empty set takes 216 bytes
    for key, (offset, stored, *_) in log.in_order():
        if stored is None:
            continue
        try:
            name = internal.decode_key("transaction", key)
            value = internal.decode_value("transaction", name.type_id, stored).fields
        except FormatError as error:
            faults.append(FormatError(f"the record at offset {offset}: {error.cause}", code=error.code))
            continue
        status, started = value["transactionStatus"], value["transactionStartTimestampMs"]
        topics = value["transactionPartitions"] or ()
        partitions = frozenset((topic["topic"], number) for topic in topics for number in topic["partitionIds"])
        known.append(
            Transactional(
                transactional_id=name.fields["transactionalId"],
                producer_id=value["producerId"],
                producer_epoch=value["producerEpoch"],
                state=internal.TRANSACTION_STATES.get(status, str(status)),
                partitions=shared.setdefault(partitions, partitions),
                timeout_ms=value["transactionTimeoutMs"],
                started_at=started if started >= 0 else None,
                updated_at=value["transactionLastUpdateTimestampMs"],
            )
        )
    return known, faults


class TransactionVerdict(NamedTuple):
    state: Literal["open", "hanging", "unknown"]
    reason: str
    message: str


def judge(known: Transactional | None, producer_epoch: int, topic: str, partition: int) -> TransactionVerdict:
    """Whether the coordinator will ever write the marker that a transaction, open in this partition, waits for."""
    if known is None:
        return TransactionVerdict("hanging", "unknown-producer", "The coordinator does not know this producer.")
    if not known.is_unfinished:
        message = f"The coordinator has no transaction in progress: it is {known.state}."
        return TransactionVerdict("hanging", "finished", message)
    if (topic, partition) not in known.partitions:
        message = "The coordinator's transaction does not include this partition."
        return TransactionVerdict("hanging", "other-partitions", message)
    # A marker ends whatever its producer has open, also from an earlier epoch. Only a lower epoch is refused.
    if known.producer_epoch < producer_epoch:
        message = (
            f"The coordinator's log has epoch {known.producer_epoch} of this producer, but the partition already has "
            f"{producer_epoch}. This copy of the coordinator's log may be behind."
        )
        return TransactionVerdict("unknown", "other-epoch", message)
    if known.state == "Ongoing":
        message = "The coordinator knows it, and ends it when the producer asks or times out."
        return TransactionVerdict("open", "ongoing", message)
    message = f"The coordinator is ending it ({known.state}), and will write the marker."
    return TransactionVerdict("open", "ending", message)


class SharePosition(NamedTuple):
    start_offset: int | None  # None until the group has fetched
    delivered: int | None  # records from there on that are acknowledged or given up; Kafka 4.1 does not record it
    updated_at: int


class SharePositions:
    """Each share group's position in each partition, by group, topic id and partition."""

    def __init__(self) -> None:
        self.positions: dict[tuple[str, str, int], SharePosition] = {}

    def apply(self, record: Record) -> None:
        key = internal.decode_key("share", record.key or b"")
        where = key.fields["groupId"], key.fields["topicId"], key.fields["partition"]
        if record.value is None:
            self.positions.pop(where, None)
            return
        value = internal.decode_value("share", key.type_id, record.value).fields
        start, delivered = (
            value[name] if value[name] >= 0 else None for name in ("startOffset", "deliveryCompleteCount")
        )
        if start is None and key.name == "ShareUpdateKey" and where in self.positions:
            start = self.positions[where].start_offset
        self.positions[where] = SharePosition(start, delivered, record.timestamp)
