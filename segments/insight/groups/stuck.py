"""Why a group cannot read on from its commit: a damaged batch, or an open transaction."""

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from segments import units
from segments.disk.inventory import Partition
from segments.disk.lookup import OffsetLookup, find_offset, seek
from segments.disk.replicas import Replicas
from segments.errors import FormatError
from segments.format.batch import Batch, Trait
from segments.format.damage import DamageKind
from segments.format.kernel import kernel
from segments.format.records import iter_records, records_bytes
from segments.format.walk import Run
from segments.insight.caveats import Caveat
from segments.insight.commands import reset_command
from segments.insight.groups.positions import Position
from segments.insight.records.marks import MarkFinder, RecordMark
from segments.insight.transactions import OpenTransaction, describe_transactions
from segments.progress import OnRead
from segments.replay.groups import Group, Key

MAX_LOOKUPS = 10_000
_NEAR_BYTES = 64 << 10  # commits that lie closer together share one read
_MAX_SKIPPED_BATCHES = 20
_USUAL_TRANSACTION_MS = 60_000  # the default `transaction.timeout.ms`
# Consumers skip a tear. The others are limits of Segscope's own reading.
_STOPS_NO_CONSUMER = (DamageKind.TORN_TAIL, DamageKind.TOO_LARGE, DamageKind.UNREADABLE)


class Stuck(NamedTuple):
    """A group that cannot read on in one partition."""

    group: str
    topic: str
    partition: int
    committed_offset: int
    reason: str  # `damaged-batch`, `hanging-transaction` or `open-transaction`
    message: str
    command: str | None  # that gets it going again


class _Damaged(NamedTuple):
    """The damage at which a consumer stops."""

    where: str
    first_offset: int
    next_offset: int


class _Ahead(NamedTuple):
    """What a consumer meets before any record. It is the same from each of `offsets`."""

    offsets: range
    damaged: _Damaged | None = None
    pending: int | None = None  # the offset of an old batch whose transaction is open


class StuckGroups:
    """Finds the groups that are stuck, by a look at the batch that each would read next."""

    def __init__(self, replicas: Replicas, now: int, threads: int, on_read: OnRead | None) -> None:
        self._replicas = replicas
        self._now = now
        self._threads = threads
        self._on_read = on_read
        self._groups: list[Group] = []
        # The commits to look at, by whether they lack a member and by their partition, and whose they are.
        self._behind = defaultdict[tuple[bool, str, int], tuple["array[int]", "array[int]"]](
            lambda: (array("q"), array("I"))
        )
        self._oldest: dict[Key, OpenTransaction | None] = {}
        self._lookups = self._left_out = 0

    @property
    def caveats(self) -> list[Caveat]:
        message = f"Name a group with --group to see if it is stuck: {self._left_out:,} commits were not looked at."
        return [Caveat("not-examined", message)] if self._left_out else []

    def add(self, group: Group, positions: Iterable[Position]) -> None:
        for row in positions:
            offset = row.committed_offset
            # Not by the lag: that of a share group may be unknown.
            if row.warning in (None, "log-end-missing") and offset is not None and offset < (row.log_end_offset or 0):
                offsets, groups = self._behind[row.member_id is None, row.topic, row.partition]
                offsets.append(offset)
                groups.append(len(self._groups))
        self._groups.append(group)

    def find(self) -> Iterator[Stuck]:
        """Groups with members come first, in case there are too many to look at. Neighbours can share a look."""
        for key in sorted(self._behind):
            offsets, groups = self._behind.pop(key)
            order = sorted(range(len(offsets)), key=offsets.__getitem__)
            copy = self._served_copy(*key[1:]).afresh()
            yield from self._in_partition(
                copy, [offsets[at] for at in order], [self._groups[groups[at]] for at in order]
            )

    def _in_partition(self, copy: Partition, offsets: list[int], groups: list[Group]) -> Iterator[Stuck]:
        """The stuck ones among a partition's commits, which are in order."""
        start, explained = copy.log_start_offset, dict[_Damaged, tuple[str, bool]]()
        reach = _NEAR_BYTES * (copy.log_end_offset - start) // max(1, sum(each.size for each in copy.segments))
        ahead, surveyed_to, free = _Ahead(range(0)), start, set[int]()
        followers = [*offsets[1:], -1]
        for at, (group, offset, following) in enumerate(zip(groups, offsets, followers, strict=True)):
            if offset >= surveyed_to and offset < following < offset + reach:
                self._report()
                surveyed_to, free = _free_among(copy, offsets, at)
            if offset < start or offset in free:  # below the start, it reads from remote storage
                continue
            if offset not in ahead.offsets:
                if self._lookups >= MAX_LOOKUPS:
                    self._left_out += 1
                    continue
                self._report()
                self._lookups += 1
                ahead = _look_ahead(copy, offset, self._now)
            if damaged := ahead.damaged:
                message, is_whole = explained.get(damaged) or explained.setdefault(damaged, self._about(copy, damaged))
                reset = self._replicas, copy, group.name, group.type, damaged.next_offset
                command = None if is_whole else reset_command(*reset)
                yield Stuck(group.name, *copy.key, offset, "damaged-batch", message, command)
            elif ahead.pending is not None and (stuck := self._at_transaction(group, copy.key, offset, ahead.pending)):
                yield stuck

    def _report(self) -> None:
        if self._on_read:
            self._on_read(0)

    def _served_copy(self, topic: str, index: int) -> Partition:
        """The leader's copy, which consumers read, or else the best one at hand."""
        copies, leader = self._replicas.ranked(topic, index), self._replicas.leader(topic, index)
        return next((each for each in copies if each.log_dir.broker.id == leader), copies[0])

    def _about(self, copy: Partition, damaged: _Damaged) -> tuple[str, bool]:
        """What to say of the damage, and whether a copy at hand is whole there."""
        message = f"The batch that it must read next is damaged: {damaged.where}."
        whole = next((each for each in self._replicas.ranked(*copy.key) if _holds(each, damaged.first_offset)), None)
        if whole:
            message += f" {whole.log_dir.broker.label} has it whole. `segscope repair` can restore it from there."
        else:
            message += self._copies_elsewhere(copy)
            message += (
                f" `segscope repair` may restore it. To give up offsets {damaged.first_offset} to "
                f"{damaged.next_offset - 1} instead, stop the group's consumers and reset its offset."
            )
        return message, whole is not None

    def _copies_elsewhere(self, copy: Partition) -> str:
        """A sentence on the replicas that are not at hand, if there are any."""
        state, leader = self._replicas.state(*copy.key), self._replicas.leader(*copy.key)
        here = {each.log_dir.broker.id for each in self._replicas.ranked(*copy.key)}
        if leader is not None and leader not in here:
            return f" Check broker {leader} first: consumers read its copy, which is not here and may be whole."
        absent = sorted(set(state.replicas) - here) if state else []
        return f" Check {units.brokers_text(absent)} first, where it may be whole." if absent else ""

    def _at_transaction(self, group: Group, key: Key, offset: int, pending: int) -> Stuck | None:
        if key not in self._oldest:
            cluster, (topic, index) = self._replicas.cluster, key
            report = describe_transactions(
                cluster, self._now, topic=topic, partition=index, threads=self._threads, on_read=self._on_read
            )
            self._oldest[key] = next(iter(report.transactions), None)
        oldest = self._oldest[key]
        # A group that has passed the last stable offset reads uncommitted records, and waits for nothing.
        if oldest is None or not offset <= oldest.last_stable_offset <= pending:
            return None
        if oldest.state != "hanging" and oldest.age_ms < _USUAL_TRANSACTION_MS:
            return None
        since = units.date(oldest.last_timestamp if oldest.started_at is None else oldest.started_at)
        message = (
            f"If it reads with read_committed, it waits for the transaction that producer {oldest.producer_id} has had "
            f"open at offset {oldest.first_offset} since {since}. {oldest.message}"
        )
        if oldest.abort_command:
            message += " The transaction hangs until it is aborted."
        reason = "hanging-transaction" if oldest.state == "hanging" else "open-transaction"
        return Stuck(group.name, *key, offset, reason, message, oldest.abort_command)


