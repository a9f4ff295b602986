"""Where two replicas first differ: exactly between two folders, and as finely as its buckets allow with a digest.

Only offsets that both hold, outside damage, are compared. Compaction explains a delete horizon and a new CRC, and a
missing record where the cleaner has been. It never explains another leader epoch, another record at the same offset,
or the loss of a key's last value.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, combinations
from pathlib import Path
from typing import NamedTuple

from segments.disk.inventory import Partition
from segments.doctor.compare import buckets
from segments.doctor.compare.buckets import Bucket
from segments.doctor.compare.keys import LackedKeys
from segments.doctor.compare.summary import ReplicaSummary
from segments.doctor.offsets import ENDLESS
from segments.errors import FormatError
from segments.format.batch import Batch, iter_batches
from segments.format.kernel.results import HAS_DELETE_HORIZON, SEVERAL_BATCHES
from segments.format.limits import MIB
from segments.format.records import first_offset, iter_records
from segments.format.walk import Run
from segments.progress import OnRead


class ReplicaCopy(NamedTuple):
    """One of the copies that are compared: a partition's folder, or its summary in a digest."""

    summary: ReplicaSummary
    partition: Partition | None  # None where a digest stands in
    digest: Path | None = None

    def epoch_at(self, offset: int) -> int | None:
        holding = (each for each in self.summary.epochs if each.first_offset <= offset <= each.last_offset)
        return next((each.epoch for each in holding), None)


class Mismatch(NamedTuple):
    """A difference between two copies.

    `kind` is `epoch`, `records`, `missing`, or `last-value` for a missing record that was the last of its key.
    Unless it is `exact`, it lies somewhere between the two offsets.
    """

    kind: str
    first_offset: int
    last_offset: int
    exact: bool = True
    lacking: ReplicaCopy | None = None


def mismatches(copies: Sequence[ReplicaCopy], on_read: OnRead) -> tuple[dict[tuple[int, int], Mismatch], int]:
    """The first difference of each two copies, by their places, and the number of offsets that a digest leaves open."""
    found, unverified, equal = {}, 0, set[tuple[int, int]]()
    for left, right in combinations(range(len(copies)), 2):
        if len({copies[left].summary.topic_id, copies[right].summary.topic_id} - {None}) > 1:
            continue
        pair = _Pair(copies[left], copies[right], copies, on_read)
        # Two copies that equal a third need not be read again.
        if any({(at, left), (at, right)} <= equal and pair.is_within(copies[at]) for at in range(left)):
            continue
        if mismatch := pair.first_difference():
            found[left, right] = mismatch
        elif pair.is_equal:
            equal.add((left, right))
        unverified = max(unverified, pair.unverified)
    return found, unverified


