"""Where the cleaner stands in a compacted replica, and what stops it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, takewhile
from pathlib import Path
from typing import NamedTuple

from segments import units
from segments.disk.segment import Segment, open_or_empty
from segments.errors import FormatError
from segments.format import names
from segments.format.batch import iter_batches
from segments.format.cursor import LONG_MAX
from segments.format.damage import Damage, DamageKind
from segments.format.records import iter_records
from segments.format.source import read_bytes
from segments.insight import coordinators
from segments.insight.retention.blockers import Blocker, ReplicaContext, likely_unit
from segments.insight.retention.facts import Budget, watched_walk
from segments.insight.retention.transactions import last_stable_offset
from segments.policy.compaction import CleanerSegment, DirtyRange, dirty_range
from segments.policy.retention import retention_runs
from segments.progress import OnRead
from segments.replay.groups import replay_groups
from segments.units import HOUR

# A working cleaner looks every 15 seconds, but may be busy with other partitions.
PATIENCE = HOUR
_LARGE_OFFSETS_PARTITION = 1 << 30


class Compaction(NamedTuple):
    """How far the compaction of one replica has come.

    `uncleaned_bytes` are in closed segments from the first dirty offset on; `dirty_bytes` can be cleaned now.
    """

    broker: int | None
    log_dir: Path
    topic: str
    partition: int
    first_dirty_offset: int
    first_uncleanable_offset: int
    clean_bytes: int
    dirty_bytes: int
    uncleaned_bytes: int
    uncleaned_since: int | None
    dirty_ratio: float
    threshold: float
    due: bool
    reason: str


class UncleanableBatch(NamedTuple):
    offset: int
    segment: Segment
    damage: Damage


class Cleaner:
    """The cleaner's view of one compacted replica. It knows of no damage until `search` has found some."""

    def __init__(self, context: ReplicaContext, last_stable_offset: int) -> None:
        self._obstacle: UncleanableBatch | None = None
        self.context = context
        self.last_stable_offset = last_stable_offset
        self.checkpoint = context.partition.checkpointed(names.CLEANER_OFFSETS)
        self.segments = self._segments()
        self.range = self._range(self.segments, context.now)
        first = self.range.first_dirty_offset
        pairs = pairwise(self.segments)
        self.uncleaned = [segment for segment, following in pairs if following.base_offset > first and segment.size]

    def state(self) -> Compaction:
        partition, found = self.context.partition, self.range
        return Compaction(
            broker=partition.log_dir.broker.id,
            log_dir=partition.log_dir.path,
            topic=partition.topic,
            partition=partition.index,
            first_dirty_offset=found.first_dirty_offset,
            first_uncleanable_offset=found.first_uncleanable_offset,
            clean_bytes=found.clean_bytes,
            dirty_bytes=found.dirty_bytes,
            uncleaned_bytes=sum(segment.size for segment in self.uncleaned),
            uncleaned_since=min((segment.largest_timestamp for segment in self.uncleaned), default=None),
            dirty_ratio=found.ratio,
            threshold=self.context.config.min_cleanable_dirty_ratio,
            due=found.due,
            reason=found.reason,
        )

    def describe(self, index: int) -> str:
        """What the cleaner makes of one segment."""
        if index == len(self.segments) - 1:
            return "The cleaner never touches the active segment."
        if self.segments[index + 1].base_offset <= self.range.first_dirty_offset:
            return "It has been compacted, and shrinks only as its keys are overwritten or deleted."
        if self.segments[index].base_offset < self.range.first_uncleanable_offset:
            return f"It is dirty. {self.range.reason}"
        if self.range.limited_by == "open-transaction":
            return f"It is dirty, behind a transaction that is open at offset {self.last_stable_offset}."
        return "It is dirty, but it or an earlier segment is younger than min.compaction.lag.ms."

    def stop(self) -> Blocker | None:
        """Why the cleaner does not visit this replica at all. The same thread runs its retention."""
        broker = self.context.broker_config
        if not retention_runs(self.context.config, broker):
            cause = "log.cleaner.threads is 0" if broker.log_cleaner_enable else "log.cleaner.enable is false"
            if self.uncleaned or (self.context.config.delete and self.context.facts.size):
                return self._blocker("cleaner-disabled", self.range.first_dirty_offset, f"No cleaner runs: {cause}.")
        elif found := self._obstacle:
            offset, segment, damage = found
            cause = (
                f"The cleaner gives up at offset {offset}, position {damage.position:,} of {segment.log.name}: "
                f"{damage.cause.rstrip('.')}. segscope repair can mend or remove that batch."
            )
            return self._blocker("uncleanable-batch", offset, cause)
        return None

    def stops_retention(self) -> bool:
        """Whether the cleaner runs no retention for this replica.

        Kafka forgets at a stop where it gave up. After a start, its first check of this replica comes before the next
        attempt whenever another log is dirtier. So for a stopped broker we expect that check. A sandbox's cleaner
        always tries first, unless the start has cut the damage off.
        """
        if not retention_runs(self.context.config, self.context.broker_config):
            return True
        found = self._obstacle if self._obstacle and _cleans_before_check(self.context) else None
        after_start = {(each.base_offset, each.size) for each in self.context.facts.state.segments}
        return found is not None and (found.segment.base_offset, found.segment.size) in after_start

    @property
    def bytes_to_search(self) -> int:
        """What `search` reads. It is no less for a higher last stable offset."""
        is_cleaned = self.range.due and retention_runs(self.context.config, self.context.broker_config)
        return self.range.clean_bytes + self.range.dirty_bytes if is_cleaned else 0

    def search(self, on_read: OnRead | None) -> None:
        """Look for damage in what the next cleaning reads."""
        if self.bytes_to_search:
            self._obstacle = first_uncleanable_batch(self.context.partition.segments, self.range, on_read)

    def delays(self) -> Iterator[Blocker]:
        context = self.context
        simulated = context.partition.log_dir.broker.cluster.sandbox is not None  # its cleaner cannot die
        if self.range.due and not simulated and self._was_due_at(self._last_seen_running() - PATIENCE):
            cause = (
                f"Compaction has been due for more than {units.duration(PATIENCE)}. {self.range.reason} Unless "
                "its records came with old timestamps, the cleaner has died or given up: see log-cleaner.log."
            )
            yield self._blocker("cleaner-stalled", self.range.first_dirty_offset, cause)
        stuck_at = self.range.first_uncleanable_offset
        future = [index for index in context.future_segments() if self.segments[index].base_offset == stuck_at]
        if self.range.limited_by == "min-compaction-lag" and future and not context.config.delete:
            newest = self.segments[future[0]].largest_timestamp
            offset, timestamp = context.first_record_at(newest, future[0])
            cause = (
                f"The record at offset {offset} is dated {units.date(timestamp)}, so min.compaction.lag.ms keeps the "
                f"cleaner out of its segment and all later ones. {likely_unit(timestamp, context.now)}"
            )
            yield self._blocker("future-timestamp", offset, cause)

    def held_behind(self, offset: int) -> int:
        ends = {a.base_offset: b.base_offset for a, b in pairwise(self.segments)}
        return sum(segment.size for segment in self.uncleaned if ends[segment.base_offset] > offset)

    def _blocker(self, code: str, offset: int, cause: str) -> Blocker:
        state = self.state()
        if state.uncleaned_since is not None:
            age = units.duration(max(self.context.now - state.uncleaned_since, 0))
            cause += f" Uncleaned: {units.size(state.uncleaned_bytes)}, up to {age} old."
        if self.context.config.delete and code in ("cleaner-disabled", "uncleanable-batch"):
            cause += " The cleaner also runs retention for this topic, so nothing expires either."
            if code == "uncleanable-batch":
                cause += " Just after a start, one retention check may come before it gives up again."
        return self.context.blocker(code, offset, cause, held=state.uncleaned_bytes)

    def _segments(self) -> list[CleanerSegment]:
        context = self.context
        segments = [CleanerSegment(s.base_offset, s.size, s.aged_by) for s in context.facts.segments]
        if context.config.max_compaction_lag_ms == LONG_MAX:
            return segments
        dirty = context.partition.segments_from(self._range(segments, context.now).first_dirty_offset)
        firsts = {each.base_offset: each.first_batch.max_timestamp for each in dirty if each.first_batch}
        return [segment._replace(first_timestamp=firsts.get(segment.base_offset)) for segment in segments]

    def _range(self, segments: Sequence[CleanerSegment], now: int) -> DirtyRange:
        return dirty_range(
            segments,
            self.context.config,
            now,
            checkpoint=self.checkpoint,
            log_start_offset=self.context.facts.log_start_offset,
            log_end_offset=self.context.facts.log_end_offset,
            last_stable_offset=self.last_stable_offset,
        )

    def _last_seen_running(self) -> int:
        """When the broker last rewrote its high watermarks, which it does every few seconds."""
        marks = self.context.partition.log_dir.files.get(names.HIGH_WATERMARKS)
        return min(marks.modified, self.context.now) if marks else self.context.now

    def _was_due_at(self, time: int) -> bool:
        """Whether compaction was due at `time`, counting the segments whose successors had been written to by then."""
        facts, closed = self.context.facts, 0
        for index, following in enumerate(facts.segments[1:], 1):
            first = facts.active_since if index == len(facts.segments) - 1 else following.newest
            if min(following.modified, following.modified if first is None else first) <= time:
                closed = index
        return self._range(self.segments[: closed + 1], time).due


