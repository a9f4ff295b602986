"""Transactions that hold the cleaner or `read_committed` consumers, and aborts that have lost their index."""

from collections.abc import Iterator
from typing import NamedTuple

from segments import units
from segments.disk.inventory import Cluster
from segments.disk.producers import bytes_to_replay, cheap_producer_state
from segments.disk.segment import Segment
from segments.format.cursor import LONG_MAX
from segments.format.damage import Damage
from segments.insight.retention.blockers import Blocker, ReplicaContext
from segments.insight.retention.facts import Budget, watched_walk
from segments.insight.settings.sources import Settings
from segments.insight.transactions import OpenTransaction, describe_transactions
from segments.payloads.internal import TRANSACTIONS_TOPIC
from segments.progress import OnRead
from segments.replay.producers import CompletedTxn, Producers


def never_used(settings: Settings) -> bool:
    """Whether the cluster has had no transaction. Kafka creates the coordinators' topic before the first."""
    metadata = settings.metadata_of()
    return bool(metadata and metadata.complete and TRANSACTIONS_TOPIC not in metadata.image.topics)


class TransactionReads(NamedTuple):
    """What may be read of one replica for its transactions."""

    for_state: int | None  # the most bytes for the last stable offset; None where it is taken to be the log end
    for_indexes: list[Segment]  # up to the last one without a .txnindex
    size: int  # about how much both take


NO_READS = TransactionReads(None, [], 0)


class Transactions:
    """Finds the blockers that come from transactions. The replicas without signs of any have a budget of their own."""

    def __init__(self, cluster: Cluster, budget: int | None, threads: int, on_read: OnRead | None) -> None:
        self._cluster = cluster
        self._threads = threads
        self._on_read = on_read
        self._for_state, self._for_search, self._for_indexes = Budget(budget), Budget(budget), Budget(budget)
        self._open: dict[tuple[str, int], list[OpenTransaction]] = {}

    @property
    def skipped(self) -> int:
        return self._for_state.refused + self._for_search.refused + self._for_indexes.refused

    def allow(self, context: ReplicaContext, *, search: bool) -> TransactionReads:
        """With `search`, a replica that shows no sign of transactions is read for its first."""
        partition, facts, limit = context.partition, context.facts, None
        if not facts.transactional:
            is_searched = search and facts.unsearched_bytes and self._for_search.allows(facts.unsearched_bytes)
            return TransactionReads(LONG_MAX, [], facts.unsearched_bytes) if is_searched else NO_READS
        if self._for_state.allows(active := facts.segments[-1].size):
            limit = LONG_MAX if self._for_state.left is None else self._for_state.left + active
        bare = [at for at, segment in enumerate(partition.segments) if segment.size and not segment.txn_index]
        segments = partition.segments[: bare[-1] + 1] if bare and partition.only is None else []
        if not self._for_indexes.allows(sum(segment.size for segment in segments)):
            segments = []
        size = sum(segment.size for segment in segments) + (0 if limit is None else bytes_to_replay(partition))
        return TransactionReads(limit, segments, size)

    def blockers(self, context: ReplicaContext, stable: int, held: int) -> Iterator[Blocker]:
        """The open transactions that hang or hold up the cleaner. `held` is the bytes that it cannot reach."""
        if stable >= context.facts.log_end_offset:
            return
        topic, index = key = context.partition.key
        if key not in self._open:
            self._open[key] = describe_transactions(
                self._cluster, context.now, topic=topic, partition=index, threads=self._threads, on_read=self._on_read
            ).transactions
        for each in self._open[key]:
            holds = held if each.first_offset <= stable else 0
            if each.state != "hanging" and not holds:
                continue
            name = f" ({each.transactional_id})" if each.transactional_id else ""
            who = "Neither read_committed consumers nor the cleaner get" if holds else "No read_committed consumer gets"
            message = (
                f"A transaction of producer {each.producer_id}{name} has been open for {units.duration(each.age_ms)} "
                f"at offset {each.first_offset}. {who} past it{f', and {units.size(holds)} wait' if holds else ''}. "
                f"{each.message}{f' To end it: {each.abort_command}' if each.abort_command else ''}"
            )
            code = "hanging-transaction" if each.state == "hanging" else "open-transaction"
            yield context.blocker(code, each.first_offset, message, held=holds)


def last_stable_offset(context: ReplicaContext, limit: int | None, on_read: OnRead | None) -> int | None:
    """None where that takes reading more than `limit` bytes. Without a `limit`, nothing is read."""
    if limit is None:
        return context.facts.log_end_offset
    state = cheap_producer_state(context.partition, limit, on_read)
    return state.last_stable_offset if state else None


def missing_indexes(context: ReplicaContext, segments: list[Segment], on_read: OnRead | None) -> Iterator[Blocker]:
    producers, count = Producers(), 0
    first: CompletedTxn | None = None
    for segment in segments:
        for item in watched_walk(segment, on_read):
            ended = () if isinstance(item, Damage) else producers.add_run(item)
            for aborted in (each for each in ended if not each.committed and not segment.txn_index):
                first, count = first or aborted, count + 1
    # A running broker writes the index just after the marker, and our listing may be older than both.
    if first and not (
        context.partition.log_dir.broker.live and first.last_offset >= context.facts.segments[-1].base_offset
    ):
        message = (
            f"A .txnindex is missing, so {units.plural(count, 'aborted transaction')} would read as committed, "
            f"and the cleaner would keep the records. The first is producer {first.producer_id}'s, at offsets "
            f"{first.first_offset} to {first.last_offset}. segscope repair rebuilds the index."
        )
        yield context.blocker("missing-txnindex", first.first_offset, message)
