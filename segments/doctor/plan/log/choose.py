"""What becomes of each gap: it is copied from the replicas, trimmed, cut, or left alone. Nothing is written here."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import Enum
from typing import NamedTuple

from segments.disk.segment import Segment
from segments.doctor.mend.part import SECTOR, Batches, Obstacle, Part, kept
from segments.doctor.mend.ranges import OUT_OF_REACH, is_zeros
from segments.doctor.offsets import ENDLESS, Offsets, merged, without
from segments.doctor.plan.log import cut
from segments.doctor.plan.log.chains import Trust
from segments.doctor.plan.log.copies import LogCopy
from segments.doctor.plan.log.evidence import Evidence, is_kept
from segments.doctor.plan.log.gaps import Gap, gaps_of
from segments.doctor.plan.log.supply import Supply
from segments.errors import FormatError
from segments.format.cursor import INT_MAX
from segments.format.records import iter_records

_BESIDE_MISFIT = Obstacle(
    "segment-left-alone", "The segment has other trouble, with which its indexes cannot be rebuilt.", may_cut=False
)
_OPEN_TRANSACTION = (
    "A transaction is open where this log lacks offsets that no replica has. "
    "Its outcome is unknown, so no batch of a transaction is copied: that could make aborted records visible."
)


class GapAction(Enum):
    COPY = "copy"  # the replicas' batches take the gap's place, and nothing that was here is lost
    TRIM = "trim"
    CUT = "cut"  # the gap goes with a loss; what the replicas have of it is copied
    LEAVE = "leave"


class Choice(NamedTuple):
    """What becomes of one gap. `missing` holds the offsets that the log will still lack there."""

    gap: Gap
    action: GapAction
    supply: Supply
    missing: Sequence[Offsets] = ()
    why: str = ""  # why a trim loses nothing
    obstacle: Obstacle | None = None  # why it may not be cut


def choose(evidence: Evidence) -> list[Choice]:
    """The choices, in the log's order. Leaving one gap alone can rule out another's repair, so it may take rounds."""
    chooser = _Chooser(evidence)
    while True:
        choices = list(chooser.choices())
        misfits = {each.gap.segment for each in choices if each.action is GapAction.LEAVE and each.gap.rejected}
        is_risky = chooser.may_copy_transactions and _copies_beside_open_transaction(evidence, choices)
        if misfits <= chooser.left_alone and not is_risky:
            return choices
        chooser.left_alone |= misfits
        chooser.may_copy_transactions &= not is_risky


class _Chooser:
    """`left_alone` holds the segments in which a valid batch stays out of order, so that no index can be built."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.context = evidence.context
        self.own = evidence.own
        self.left_alone: set[Segment] = set()
        self.may_copy_transactions = True

    def choices(self) -> Iterator[Choice]:
        for gap in gaps_of(self.own, self.evidence.start, lambda part: not part.cause):
            # Replicas come first: a mend is used only where they cannot fill the whole gap.
            whole = self._choice(gap)
            if not kept(gap.parts) or (whole and whole.action is GapAction.COPY):
                yield from filter(None, [whole])
            else:
                yield from filter(None, map(self._choice, gap.split(is_kept)))

    def _choice(self, gap: Gap) -> Choice | None:
        return self._for_damage(gap) if gap.parts else self._for_hole(gap)

    def _for_damage(self, gap: Gap) -> Choice:
        context, supply = self.context, self._supply(gap, self.evidence.replicas.copies)
        ban = cut.forbids_cut(gap, context, transactional=self.evidence.is_transactional)
        if gap.segment in self.left_alone:
            ban = ban if gap.rejected else _BESIDE_MISFIT
        elif not any(part.obstacle in OUT_OF_REACH.values() for part in gap.parts):
            if _replaces(supply, gap):
                return Choice(gap, GapAction.COPY, supply, supply.missing)
            if not self._is_beside_doubt(gap) and (why := cut.holds_no_records(gap, context, self.evidence.reached)):
                return Choice(gap, GapAction.TRIM, Supply(), why=why)
            if not ban and context.request.allow_loss:
                return Choice(gap, GapAction.CUT, supply, supply.missing if supply.taken else self._offsets_in(gap))
        return Choice(gap, GapAction.LEAVE, supply, self._offsets_in(gap), obstacle=ban)

    def _offsets_in(self, gap: Gap) -> list[Offsets]:
        held = cut.offsets_in(gap, self.context)
        return [held] if held else []

    def _for_hole(self, gap: Gap) -> Choice | None:
        """None where nothing shows that the hole ever held batches."""
        own, replicas = self.own, self.evidence.replicas.copies
        if not self.context.request.replicas or (gap.limit is None and not self._went_on(gap)):
            return None
        if gap.home:
            is_witnessed = own.shows_loss(gap.home, gap.offsets)
        else:  # retention takes a segment's indexes and its snapshot with it
            is_witnessed = bool(own.orphans) or any(offset <= gap.offsets.top for offset in own.snapshots)
        if own.compacted and not is_witnessed and gap.offsets.top < own.cleaned_to:
            # What a cleaner that came at least as far has kept, this one has kept too.
            replicas = [each for each in replicas if each.cleaned_to >= own.cleaned_to]
            supply = self._supply(gap, replicas)
            has_segment = any(each.part.segment.base_offset >= gap.first_offset for each in supply.taken)
            if not has_segment and not any(_has_values(each.part) for each in supply.taken):
                return Choice(gap, GapAction.LEAVE, supply, supply.missing) if supply.missing and replicas else None
        else:
            supply = self._supply(gap, replicas)
        if supply.taken and not (gap.home and gap.segment in self.left_alone):
            return Choice(gap, GapAction.COPY, supply, supply.missing)
        # After a crash, the epoch history may not show yet that retention has deleted the first segments.
        starts = [each.segments[0].segment.base_offset for each in replicas if each.segments]
        starts_alike = gap.limit is not None and min(starts, default=ENDLESS) >= gap.limit
        if gap.home is None and starts_alike and not is_witnessed:
            return None
        missing = merged([*supply.missing, *(each.part.offsets for each in supply.taken)])
        return Choice(gap, GapAction.LEAVE, supply, missing) if missing else None

    def _went_on(self, tail: Gap) -> bool:
        """Whether anything suggests that the log once went beyond its last batch."""
        is_harmed = not self.own.is_whole or self.context.flagged("missing-segment", "truncated-log")
        if is_harmed and self.context.end is None:
            return True  # a disk that lost other bytes may have lost the end too, and checkpoints lag
        if tail.home and (self._was_rolled(tail) or self.own.shows_loss(tail.home, tail.offsets)):
            return True
        return max([self.evidence.reached, *self.own.snapshots]) > tail.first_offset

    def _was_rolled(self, tail: Gap) -> bool:
        """Whether a later segment existed. A broker trims the indexes of a segment when it rolls or stops cleanly."""
        return tail.home is not None and self.context.end is None and tail.home.index.is_trimmed

    def _supply(self, gap: Gap, replicas: Sequence[LogCopy]) -> Supply:
        if gap.limit is None:
            supply = self._supply_for_end(gap, replicas)
        else:
            supply = self.evidence.replicas.supply(gap, gap.offsets, replicas)
        missing = without(supply.missing, [Offsets(-1, self.context.deleted_below - 1)])
        if self.own.compacted and supply.taken and supply.size == gap.size and gap.home:
            # The very bytes are back, so what else is skipped here was compacted away, unless a segment followed.
            beyond = gap.offsets._replace(first_offset=supply.taken[-1].part.last.last_offset + 1)
            may_be_lost = beyond.top >= self.own.cleaned_to or self.own.shows_loss(gap.home, beyond)
            missing = tuple(each for each in missing if gap.ends_segment and may_be_lost and each.overlaps(beyond))
        if not self.may_copy_transactions and any(each.part.is_transactional for each in supply.taken):
            return Supply((), merged([*missing, supply.offsets]), [_OPEN_TRANSACTION])
        if gap.home and not gap.ends_segment and gap.segment.size - gap.size + supply.size > INT_MAX:
            return Supply((), [gap.offsets], ["With the replicas' batches, the segment would outgrow 2 GiB."])
        return supply._replace(missing=missing)

    def _supply_for_end(self, gap: Gap, replicas: Sequence[LogCopy]) -> Supply:
        """As far as the log is known to have gone. Where no clean stop tells, on to the end of a replica's segment."""
        first, end, supply_of = gap.first_offset, self.context.end, self.evidence.replicas.supply
        reached = max(self.evidence.reached, first)
        if end is not None and end >= max([reached, *self.own.snapshots]):
            return supply_of(gap, Offsets(first, end - 1), replicas)
        indexed = gap.home.index.last_offset if gap.home else -1
        if self._was_rolled(gap):
            indexed += 1
        known = max(first, indexed, reached - 1, *self.own.orphans, *(offset - 1 for offset in self.own.snapshots))
        rolls = [min([*(s.limit for s in each.segments if s.limit and s.limit > known), each.end]) for each in replicas]
        supply = supply_of(gap, Offsets(first, max([reached, *rolls]) - 1), replicas)
        if supply.size < gap.size:
            supply = supply_of(gap, Offsets(first, max([reached, *(each.end for each in replicas)]) - 1), replicas)
        after = supply.taken[-1].part.last.last_offset + 1 if supply.taken else first
        missing = list(without(supply.missing, [Offsets(max(reached, after), None)]))
        if supply.size < gap.size and not is_zeros(Part(gap.segment, gap.position + supply.size, gap.end)):
            missing.append(Offsets(after, None))
        return supply._replace(missing=merged(missing))

    def _is_beside_doubt(self, gap: Gap) -> bool:
        """Whether a batch beside the gap may be another file's, whose offsets only happen to leave no room."""
        assert gap.home
        beside = gap.home.chains_beside(gap.position, gap.end)
        weakest = min((each.strength for each in beside), default=Trust.SOUND)
        may_be_block_edge = not gap.ends_segment and (gap.position - 1) // SECTOR != gap.end // SECTOR
        return weakest < (Trust.VOUCHED if may_be_block_edge else Trust.UNCONFIRMED)


