"""One partition's `.log` files as they will be, with a step for each change and a reason for each thing left alone."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

from segments import units
from segments.doctor.findings.finding import Finding, Severity
from segments.doctor.mend.part import Batches, kept
from segments.doctor.offsets import Offsets, offsets_of, ranges_text, without
from segments.doctor.plan.context import RepairContext
from segments.doctor.plan.log import cut
from segments.doctor.plan.log.chains import Chain, SegmentChains, Trust
from segments.doctor.plan.log.choose import Choice, GapAction, choose
from segments.doctor.plan.log.copies import LogCopy
from segments.doctor.plan.log.draft import Draft, fill
from segments.doctor.plan.log.evidence import Evidence
from segments.doctor.plan.log.gaps import Gap
from segments.doctor.plan.result import Step, Unrepaired, Work
from segments.format.batch import Trait
from segments.format.names import INDEX_KINDS, parse_file_name, segment_file_name

HOLES = ("missing-segment", "truncated-log", "offset-gap")
_CLEANED_ELSEWHERE = "The replica is compacted to another point, so a key that was deleted may come back."


class LogRepair:
    """`drafts` and `target` are the log as it will be: by segment, and as parts in the order of their offsets.

    `broken` and `still_broken` are the offsets that no consumer can read, before the repair and after it.
    """

    def __init__(self, context: RepairContext) -> None:
        self.context = context
        self.evidence = evidence = Evidence(context)
        self.work = Work()
        self.drafts = {each.base_offset: Draft(each.base_offset, each) for each in context.partition.segments}
        self.broken: list[Offsets] = []
        self.still_broken: list[Offsets] = []
        self._filled: list[Offsets] = []
        self._torn = {(each.path, each.position): each.severity for each in context.flagged("torn-tail")}
        replica = "another" if context.request.replicas else "a healthy"
        self._from = f"Copy the batches from {replica} replica with --from, or restore the file from a backup."

        choices = choose(evidence)
        done = [each for each in choices if each.action is not GapAction.LEAVE]
        for choice in choices:
            if choice.action is GapAction.LEAVE:
                self._leave(choice)
            else:
                self._carry_out(choice)
        replaced = {part for each in done for part in each.gap.parts}
        staying = [part for part in kept(evidence.parts) if part not in replaced]
        for part in staying:
            if part.cause:
                self._mend(part)
        copied = [taken.part for each in done for taken in each.supply.taken]
        self.target = sorted([*staying, *copied], key=lambda part: part.first.base_offset)
        self.work.unrepaired += [*self._unconfirmed(choices), *self._notes_on_replicas()]
        self.work.steps.sort(key=lambda step: (step.path, step.position or 0))
        self.drafts = dict(sorted(self.drafts.items()))

    @property
    def end(self) -> int:
        """The log end offset after the repair."""
        ends = [part.last.last_offset + 1 for part in self.target[-1:]]
        staying = [each.last_offset + 1 for each in self.still_broken if each.last_offset is not None]
        return max([0, *self.drafts, *ends, *staying])

    @property
    def has_seen_transactions(self) -> bool:
        """Whether any batch, here or copied, or any other file of the folder tells of a transaction."""
        parts = (part for part in (*self.evidence.parts, *self.target) if isinstance(part, Batches))
        return self.evidence.is_transactional or any(p.traits & (Trait.TRANSACTIONAL | Trait.CONTROL) for p in parts)

    def rebuilds(self, path: Path) -> bool:
        """Whether this index is built anew from a segment that will be whole."""
        name = parse_file_name(path.name)
        draft = self.drafts.get(name.base_offset) if name.base_offset is not None and not name.stage else None
        return name.kind in INDEX_KINDS and draft is not None and draft.touched and not draft.damaged

    def explains(self, finding: Finding) -> bool:
        """Whether the plan repairs this finding about the log, or names it itself."""
        if finding.code in HOLES and (hole := offsets_of(finding)) and any(map(hole.overlaps, self._filled)):
            return True
        # The check sees a misplaced batch from both sides, and may blame the next file for it.
        if finding.code in ("offsets-overlap", "offset-below-base") and self._flaws:
            return True
        epochs = (part.first.leader_epoch for part in self.target)
        if finding.code == "bad-epoch" and self._flaws and all(a <= b for a, b in pairwise(epochs)):
            return True
        flaws = self._flaws.get(finding.path, [])
        if finding.position is None:
            return bool(flaws)
        following = bisect_right(flaws, finding.position, key=lambda flaw: flaw[0])
        return following > 0 and finding.position <= flaws[following - 1][1]

    @cached_property
    def _flaws(self) -> dict[Path, list[tuple[int, int]]]:
        flaws: dict[Path, list[tuple[int, int]]] = {}
        for part in self.evidence.parts:
            if part.cause:
                flaws.setdefault(part.segment.log.path, []).append((part.position, part.end))
        return flaws

    def _reasons(self, choice: Choice | None = None) -> list[str]:
        """Why the replicas do not help."""
        if self.context.request.replicas and not self.context.sources:
            return [f"--from has no copy of {self.context.partition.name} but this one."]
        refusals = [f"{each.path} cannot be copied from: {why}." for each, why in self.evidence.refused.items()]
        return [*refusals, *(choice.supply.reasons if choice else ())]

    def _carry_out(self, choice: Choice) -> None:
        gap, amount = choice.gap, units.plural(choice.gap.size, "byte")
        path, position = fill(self.drafts, gap, choice.supply, self.evidence.own)
        place = Step("", path, "", None, position, gap.size)
        self.work.steps += self._copy_steps(choice, place)
        self._filled.append(gap.offsets)
        if choice.action is GapAction.TRIM:
            message = f"Remove {amount} without a whole record. {choice.why}"
            self.work.steps.append(place._replace(code="trim", message=message))
            self.work.unrepaired += self._unflushed_end(gap, path)
        elif choice.action is GapAction.CUT:
            self.broken += choice.missing
            lost = Offsets(choice.missing[0].first_offset, choice.missing[-1].last_offset) if choice.missing else None
            follows = "" if gap.limit is None else " All that follows keeps its offsets."
            message = f"Cut out {amount}, where {gap.parts[0].cause}.{follows}"
            warnings = (*self._reasons(choice), *cut.cut_warnings(gap, self.context, lost))
            self.work.steps.append(place._replace(code="cut", message=message, warnings=warnings, **_fields(lost)))
        else:
            self._name_holes(choice, "error")

    def _unflushed_end(self, gap: Gap, path: Path) -> Iterator[Unrepaired]:
        """The note that the replicas were asked in vain for what a crash may have taken from the log's end."""
        context = self.context
        if gap.limit is None and context.end is None and context.request.replicas and not context.config.preallocate:
            message = (
                f"Records with {gap.offsets} may have been written here and not flushed. No checkpoint covers them, "
                "and no replica has them."
            )
            advice = "If producers write to this topic with acks=1, check whether they must send records again."
            yield Unrepaired("unflushed-end", path, message, advice, "note", **_fields(gap.offsets))

    def _copy_steps(self, choice: Choice, place: Step) -> Iterator[Step]:
        """A step for each stretch of the gap that one replica supplies."""
        gap, cleaned_to = choice.gap, self.evidence.own.cleaned_to
        why = f"Here {gap.parts[0].cause}." if gap.parts else "The log lacks them."
        for replica, group in groupby(choice.supply.taken, lambda each: each.replica):
            parts = [each.part for each in group]
            offsets, source = Offsets(parts[0].first.base_offset, parts[-1].last.last_offset), replica.partition.path
            self.broken.append(offsets)
            step = place._replace(code="copy-from-replica", message=f"Copy {offsets} from {source}. {why}")
            is_cleaned = offsets.first_offset < max(replica.cleaned_to, cleaned_to)
            if is_cleaned and replica.cleaned_to != cleaned_to and choice.supply.size != gap.size:
                step = step._replace(warnings=(_CLEANED_ELSEWHERE,))
            yield step._replace(source=source, **_fields(offsets))

    def _name_holes(self, choice: Choice, severity: Severity) -> None:
        for offsets in choice.missing:
            message = " ".join([f"The log lacks {offsets}, and no replica supplies them.", *self._reasons(choice)])
            path = self.context.partition.path / segment_file_name(offsets.first_offset)
            hole = Unrepaired("replica-unfit", path, message, self._from, severity)
            self.work.unrepaired.append(hole._replace(**_fields(offsets)))

    def _leave(self, choice: Choice) -> None:
        gap, ban = choice.gap, choice.obstacle
        if not gap.parts:
            self._name_holes(choice, "warning")  # the check has the error, where a file shows that records were here
            return
        draft, path = self.drafts[gap.segment.base_offset], gap.segment.log.path
        draft.damaged = True
        draft.disordered |= any(not part.is_unreadable for part in gap.rejected)
        self.broken += choice.missing
        self.still_broken += choice.missing
        obstacles = list(dict.fromkeys([*(part.obstacle for part in gap.parts), ban]))
        code = ban.code if ban else next((each.code for each in obstacles if each and each.needs), "needs-loss")
        needs = [each.needs for each in obstacles if each and each.needs]
        advice = ["--allow-guess mends it."] if "--allow-guess" in needs else []
        if code not in ("read-error", "over-limit"):
            needs, advice = [*needs, "--from"], [*advice, self._from]
        if not ban:
            lost = choice.supply.missing if choice.supply.taken else choice.missing
            needs.append("--allow-loss")
            advice.append(f"--allow-loss cuts it out, and loses {ranges_text(lost) if lost else 'its records'} alone.")
        words = [f"Here {gap.parts[0].cause}.", *(each.message for each in obstacles if each), *self._reasons(choice)]
        # Such as half a batch after a crash, which the broker cuts off itself.
        torn = self._torn.get((path, gap.position))
        severity = torn if torn and self.evidence.reached <= gap.first_offset else "error"
        left = Unrepaired(code, path, " ".join(words), " ".join(advice), severity, None, gap.position, gap.size)
        offsets = _fields(choice.missing[0] if choice.missing else None)
        self.work.unrepaired.append(left._replace(needs=_flags(*needs), **offsets))

    def _mend(self, part: Batches) -> None:
        path, draft = part.segment.log.path, self.drafts[part.segment.base_offset]
        place, reasons = (None, part.position, part.size, *part.offsets), self._reasons()
        for mend in part.mends:
            draft.edit(mend.patch.edit)
            self.work.steps.append(Step(mend.code, path, mend.message, *place, odds=mend.odds, warnings=tuple(reasons)))
        if any(mend.code != "restore-epoch" for mend in part.mends):
            self.broken.append(part.offsets)
        if obstacle := part.obstacle:
            message = " ".join([f"Here {part.cause}.", obstacle.message, *reasons])
            needs = tuple(filter(None, (obstacle.needs, "--from")))
            self.work.unrepaired.append(Unrepaired(obstacle.code, path, message, self._from, "warning", *place, needs))

    def _unconfirmed(self, choices: list[Choice]) -> Iterator[Unrepaired]:
        """The batches that stay between damage, though nothing shows that they are this partition's."""
        exact = [each.gap for each in choices if each.action is GapAction.COPY and each.supply.size == each.gap.size]
        proved = {(gap.segment, position) for gap in exact for position in (gap.position, gap.end)}
        open_ended = [each.gap for each in choices if each.gap.parts and each.action is not GapAction.TRIM]
        exposed = {gap.segment for gap in open_ended if (gap.segment, gap.position) not in proved}
        exposed |= {home.segment for home in self.evidence.own.segments if self._skips_uncleaned_head(home)}
        needed = Trust.VOUCHED if self.context.request.replicas else Trust.ANCHORED

        def is_doubtful(chain: Chain) -> bool:
            edges = {(chain.parts[0].segment, position) for position in (chain.first.position, chain.last.end)}
            return chain.strength < needed and not edges & proved

        held = dict.fromkeys(chain for part, chain in self.evidence.own.held if not part.is_rejected)
        for home in (each for each in self.evidence.own.segments if each.segment in exposed):
            chains = [chain for chain in home.chains if chain in held]
            for number, chain in enumerate(chains):
                if is_doubtful(chain):
                    yield self._doubt(chain, home.room_of(chains, number) if home.compacted else chain.offsets)

    def _skips_uncleaned_head(self, home: SegmentChains) -> bool:
        """Whether a damaged segment starts with a higher offset than its name and the cleaner can explain."""
        explained = max(home.segment.base_offset, self.evidence.own.cleaned_to)
        return home.is_damaged and any(part.first.base_offset > explained for part in kept(home.parts[:1]))

    def _doubt(self, chain: Chain, offsets: Offsets) -> Unrepaired:
        """`offsets` are those of the batches that may be lost, if the chain has taken their place."""
        message = (
            f"The batches with {chain.offsets} are valid and stay. But they lie beside damage, and "
            "neither an index nor a replica confirms them, so they may be a stale block of another file."
        )
        if offsets != chain.offsets:
            message += f" It would then have replaced records with {offsets}."
        advice = "Read these records, or compare them with a replica: `segscope compare`."
        place = (None, chain.first.position, chain.size, *offsets)
        return Unrepaired("unconfirmed-batches", chain.parts[0].segment.log.path, message, advice, "warning", *place)

    def _notes_on_replicas(self) -> Iterator[Unrepaired]:
        context, path = self.context, self.context.partition.path
        for replica, why in self.evidence.refused.items():
            advice = "Run `segscope compare` on both copies, and decide which one to keep."
            yield Unrepaired("replica-refused", path, f"{replica.path} is not used: {why}.", advice, "warning")
        if context.end is not None or context.is_metadata:
            return
        # A follower may lag. But without a clean stop, nothing tells that from an end that was lost without a trace.
        named = [each.offsets for each in self.work.unrepaired if each.offsets]
        for ahead in without(map(self._beyond_end, self.evidence.replicas.copies), named):
            message = f"A replica goes on beyond this copy, with {ahead}. Nothing shows that this copy had them."
            advice = "Start the replica that is ahead first: this copy then fetches what it has."
            yield Unrepaired("replica-ahead", path, message, advice, "note", **_fields(ahead))

    def _beyond_end(self, replica: LogCopy) -> Offsets:
        """The offsets that a replica has after this log's end, or may have had in damaged bytes at its own end."""
        last = replica.held_within(Offsets(0, replica.end - 1))[-1:]
        home = replica.segments[-1].segment if replica.segments else None
        damaged = (home.size if home else 0) - sum(part.end for part, _ in last if part.segment is home)
        firsts = ((part, part.first_reaching(replica.end)) for part in self.target)
        ours = sum(part.end - first.position for part, first in firsts if first)
        return Offsets(self.end, None if damaged > ours else replica.end - 1)


@cache
def _flags(*flags: str) -> tuple[str, ...]:
    """Each flag once. Thousands of damaged places share the result."""
    return tuple(dict.fromkeys(flags))


def _fields(offsets: Offsets | None) -> dict[str, Any]:
    """The fields of a step, or of something unrepaired, that hold these offsets."""
    return offsets._asdict() if offsets else {}
