"""One partition's plan, and how it compares with a plain restart."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from shlex import quote

from segments.disk.loading import PartitionFolder
from segments.doctor.changes import Commit
from segments.doctor.findings import Finding, names_text
from segments.doctor.forecast_result import Loss
from segments.doctor.plan import folder
from segments.doctor.plan.case import Case
from segments.doctor.plan.indexes import plan_segments
from segments.doctor.plan.log import HOLES, LogRepair
from segments.doctor.plan.result import Advice, Offsets, Outlook, Unrepaired, Work, merged, without
from segments.errors import SegscopeError
from segments.format import names
from segments.format.source import Source
from segments.policy.recovery import plan_load
from segments.replay.survey import Survey

_PENDING_SWAP = (
    "A compaction was interrupted after it had begun to delete the old segments, so its .swap files must stay, "
    "and the log cannot be rewritten beside them."
)


class PartitionPlan:
    def __init__(self, case: Case) -> None:
        self.case = case
        self.log = LogRepair(case)
        self.work = Work()
        self.log_end = case.partition.log_end_offset  # after the repair
        try:
            self._plan()
        except (SegscopeError, OSError) as error:
            code, why = (error.code, error.message) if isinstance(error, SegscopeError) else ("unreadable", f"{error}.")
            advice = "Fetch the partition from another replica, or restore it from a backup."
            self.work = Work(
                unrepaired=[Unrepaired(code, case.partition.path, f"{why} The folder is left alone.", advice)]
            )
            self.log.still_broken, self.log.parts, self.log.filled_holes = self.log.broken, [], []
            self.log_end = case.partition.log_end_offset

    def _plan(self) -> None:
        case, log, partition = self.case, self.log, self.case.partition
        if partition.listing.error:
            raise partition.listing.error
        if hidden := [name for name in partition.listing.links + partition.listing.special if name[:1].isdigit()]:
            raise SegscopeError("linked-file", f"{names_text(hidden, 3)}: only regular files are repaired.")
        leftovers, body = folder.Leftovers(case), log.work
        if partition.segments:
            log.plan()
            self.log_end = self._end_after()
            plan_segments(case, list(log.drafts.values()), self.log_end, body)
        rewrites = any(draft.is_rewritten for draft in log.drafts.values())
        if rewrites and not leftovers.can_go:
            raise SegscopeError("pending-swap", _PENDING_SWAP)
        if leftovers.are_lone_indexes and not rewrites:
            leftovers.move_away(body)  # once their indexes are rebuilt
        elif rewrites or (case.flagged("bad-swap") and leftovers.can_go):
            if leftovers.are_lone_indexes:
                message = "An interrupted repair left .swap files. Undo it first, or let a broker's start finish it."
                raise SegscopeError("pending-swap", message)
            leftovers.move_away(self.work)
        if not any(draft.copied for draft in log.drafts.values()) or case.is_flagged(names.LEADER_EPOCHS):
            folder.plan_epochs(case, log.parts, self.log_end, body)
        for each in case.flagged("bad-metadata-snapshot", "bad-bootstrap-checkpoint"):
            file = partition.files.get(each.path.name)
            if file and (change := folder.mended_snapshot(file, body, allow_guess=case.request.allow_guess)):
                body.commits.append(case.commit(change))
        latest_epoch = max((part.last.leader_epoch for part in log.parts if part.last), default=-1)
        folder.plan_topic_id(case, latest_epoch, body)
        folder.plan_misnamed(case, body)
        self.work.extend(body, case.broker.id)

    def _end_after(self) -> int:
        log = self.log
        ends = [part.last.last_offset + 1 for part in log.parts if part.last]
        copied = [step.last_offset + 1 for step in log.work.steps if step.source and step.last_offset is not None]
        staying = [each.last_offset + 1 for each in log.still_broken if each.last_offset is not None]
        return max(max(log.drafts), *ends[-1:], *copied, *staying, 0)

    def explains(self, finding: Finding) -> bool:
        """Whether the plan repairs this finding, or has named it already."""
        if finding.code in HOLES:
            return any(hole.first_offset == finding.first_offset for hole in self.log.filled_holes)
        if finding.code == "missing-snapshot":
            return any(step.code == "rebuild-snapshot" for step in self.work.steps)
        if finding.path.name.endswith(".log") and finding.code != "wrong-owner":
            return self.log.explains(finding.path, finding.position)
        return False

    def outlook(self, losses: Sequence[Loss], checkpoints: dict[str, int]) -> Outlook:
        """`checkpoints` holds this partition's rows as they will be."""
        case, partition, log = self.case, self.case.partition, self.log
        lost = merged(each for step in self.work.steps for each in step.loses)
        known = [each.last_offset + 1 for each in (*lost, *log.broken) if each.last_offset is not None]
        end = max([self.log_end, *known])

        def bounded(ranges: Sequence[Offsets]) -> tuple[Offsets, ...]:
            """A wrong offset can claim any number, and what lies below the log start is gone already."""
            limit = max(end, case.reached) - 1
            clipped = [Offsets(a, b if a > limit else limit if b is None else min(b, limit)) for a, b in ranges]
            return without(
                clipped, [Offsets(-1, partition.log_start_offset - 1)] if partition.log_start_offset <= end else []
            )

        restart = bounded([Offsets(loss.first_offset, loss.last_offset) for loss in losses])
        at_risk = any(each.severity == "error" for each in self.work.unrepaired)
        after = bounded(list(self._dropped_at_start(checkpoints, end))) if at_risk else ()
        start = (
            min(partition.log_start_offset, end) if partition.log_start_offset <= end else min(log.drafts, default=0)
        )
        unreadable = (without(bounded(log.broken), restart), lost, without(bounded(log.still_broken), after))
        return Outlook(case.broker.id, partition.path, *partition.key, start, end, restart, *unreadable, after)

    def _dropped_at_start(self, checkpoints: dict[str, int], end: int) -> Iterator[Offsets]:
        case, bases = self.case, list(self.log.drafts)
        clean = case.partition.log_dir.clean_shutdown and not case.is_metadata
        plan = plan_load(
            _Repaired(case, self.work.commits),
            "running" if case.broker.running and not case.is_metadata else "clean" if clean else "unclean",
            case.config,
            recovery_point=checkpoints.get(names.RECOVERY_POINTS, 0),
            log_start_offset=checkpoints.get(names.LOG_START_OFFSETS, 0),
        )
        for cut in plan.cuts:
            limit = (
                min([*bases[bisect_right(bases, int(cut.name[:20])) :][:1], end]) if cut.name[:20].isdigit() else end
            )
            if cut.kind != "replaced" and cut.first_offset < limit:
                yield Offsets(cut.first_offset, limit - 1)

    def advice(self, troubled: set[object]) -> Iterator[Advice]:
        """Fetching the partition again loses nothing and needs no repair, so it comes first."""
        case, partition = self.case, self.case.partition
        harmed = self.log.broken or case.flagged("missing-segment", "truncated-log", "offsets-overlap", "bad-epoch")
        if not harmed or partition.stage:
            return
        sound = [copy for copy in case.siblings if copy.path not in troubled]
        unsound = {copy.log_dir.broker.id for copy in case.siblings if copy.path in troubled}
        in_sync = [each for each in case.others_in_sync if each not in unsound]
        aside = (
            f"stop this broker, set this copy aside (mv {quote(str(partition.path))} to a place outside the log dirs), "
            "and start the broker: it will fetch the partition again"
        )
        if in_sync:
            who = f"Broker {in_sync[0]} is" if len(in_sync) == 1 else f"Brokers {', '.join(map(str, in_sync))} are"
            state = f"{who} in sync for {partition.name}, by the metadata at hand."
            message = f"{state} Make sure that this is still so; then {aside}."
            yield Advice("fetch-again", case.broker.id, partition.path, message)
        elif case.assignment is None and not case.is_metadata and (sound or case.sources):
            message = f"If kafka-topics.sh --describe shows another replica of {partition.name} in sync: {aside}."
            yield Advice("fetch-again", case.broker.id, partition.path, message)
        if sound and not case.sources and (self.work.unrepaired or any(step.loses for step in self.work.steps)):
            message = f"Another copy of {partition.name} is at hand: add --from {quote(str(sound[0].path))}"
            yield Advice("copy-from", case.broker.id, partition.path, message)


class _Repaired:
    """The folder as it will be, for Kafka's rules of loading."""

    def __init__(self, case: Case, commits: Sequence[Commit]) -> None:
        self._folder = PartitionFolder(case.partition)
        self._changes = {change.name: change for commit in commits for change in commit.changes}
        kept = {name: size for name, size in self._folder.sizes.items() if name not in self._changes}
        self.sizes = kept | {name: change.size for name, change in self._changes.items() if change.content}

    def open(self, name: str) -> AbstractContextManager[Source]:
        change = self._changes.get(name)
        return change.content() if change and change.content else self._folder.open(name)

    def survey(self, name: str) -> Survey | None:
        return None