class _Pair:
    """Two of a partition's copies, and the ways to find their first difference."""

    def __init__(self, left: ReplicaCopy, right: ReplicaCopy, copies: Sequence[ReplicaCopy], on_read: OnRead) -> None:
        self.on_read = on_read
        self.sides = left, right
        self.compacted = left.summary.compacted or right.summary.compacted
        self.start = max(side.summary.first_offset for side in self.sides)
        self.limit = min(side.summary.limit for side in self.sides)
        self.unverified = 0
        self.is_equal = bool(left.partition and right.partition)  # batch for batch, so far
        self._lacked = LackedKeys(), LackedKeys()
        # A copy may have fetched its gaps from a leader that was cleaned further than the copy which it is held to.
        furthest = max(copy.summary.cleaned_to for copy in copies)
        self._cleaned_to = [
            furthest if furthest > other.summary.cleaned_to else side.summary.cleaned_to
            for side, other in (self.sides, self.sides[::-1])
        ]

    def is_within(self, copy: ReplicaCopy) -> bool:
        own = copy.summary
        return not own.damage and own.first_offset <= self.start and self.limit <= own.limit

    def first_difference(self) -> Mismatch | None:
        (left, right), by_epoch = self.sides, self.by_epoch()
        if left.partition and right.partition:
            found = self.by_batch(left.partition, right.partition) or self._lost_key(0) or self._lost_key(1)
            if found and found.lacking and (_has_changed(left.partition) or _has_changed(right.partition)):
                found = None  # retention or the cleaner has just been there
        else:
            found = self.by_bucket()
        if by_epoch and (found is None or by_epoch.first_offset <= found.last_offset):
            # The bucket may differ for this very reason.
            is_earlier = found is not None and found.exact and found.first_offset < by_epoch.first_offset
            self.unverified = 0
            return found if is_earlier else by_epoch
        return found

    def by_epoch(self) -> Mismatch | None:
        """The first offsets that the copies hold under different leader epochs."""
        lefts, rights = (list(side.summary.epochs) for side in self.sides)
        start, at_left, at_right = max(side.summary.log_start_offset for side in self.sides), 0, 0
        while at_left < len(lefts) and at_right < len(rights):
            left, right = lefts[at_left], rights[at_right]
            first, last = max(start, left.first_offset, right.first_offset), min(left.last_offset, right.last_offset)
            if first <= last and left.epoch != right.epoch and not self._is_damaged(first, first):
                return Mismatch("epoch", first, last)
            if left.last_offset == last:
                at_left += 1
            if right.last_offset == last:
                at_right += 1
        return None

    def by_batch(self, ours: Partition, theirs: Partition) -> Mismatch | None:
        """The first difference between two folders, batch by batch."""
        left, right = (_Cursor(buckets.runs_of(each, self.start, self.limit, self.on_read)) for each in (ours, theirs))
        while True:
            fresh = [left.refill(), right.refill()]
            common = min(len(left.data), len(right.data))
            # Healthy replicas are equal byte for byte, so try that a buffer at a time. Views compare slowly.
            if 0 < common <= 4 * MIB and any(fresh) and bytes(left.data[:common]).startswith(right.data[:common]):
                left.data, right.data = left.data[common:], right.data[common:]
                continue
            one, other = left.peek(), right.peek()
            if one and other and one.base_offset <= other.last_offset and other.base_offset <= one.last_offset:
                first, last = min(one.base_offset, other.base_offset), max(one.last_offset, other.last_offset)
                if last >= self.start and _identity(one) != _identity(other):
                    self.is_equal = False
                    if not self._is_damaged(first, last) and (found := self._differing(one, other)):
                        return found
                for cursor, batch in ((left, one), (right, other)):
                    if batch.last_offset == min(one.last_offset, other.last_offset):
                        cursor.data = cursor.data[batch.size :]
                continue
            # The earlier of the two batches has no counterpart.
            if one is None or (other is not None and other.last_offset < one.base_offset):
                lone, cursor, lacking = other, right, 0
            else:
                lone, cursor, lacking = one, left, 1
            if lone is None or (not (one and other) and lone.base_offset >= self.limit):
                return None
            if self._is_shared(lone.base_offset, lone.last_offset):
                if found := self._missing(lone.base_offset, lone.last_offset, lacking):
                    return found
                if lone.base_offset >= self.start:
                    self._lacked[lacking].add(lone)
            self.is_equal &= lone.last_offset < self.start or lone.base_offset >= self.limit
            cursor.data = cursor.data[lone.size :]

    def by_bucket(self) -> Mismatch | None:
        """The first difference that the checksums show, where one copy is a digest."""
        shift = max(side.summary.shift for side in self.sides)
        lefts, rights = (self._buckets(side, shift) for side in self.sides)
        for one, other, shared in _paired(lefts, rights, shift):
            if one and other and one.checksum == other.checksum:
                continue
            present = [each for each in (one, other) if each]
            low, high = min(each.first_offset for each in present), max(each.last_offset for each in present)
            exact = not any(each.flags & SEVERAL_BATCHES for each in present)
            if high < self.start or low >= self.limit:
                continue
            if not shared:
                if self._is_shared(low, high):
                    if found := self._missing(low, high, 1 if one else 0):
                        return found._replace(exact=exact)
                    self.unverified += min(high, self.limit - 1) - max(low, self.start) + 1
                continue
            # One side may have batches in it that the other has deleted, or has yet to fetch.
            start_alike = one and other and one.first_offset == other.first_offset
            at_edge = not exact and ((low < self.start and not start_alike) or high >= self.limit)
            if at_edge or self._is_damaged(low, high) or self._may_be_cleaned(one, other, low):
                self.unverified += min(high, self.limit - 1) - max(low, self.start) + 1
            else:
                return Mismatch("records", max(low, self.start), high, exact)
        return None

    def _buckets(self, side: ReplicaCopy, shift: int) -> Iterator[Bucket]:
        if side.partition:
            return buckets.buckets_of(side.partition, self.start, self.limit, shift, self.on_read)
        return buckets.merge(buckets.unpack(side.summary), shift)

    def _is_shared(self, first: int, last: int) -> bool:
        """Whether both copies should hold these offsets, were it not for compaction."""
        return last >= self.start and first < self.limit and not self._is_damaged(first, last)

    def _missing(self, first: int, last: int, lacking: int) -> Mismatch | None:
        """The difference that these offsets are missing from one side, unless the cleaner has been there."""
        if last < (cleaned_to := self._cleaned_to[lacking]):
            return None
        return Mismatch("missing", max(first, self.start, cleaned_to), last, lacking=self.sides[lacking])

    def _lost_key(self, lacking: int) -> Mismatch | None:
        """The first record that one side lacks where the cleaner has been, though nothing replaces it."""
        side, holder, keys = self.sides[lacking], self.sides[1 - lacking], self._lacked[lacking]
        end = holder.summary.limit
        # What replaced it may be hidden by damage, or be a tombstone beyond the holder's end that has gone since.
        is_hidden = side.summary.damage or holder.summary.damage or end < self._cleaned_to[lacking]
        if not (keys.offsets and side.partition and holder.partition) or is_hidden:
            return None
        runs = chain(
            buckets.runs_of(holder.partition, min(keys.offsets.values()), ENDLESS, self.on_read),
            buckets.runs_of(side.partition, end, ENDLESS, self.on_read),
        )
        offset = keys.first_lost(batch for run in runs for batch in run.batches())
        return None if offset is None else Mismatch("last-value", offset, offset, lacking=side)

    def _may_be_cleaned(self, one: Bucket | None, other: Bucket | None, low: int) -> bool:
        """Whether compaction could explain that two buckets differ."""
        counts = [each.record_count if each else -1 for each in (one, other)]
        if not any(low < self._cleaned_to[at] for at in (0, 1) if counts[at] == min(counts)):
            return bool(one and other and (one.flags | other.flags) & HAS_DELETE_HORIZON and counts[0] == counts[1])
        if not (one and other) or one[:3] != other[:3]:
            return True
        is_thinned = one.record_count <= one.last_offset - one.first_offset
        return is_thinned or bool((one.flags | other.flags) & HAS_DELETE_HORIZON)

    def _is_damaged(self, first: int, last: int) -> bool:
        begun = (each for side in self.sides for each in side.summary.damage if each.first_offset <= last)
        return any(each.last_offset is None or first <= each.last_offset for each in begun)

    def _differing(self, one: Batch, other: Batch) -> Mismatch | None:
        """The difference between two overlapping batches, unless it is only what compaction has removed."""
        first, last = min(one.base_offset, other.base_offset), max(one.last_offset, other.last_offset)
        if one.leader_epoch != other.leader_epoch:
            return Mismatch("epoch", first, last)
        # The cleaner keeps the bounds of a magic 2 batch, and moves those of a legacy wrapper.
        framed_alike = _identity(one)[:2] == _identity(other)[:2] and one.producer_id == other.producer_id
        if not (self.compacted and (one.magic < 2 or framed_alike) and _share_records(one, other)):
            return Mismatch("records", first, last)
        if framed_alike and first >= self.start and one.record_count != other.record_count:
            lacking = int(other.record_count < one.record_count)
            self._lacked[lacking].add(*((one, other) if lacking else (other, one)))
        return None


