"""All the evidence on one partition's log, gathered and weighed: its own batches, its indexes, and the replicas."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path

from segments.disk.inventory import Partition
from segments.disk.segment import Segment
from segments.doctor.mend.fields import Bounds, EpochEvidence, mend_epochs, mend_offset
from segments.doctor.mend.part import Batches, Obstacle, Part, kept
from segments.doctor.mend.ranges import mend_range
from segments.doctor.plan.context import RepairContext
from segments.doctor.plan.log.chains import Chain, SegmentChains, Trust
from segments.doctor.plan.log.copies import LogCopy
from segments.doctor.plan.log.gaps import Gap, gaps_of
from segments.doctor.plan.log.outline import outline, unmended
from segments.doctor.plan.log.supply import AgreeingReplicas
from segments.doctor.plan.log.vote import vote, why_diverged
from segments.errors import SegscopeError
from segments.format.names import FileKind
from segments.format.snapshot import parse_snapshot

_NEEDING_REPLICAS = ("bad-epoch", "bad-records", "bad-epoch-history", "bad-checkpoint")
_OVERLAP = Obstacle(
    "offsets-overlap",
    "Nothing shows which of the valid batches are in the wrong place, so none is cut.",
    may_cut=False,
)
_DISPUTED = Obstacle(
    "replicas-disagree",
    "The copies are equally credible, so none of these batches is removed. `segscope compare` shows where they differ.",
    may_cut=False,
)


class Evidence:
    """Once it is made, each part of `own` is marked as sound, mended or rejected.

    `refused` holds each replica that is another log, with the reason.
    """

    def __init__(self, context: RepairContext) -> None:
        self.context = context
        self.own = LogCopy(context.partition, self._outline, self._suspects, compacted=context.compacted)
        self.refused: dict[Partition, str] = {}
        copies = list(self._same_logs()) if self._needs_replicas() else []
        vote([self.own, *copies])
        self.replicas = AgreeingReplicas(self.own, copies, transactional=self.is_transactional)
        for chain, rival in self.own.losers.items():
            self._reject(chain, rival)
        self._reject_unreadable()
        self._mend_fields()
        self._reject_crowded_out()

    @cached_property
    def parts(self) -> list[Part]:
        return [part for segment in self.own.segments for part in segment.parts]

    @property
    def troubled_replicas(self) -> set[Path]:
        """The folders of the offered copies that are refused, damaged, or lack offsets."""
        copies = [each.partition for each in self.replicas.copies if not each.is_whole]
        return {each.path for each in (*self.refused, *copies)}

    @cached_property
    def start(self) -> int:
        """The offset at which the log should begin on this disk. It is below the first segment if any was lost."""
        return expected_start(self.context, self.own.orphans)

    @cached_property
    def reached(self) -> int:
        """An offset that the log is known to have reached."""
        context = self.context
        found = [each.last_offset or 0 for each in context.flagged("missing-segment", "truncated-log")]
        return max([context.reached, *self.own.orphans[-1:], *(offset + 1 for offset in found)])

    @cached_property
    def is_transactional(self) -> bool:
        """Whether anything in the folder has ever seen a transaction."""
        partition = self.context.partition
        if any(part.is_transactional for part, _ in self.own.held):
            return True
        for file in partition.files_of(FileKind.PRODUCER_SNAPSHOT):
            with suppress(SegscopeError):
                if any(max(p.coordinator_epoch, p.current_txn_first_offset) >= 0 for p in file.parse(parse_snapshot)):
                    return True
        return any(file.size for file in partition.files_of(FileKind.TXN_INDEX))

    def _flagged(self, segment: Segment, *codes: str) -> set[int]:
        found = self._positions.get(segment.log.name, {})
        return {position for code in codes for position in found.get(code, ())}

    @cached_property
    def _positions(self) -> dict[str, dict[str, list[int]]]:
        """The positions of the findings, by file name and code."""
        positions: dict[str, dict[str, list[int]]] = {}
        for each in self.context.findings:
            if each.position is not None:
                positions.setdefault(each.path.name, {}).setdefault(each.code, []).append(each.position)
        return positions

    def _suspects(self, segment: Segment) -> Collection[int]:
        return self._flagged(segment, "bad-offset")

    def _outline(self, segment: Segment) -> Iterator[Part]:
        mend = partial(mend_range, allow_guess=self.context.request.allow_guess)
        alone = self._flagged(segment, "bad-offset", "bad-epoch", "bad-records")
        return outline(segment, mend, alone, at_gaps=not self.context.compacted)

    def _needs_replicas(self) -> bool:
        """Whether to read the replicas. They are read whole, so not where only an index or a snapshot is wrong."""
        has_gap = len(list(gaps_of(self.own, self.start, lambda part: not part.cause))) > 1
        is_troubled = has_gap or not all(segment.is_sound for segment in self.own.segments)
        is_harmed = any(part.cause for part in self.parts) or self.context.flagged(*_NEEDING_REPLICAS)
        return bool(is_troubled or is_harmed or may_lack_batches(self.context))

    def _same_logs(self) -> Iterator[LogCopy]:
        compacted = self.context.compacted
        for replica in self.context.sources:
            try:
                if not (why := self.context.why_other_topic(replica)):
                    parts = partial(outline, mend=unmended, at_gaps=not compacted)
                    copy = LogCopy(replica, parts, lambda segment: (), compacted=compacted)
                    if not (why := why_diverged(self.own, copy)):
                        yield copy
                        continue
            except (SegscopeError, OSError) as error:
                why = f"it cannot be read ({str(error).rstrip('.')})"
            self.refused[replica] = why

    def _home(self, chain: Chain) -> SegmentChains:
        return self._homes[chain.parts[0].segment]

    @cached_property
    def _homes(self) -> dict[Segment, SegmentChains]:
        return {each.segment: each for each in self.own.segments}

    def _reject(self, chain: Chain, rival: Chain | None) -> None:
        """Reject a chain that lost. It may be cut only if there is proof that it is not the log's own."""
        home = self._home(chain)
        if rival:
            why = f"overlaps {rival.offsets}, at byte {rival.first.position:,}"
            is_proved = chain.strength < Trust.VOUCHED <= rival.strength or self._is_duplicate(chain)
        elif chain.trust is Trust.DISPROVED:
            why, is_proved = chain.doubt, True
        else:
            why = "does not fit this segment"
            is_proved = chain.strength < Trust.VOUCHED and not chain.offsets.overlaps(home.bounds)
        # Where no byte is damaged, the batches may be right and the file's name wrong.
        obstacle = None if is_proved and home.is_damaged else _OVERLAP
        for part in chain.parts:
            part.reject(f"valid data with {chain.offsets} {why}", obstacle)

    def _is_duplicate(self, chain: Chain) -> bool:
        """Whether every batch of the chain also lies where it belongs."""
        for part in chain.parts:
            for batch in part.headers():
                holders = self.own.held_within(part.offsets._replace(first_offset=batch.base_offset))[:1]
                twin = holders[0].part.first_reaching(batch.base_offset) if holders else None
                if not twin or (twin.base_offset, twin.crc) != (batch.base_offset, batch.crc):
                    return False
        return True

    def _reject_unreadable(self) -> None:
        for part, chain in self.own.held:
            if chain.is_disputed:
                part.reject(f"valid data with {chain.offsets} {chain.doubt}", _DISPUTED)
            elif part.position in self._flagged(part.segment, "bad-records"):
                part.reject("its CRC matches, but its records cannot be read", None)
                part.is_unreadable = True

    def _mend_fields(self) -> None:
        context, allow_guess = self.context, self.context.request.allow_guess
        chains = (chain for home in self.own.segments if home.is_damaged for chain in home.chains)
        unconfirmed = {part for chain in chains if chain.strength < Trust.ANCHORED for part in chain.parts}
        for home in self.own.segments:
            lone = {chain.parts[0] for chain in home.chains if chain.is_single and chain in self.own.losers}
            is_last = home.limit is None
            bounds = Bounds(context.end if is_last else home.limit, is_last or not context.compacted)
            for number, part in enumerate(home.parts):
                if part in lone:
                    mend_offset(home.parts, number, bounds, home.index, unconfirmed, allow_guess=allow_guess)
        suspects = {part for part in self.parts if part.position in self._flagged(part.segment, "bad-epoch")}
        current = context.assignment.leader_epoch if context.assignment else None
        indexes = {home.segment: home.index for home in self.own.segments}
        evidence = EpochEvidence(context.history, current, suspects, indexes, unconfirmed)
        mend_epochs(self.parts, evidence, allow_guess=allow_guess)

    def _reject_crowded_out(self) -> None:
        """Reject each unconfirmed chain before which the replicas have more bytes than there is room for."""
        weak = {
            (chain.parts[0].segment, chain.first.position): chain
            for _, chain in self.own.held
            if chain.strength < Trust.VOUCHED
        }
        alike = [each for each in self.replicas.copies if each.cleaned_to == self.own.cleaned_to]
        while weak and alike:
            gaps = [*(gap for gap in gaps_of(self.own, self.start, is_kept) if gap.parts), *self._skipped_heads()]
            before = [(gap, weak[gap.segment, gap.end]) for gap in gaps if (gap.segment, gap.end) in weak]
            crowded = [chain for gap, chain in before if self.replicas.supply(gap, gap.offsets, alike).size > gap.size]
            if not crowded:
                return
            for chain in crowded:
                del weak[chain.parts[0].segment, chain.first.position]
                for part in chain.parts:
                    part.reject(f"valid data with {chain.offsets} lies where the replicas have other batches", _OVERLAP)

    def _skipped_heads(self) -> Iterator[Gap]:
        """For each segment whose first batch is not at its base offset, the offsets before that batch."""
        for home in self.own.segments:
            for part in kept(home.parts[:1]):
                if home.segment.base_offset < part.first.base_offset:
                    yield Gap(home, 0, (), None, part.first, home.segment.base_offset, part.first.base_offset)