def _cleans_before_check(context: ReplicaContext) -> bool:
    broker = context.partition.log_dir.broker
    return broker.running or broker.cluster.sandbox is not None


def bytes_to_tell_if_stopped(context: ReplicaContext) -> int:
    """The most that `retention_is_stopped` reads in search of damage."""
    if not (context.config.compact and context.facts.segments and _cleans_before_check(context)):
        return 0
    return Cleaner(context, context.facts.log_end_offset).bytes_to_search


def retention_is_stopped(context: ReplicaContext, limit: int = LONG_MAX, on_read: OnRead | None = None) -> bool:
    """Whether no retention check comes, because the topic is compacted and its cleaner is off or gives up.

    `limit` bounds the bytes that are read for open transactions. With 0, damage is not looked for either.
    """
    if not (limit and bytes_to_tell_if_stopped(context)):
        is_compacted = context.config.compact and bool(context.facts.segments)
        return is_compacted and not retention_runs(context.config, context.broker_config)
    stable = last_stable_offset(context, limit if context.facts.transactional else None, on_read)
    cleaner = Cleaner(context, context.facts.log_end_offset if stable is None else stable)
    cleaner.search(on_read)
    return cleaner.stops_retention()


def first_uncleanable_batch(
    segments: Iterable[Segment], dirty: DirtyRange, on_read: OnRead | None = None
) -> UncleanableBatch | None:
    """The first damage that makes a due cleaning throw. Kafka verifies no CRC, so it passes a batch that parses."""
    if not dirty.due:
        return None
    for segment in takewhile(lambda each: each.base_offset < dirty.first_uncleanable_offset, segments):
        offset = segment.base_offset
        for item in watched_walk(segment, on_read):
            if not isinstance(item, Damage):
                offset = item.last_offset + 1
            elif item.kind not in (DamageKind.TOO_LARGE, DamageKind.UNREADABLE) and not _still_parses(segment, item):
                return UncleanableBatch(offset, segment, item)
    return None