def _identity(batch: Batch) -> tuple[int, int, int, int]:
    return batch.base_offset, batch.last_offset, batch.leader_epoch, batch.crc


def _share_records(one: Batch, other: Batch) -> bool:
    """Whether two batches have the same record at each offset that both hold."""
    try:
        ours = dict(_fingerprints(one))
        return all(ours.get(offset, theirs) == theirs for offset, theirs in _fingerprints(other))
    except FormatError:
        return False


def _has_changed(partition: Partition) -> bool:
    """Whether a segment has been deleted or replaced since the folder was listed."""
    now = {(each.log.name, each.log.inode) for each in partition.afresh().segments}
    return any((each.log.name, each.log.inode) not in now for each in partition.segments)


def _paired(
    lefts: Iterator[Bucket], rights: Iterator[Bucket], shift: int
) -> Iterator[tuple[Bucket | None, Bucket | None, bool]]:
    """The buckets of both sides, paired in order. With each pair, whether both sides hold some of its offsets."""
    heads, reached = [next(lefts, None), next(rights, None)], [-1, -1]
    while keys := [head.last_offset >> shift for head in heads if head]:
        one, other = due = [head if head and head.last_offset >> shift == min(keys) else None for head in heads]
        bucket, far = one or other, 1 if one else 0
        assert bucket
        waiting = heads[far]
        overlaps = reached[far] >= bucket.first_offset or bool(waiting and waiting.first_offset <= bucket.last_offset)
        yield one, other, overlaps or bool(one and other)
        for number, source in enumerate((lefts, rights)):
            if taken := due[number]:
                heads[number], reached[number] = next(source, None), taken.last_offset


class _Cursor:
    """A position among a log's batches. `data` is the rest of the current run, and is empty at the log's end."""

    def __init__(self, runs: Iterator[Run]) -> None:
        self._runs = runs
        self._end = 0  # of the run
        self.data = memoryview(b"")

    def refill(self) -> bool:
        """Move to the next run if this one is used up. Returns whether it did."""
        if self.data or (run := next(self._runs, None)) is None:
            return False
        self.data, self._end = run.data, run.end
        return True

    def peek(self) -> Batch | None:
        batch = next(iter_batches(self.data, self._end - len(self.data)), None)
        return batch._replace(base_offset=first_offset(batch)) if batch and batch.is_wrapper else batch


def _fingerprints(batch: Batch) -> Iterator[tuple[int, int]]:
    """The offset and a hash of each record."""
    for record in iter_records(batch):
        yield record.offset, hash((record.offset, record.timestamp, record.key, record.value, record.headers))