def is_kept(part: Batches) -> bool:
    return not part.is_rejected


def expected_start(context: RepairContext, orphans: Collection[int] = ()) -> int:
    """Where the log should begin on this disk. Retention moves the epoch history's start, and a lost file does not."""
    partition = context.partition
    first_base = partition.segments[0].base_offset if partition.segments else None
    rows = [entry.start_offset for entry in context.history.entries[:1]]
    start = max([context.deleted_below, *rows])
    if first_base is not None and (start >= first_base or not rows or context.is_metadata):
        return first_base
    if witnessed := [base for base in orphans if first_base is None or base < first_base]:
        return max((base for base in witnessed if base <= start), default=start)
    if first_base is None:
        return start
    # After a crash, the files of a deletion may be the only sign of it.
    leaving = (Segment(file) for file in partition.files.values() if file.kind is FileKind.LOG and file.stage)
    is_deleting = any(each.next_offset > start for each in leaving)
    return first_base if is_deleting or context.config.remote_storage_enable else start


def may_lack_batches(context: RepairContext) -> bool:
    """Whether a replica may have batches that this copy has lost without a trace. It reads only the ends of files."""
    segments = context.partition.segments
    if not context.sources or context.partition.stage:
        return False
    if not segments or expected_start(context) < segments[0].base_offset:
        return True
    if any(each.next_offset < following.base_offset for each, following in pairwise(segments)):
        return True
    end = context.partition.log_end_offset
    return end != context.end and any(_may_go_beyond(each, end) for each in context.sources)


def _may_go_beyond(replica: Partition, end: int) -> bool:
    return replica.log_end_offset > end or any(segment.tail.damage for segment in replica.segments[-1:])