def _still_parses(segment: Segment, damage: Damage) -> bool:
    if damage.kind is not DamageKind.BAD_CRC or damage.length > 16 << 20:
        return False
    try:
        with open_or_empty(segment.log) as source:
            batches = list(iter_batches(read_bytes(source, damage.position, damage.length)))
        for batch in batches:
            for _ in iter_records(batch):
                pass
    except (FormatError, OSError):
        return False
    return sum(batch.size for batch in batches) == damage.length


def offsets_topic_blockers(
    context: ReplicaContext, troubled: bool, budget: Budget, on_read: OnRead | None
) -> Iterator[Blocker]:
    """The blockers of a partition of `__consumer_offsets` that is large, or whose cleaning is held up."""
    size = context.facts.size
    if not troubled and size < _LARGE_OFFSETS_PARTITION:
        return
    if not budget.allows(size):
        message = f"It holds {units.size(size)}. segscope groups shows which groups fill it."
        yield context.blocker("offsets-topic-large", None, message)
        return
    by_name = coordinators.load_latest(context.partition, replay_groups, on_read).state
    groups = sorted(by_name.values(), key=lambda group: -group.bytes)
    freed = sum(group.bytes - group.live_bytes for group in groups)
    heaviest = ", ".join(f"{group.name} ({units.size(group.bytes)})" for group in groups[:3])
    if freed:
        message = f"It holds {units.size(size)}, of which compaction would free {units.size(freed)}. "
        yield context.blocker("offsets-topic-large", None, f"{message}The heaviest groups: {heaviest}.", held=freed)