def _free_among(copy: Partition, offsets: list[int], at: int) -> tuple[int, set[int]]:
    """Read on from `offsets[at]` once. Returns how far, and the offsets up to there that have nothing in their way."""
    segment = copy.segments_from(offsets[at])[0]
    run = next(segment.walk(seek(segment, offsets[at]).position, chunk=16 * _NEAR_BYTES), None)
    if not isinstance(run, Run):
        return offsets[at], set()

    def within(first: int, last: int) -> list[int]:
        return offsets[bisect_left(offsets, first, at) : bisect_right(offsets, last, at)]

    if run.traits & (Trait.DISORDER | Trait.LEGACY):
        return run.last_offset + 1, set()
    if not run.traits & Trait.TRANSACTIONAL and not kernel.doubtful_batches(run.data):
        return run.last_offset + 1, set(within(run.first_offset, run.last_offset))
    wanted = ((batch, within(batch.base_offset, batch.last_offset)) for batch in run.batches())
    sound = (some for batch, some in wanted if some and not batch.is_transactional and not _bad_records(batch))
    return run.last_offset + 1, {offset for some in sound for offset in some}


def _look_ahead(copy: Partition, start: int, now: int) -> _Ahead:
    marks, offset, only_here = MarkFinder(copy), start, range(start, start + 1)
    for _ in range(_MAX_SKIPPED_BATCHES):
        if (found := find_offset(copy, offset)) is None:
            break
        if (damaged := _damage(found, copy)) or (batch := found.batch) is None:
            return _Ahead(only_here, damaged)
        offset = batch.last_offset + 1
        if batch.is_control:
            continue
        is_new = abs(now - batch.max_timestamp) < _USUAL_TRANSACTION_MS
        if is_new or (mark := marks.of_transaction(batch)) is None:
            return _Ahead(range(start, offset))
        if mark is not RecordMark.ABORTED:
            return _Ahead(range(start, offset), pending=batch.base_offset)
    return _Ahead(only_here)


def _damage(found: OffsetLookup, copy: Partition) -> _Damaged | None:
    batch, damage = found.batch, found.damage
    if damage and damage.kind not in _STOPS_NO_CONSUMER:
        next_offset = batch.base_offset if batch else copy.log_end_offset
        # Damage at the end of a segment is followed by a batch of the next one.
        segment = found.segment if damage.at_end else found.found_in
        where = f"{segment.log.path}, position {damage.position}: {damage.cause}"
        return _Damaged(where, found.offset, next_offset) if next_offset > found.offset else None
    if batch and (error := _bad_records(batch)):
        where = error.at(batch.position).in_file(found.found_in.log.path).message
        return _Damaged(where, found.offset, batch.last_offset + 1)
    return None


def _holds(copy: Partition, offset: int) -> bool:
    found = find_offset(copy, offset)
    return bool(found and found.batch and found.is_in_batch and not _bad_records(found.batch))


def _bad_records(batch: Batch) -> FormatError | None:
    try:
        body = records_bytes(batch)
        # The kernel is quick, but gives no cause.
        if kernel.count_records(body)[:2] != (batch.record_count, len(body)):
            for _ in iter_records(batch, body):
                pass
    except FormatError as error:
        return None if error.code == "too-large" else error
    return None
