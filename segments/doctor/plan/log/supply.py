"""What the replicas have for a gap: each batch from whichever has it, and the offsets that none can speak for."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from segments.doctor.mend.part import Batches
from segments.doctor.offsets import Offsets, ranges_text, without
from segments.doctor.plan.log.chains import Trust
from segments.doctor.plan.log.copies import LogCopy
from segments.doctor.plan.log.gaps import Gap
from segments.format.batch import Batch


class Taken(NamedTuple):
    replica: LogCopy
    part: Batches


class Supply(NamedTuple):
    """`missing` holds the offsets that were neither found nor shown to be compacted away; `reasons` says why."""

    taken: Sequence[Taken] = ()
    missing: Sequence[Offsets] = ()
    reasons: Sequence[str] = ()

    @property
    def size(self) -> int:
        return sum(each.part.size for each in self.taken)

    @property
    def offsets(self) -> Offsets:
        return Offsets(self.taken[0].part.first.base_offset, self.taken[-1].part.last.last_offset)


class AgreeingReplicas:
    """The replicas that hold the same log as `own`."""

    def __init__(self, own: LogCopy, replicas: Sequence[LogCopy], *, transactional: bool) -> None:
        self._own = own
        self._transactional = transactional
        # A replica that is compacted to the same point has the very batches that were here.
        self.copies = sorted(replicas, key=lambda each: abs(each.cleaned_to - own.cleaned_to))

    def supply(self, gap: Gap, wanted: Offsets, replicas: Sequence[LogCopy]) -> Supply:
        """The batches for the `wanted` offsets of a gap. Doubtful ones are taken only if they fill it exactly."""
        sure = self._gather(gap, wanted, replicas, doubtful=False)
        if sure.missing and gap.size > sure.size:
            more = self._gather(gap, wanted, replicas, doubtful=True)
            return more if more.size == gap.size else sure
        return sure

    def _gather(self, gap: Gap, wanted: Offsets, replicas: Sequence[LogCopy], *, doubtful: bool) -> Supply:
        taken: list[Taken] = []
        missing, reasons = without([wanted], []), []
        for replica in replicas:
            covered, objections = [], []
            for offsets in missing:
                for part, chain in replica.held_within(offsets):
                    if chain.is_disputed or (chain.strength < Trust.VOUCHED and not doubtful):
                        objections.append(f"nothing confirms its {part.offsets}, which lie beside damage")
                    elif objection := self._objection(gap, replica, part, doubtful=doubtful):
                        objections.append(objection)
                    else:
                        inside, span = _inside(part, offsets, starts_log=gap.before is None)
                        taken += [Taken(replica, inside)] if inside else []
                        covered.append(span)
                if replica.compacted and (doubtful or self._is_cleaned_alike(replica, offsets)):
                    covered += _skipped(replica, offsets)
            missing = without(missing, covered)
            why = objections[0] if objections else f"it has no sound batch for {ranges_text(missing, 3)}"
            reasons.append(f"{replica.partition.path} cannot supply all of it: {why}.")
        taken.sort(key=lambda each: each.part.first.base_offset)
        boundaries = (each for replica in replicas for each in self._between_segments(gap, replica, wanted, taken))
        missing = without(missing, boundaries)
        return Supply(taken, missing, reasons if missing else ())

    def _objection(self, gap: Gap, replica: LogCopy, part: Batches, *, doubtful: bool) -> str | None:
        batch = part.first
        expected = self._own.history.epoch_at(max(batch.last_offset, gap.first_offset))
        low = gap.before.leader_epoch if gap.before else -1
        if gap.after:
            high = gap.after.leader_epoch
        elif gap.before and expected is None:
            high = low  # at the end of a log without a history, a higher epoch may be another leader's
        else:
            high = batch.leader_epoch
        # A follower that fetched a compacted log has seen each epoch start later than it did.
        is_recorded = expected is None or batch.last_offset < self._own.cleaned_to or expected == batch.leader_epoch
        fits = is_recorded if expected is not None and not self._own.cleaned_to else low <= batch.leader_epoch <= high
        if batch.magic == 2 and not (fits and is_recorded):
            ours = low if expected is None else expected
            return f"at offset {batch.base_offset} it has leader epoch {batch.leader_epoch}, and this copy had {ours}"
        if any(each.first.crc == batch.crc for each in gap.rejected if each.is_unreadable):
            return f"its batch at offset {batch.base_offset} cannot be read either"
        if not doubtful and not self._is_cleaned_alike(replica, part.offsets):
            return "it is compacted to another point, which could part a transaction from its marker"
        return None

    def _is_cleaned_alike(self, replica: LogCopy, offsets: Offsets) -> bool:
        """One cleaner may have dropped a marker whose records the other still has."""
        points = replica.cleaned_to, self._own.cleaned_to
        return not self._transactional or points[0] == points[1] or offsets.first_offset >= max(points)

    def _between_segments(
        self, gap: Gap, replica: LogCopy, wanted: Offsets, taken: Sequence[Taken]
    ) -> Iterator[Offsets]:
        """The offsets that a compacted replica skips at the ends of segments, unless it may have lost them itself."""
        if not replica.compacted:
            return
        for segment in replica.segments:
            last = segment.parts[-1] if segment.parts else None
            if segment.limit is None or not segment.bounds.overlaps(wanted):
                continue
            if last and not any(each.part is last for each in replica.held_within(segment.bounds)[-1:]):
                continue
            first = last.last.last_offset + 1 if isinstance(last, Batches) else segment.segment.base_offset
            skipped = Offsets(first, min(segment.limit, replica.cleaned_to) - 1)
            is_refuted = any(each.part.offsets.overlaps(skipped) for each in taken)
            # A segment can vanish with its indexes. Only a cleaner that came further explains what this copy still had.
            if gap.home and replica.cleaned_to <= self._own.cleaned_to:
                is_refuted |= self._own.shows_loss(gap.home, skipped)
            if not is_refuted and not replica.shows_loss(segment, skipped) and self._is_cleaned_alike(replica, skipped):
                yield skipped


def _inside(part: Batches, offsets: Offsets, *, starts_log: bool) -> tuple[Batches | None, Offsets]:
    """The batches of a part that lie wholly within `offsets`, and the offsets that the part speaks for."""
    top = part.last.last_offset if offsets.last_offset is None else offsets.last_offset
    first: Batch | None = part.first_reaching(offsets.first_offset)
    last, beyond = part.last_ending_by(top), part.first_reaching(top + 1)
    low, high = part.first.base_offset, part.last.last_offset
    # A compacted log may start in the middle of a batch. Anywhere else, a batch across the edge is not for this gap.
    if first and first.base_offset < offsets.first_offset and not starts_log:
        low, first = first.last_offset + 1, part.first_reaching(first.last_offset + 1)
    if beyond:
        high = beyond.base_offset - 1
    inside = part.narrowed(first, last) if first and last and first.position <= last.position else None
    return inside, Offsets(low, high)


def _skipped(replica: LogCopy, offsets: Offsets) -> Iterator[Offsets]:
    """The offsets that a compacted replica skips between two trusted parts, or before a segment's first."""
    number = replica.number_reaching(offsets.first_offset)
    for at in range(number, min(number + len(replica.held_within(offsets)) + 1, len(replica.held))):
        part, chain = replica.held[at]
        if chain.strength >= Trust.VOUCHED:
            yield Offsets(replica.first_accounted_for(at), part.first.base_offset - 1)
