"""Transactions that hold the cleaner or `read_committed` consumers, and aborts that have lost their index."""

from collections.abc import Iterator

from segments import units
from segments.disk.inventory import Cluster
from segments.disk.producers import cheap_producer_state, producer_state
from segments.format.cursor import LONG_MAX
from segments.format.damage import Damage
from segments.insight.retention.blockers import Blocker, ReplicaContext
from segments.insight.retention.facts import Budget
from segments.insight.settings.sources import Settings
from segments.insight.transactions import OpenTransaction, describe_transactions
from segments.payloads.internal import TRANSACTIONS_TOPIC
from segments.progress import OnRead
from segments.replay.producers import CompletedTxn, Producers


def never_used(settings: Settings) -> bool:
    """Whether the cluster has had no transaction. Kafka creates the coordinators' topic before the first."""
    metadata = settings.metadata_of()
    return bool(metadata and metadata.complete and TRANSACTIONS_TOPIC not in metadata.image.topics)


class Transactions:
    """Finds the blockers that come from transactions. The replicas without signs of any have a budget of their own."""

    def __init__(self, cluster: Cluster, budget: int | None, on_read: OnRead | None) -> None:
        self._cluster = cluster
        self._on_read = on_read
        self._for_state, self._for_search, self._for_indexes = Budget(budget), Budget(budget), Budget(budget, on_read)
        self._open: dict[tuple[str, int], list[OpenTransaction]] = {}

    @property
    def skipped(self) -> int:
        return self._for_state.refused + self._for_search.refused + self._for_indexes.refused

    def last_stable_offset(self, context: ReplicaContext, *, search: bool = False) -> int:
        """With `search`, a replica that shows no sign of transactions is read for its first."""
        facts = context.facts
        if facts.transactional and self._for_state.allows(facts.segments[-1].size):
            left = self._for_state.left
            limit = LONG_MAX if left is None else left + facts.segments[-1].size
            if state := cheap_producer_state(context.partition, limit, self._on_read):
                return state.last_stable_offset
            self._for_state.refused += 1
        may_have_first = search and facts.unsearched_bytes and not facts.transactional
        if may_have_first and self._for_search.allows(facts.unsearched_bytes):
            return producer_state(context.partition, self._on_read).last_stable_offset
        return facts.log_end_offset

    def blockers(self, context: ReplicaContext, stable: int, held: int) -> Iterator[Blocker]:
        """The open transactions that hang or hold up the cleaner. `held` is the bytes that it cannot reach."""
        if stable >= context.facts.log_end_offset:
            return
        topic, index = key = context.partition.key
        if key not in self._open:
            self._open[key] = describe_transactions(
                self._cluster, context.now, topic=topic, partition=index, on_read=self._on_read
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

    def missing_indexes(self, context: ReplicaContext) -> Iterator[Blocker]:
        partition = context.partition
        if not context.facts.transactional or partition.only is not None:
            return
        bare = [at for at, segment in enumerate(partition.segments) if segment.size and not segment.txn_index]
        segments = partition.segments[: bare[-1] + 1] if bare else []
        if not self._for_indexes.allows(sum(segment.size for segment in segments)):
            return
        producers, count = Producers(), 0
        first: CompletedTxn | None = None
        for segment in segments:
            for item in self._for_indexes.walk(segment):
                ended = () if isinstance(item, Damage) else producers.add_run(item)
                for aborted in (each for each in ended if not each.committed and not segment.txn_index):
                    first, count = first or aborted, count + 1
        # A running broker writes the index just after the marker, and our listing may be older than both.
        if first and not (
            partition.log_dir.broker.live and first.last_offset >= context.facts.segments[-1].base_offset
        ):
            message = (
                f"A .txnindex is missing, so {units.plural(count, 'aborted transaction')} would read as committed, "
                f"and the cleaner would keep the records. The first is producer {first.producer_id}'s, at offsets "
                f"{first.first_offset} to {first.last_offset}. segscope repair rebuilds the index."
            )
            yield context.blocker("missing-txnindex", first.first_offset, message)