def _replaces(supply: Supply, gap: Gap) -> bool:
    """Whether the supply stands for all that was in the gap's bytes."""
    first_missing = min((each.first_offset for each in supply.missing), default=ENDLESS)
    unbroken = sum(each.part.size for each in supply.taken if each.part.first.base_offset < first_missing)
    covers_bytes = unbroken == gap.size or (gap.ends_segment and unbroken > gap.size)
    if any(part.obstacle and not part.obstacle.may_cut for part in gap.rejected):
        return covers_bytes  # valid batches that may be the log's own go only for as many bytes
    return bool(supply.taken) and (not supply.missing or (gap.ends_segment and covers_bytes))


def _has_values(part: Batches) -> bool:
    """Whether it has more than tombstones, markers and emptied batches, which each cleaner drops in its own time."""
    with suppress(FormatError):
        for batch in (batch for run in part.runs() for batch in run.batches() if batch.position < part.end):
            if not batch.is_control and any(record.value is not None for record in iter_records(batch)):
                return True
    return False


def _copies_beside_open_transaction(evidence: Evidence, choices: Sequence[Choice]) -> bool:
    """Whether batches of transactions are copied into a log that may still lack the marker of one."""
    done = [each for each in choices if each.action is not GapAction.LEAVE]
    copied = [taken.part for each in done for taken in each.supply.taken]
    # A cut takes no marker, and after the end of the log no other marker can take the place of a lost one.
    unknown = [offsets for each in choices if each.action is not GapAction.CUT for offsets in each.missing]
    if not unknown or not any(part.is_transactional for part in copied):
        return False
    replaced = {part for each in done for part in each.gap.parts}
    target = [*copied, *(part for part in kept(evidence.parts) if part not in replaced)]
    starts, open_producers = sorted((each.first_offset for each in unknown), reverse=True), set[int]()
    for part in sorted(target, key=lambda part: part.first.base_offset):
        while starts and starts[-1] < part.first.base_offset:
            if open_producers:
                return True
            starts.pop()
        if not (starts and part.is_transactional):
            continue
        for batch in part.headers():
            if batch.is_control:
                open_producers.discard(batch.producer_id)
            elif batch.is_transactional and batch.record_count:
                open_producers.add(batch.producer_id)
    return False
