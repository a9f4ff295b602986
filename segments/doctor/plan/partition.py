"""One partition's plan, approved by the verifier, and the advice that goes with it."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from segments.disk.inventory import Partition
from segments.doctor.changes import Commit
from segments.doctor.findings.finding import Finding
from segments.doctor.offsets import Offsets, merged, offsets_of, without
from segments.doctor.plan import folder
from segments.doctor.plan.context import RepairContext
from segments.doctor.plan.epochs import plan_epochs
from segments.doctor.plan.indexes import plan_segments
from segments.doctor.plan.log.repair import HOLES, LogRepair
from segments.doctor.plan.result import Advice, Step, Unrepaired, Work
from segments.doctor.plan.topic_id import plan_topic_id
from segments.doctor.verify.proposal import Approval, Proposal
from segments.doctor.verify.run import verify
from segments.errors import SegscopeError
from segments.format.shell import shell_line
from segments.units import names_text

_PENDING_SWAP = (
    "A compaction was interrupted after it had begun to delete the old segments, so its .swap files must stay, "
    "and the log cannot be rewritten beside them."
)
_FETCH_AGAIN = "Fetch the partition from another replica, or restore it from a backup."
_ADVICE = {
    "unreadable": "Run the repair as the broker's user, or as root.",
    "interrupted-repair": "Run `segscope undo` on its backup, and then repair again.",
}


class PartitionPlan(NamedTuple):
    """What is kept of a partition's planning. The evidence of thousands of partitions would not fit in memory.

    `broken` and `still_broken` are the offsets that no consumer can read, before the repair and after it.
    `bases` and `log_end` describe the log after the repair.
    """

    partition: Partition
    steps: tuple[Step, ...]
    unrepaired: tuple[Unrepaired, ...]
    commits: tuple[Commit, ...]
    proposal: Proposal | None  # where files are to change
    broken: tuple[Offsets, ...]
    still_broken: tuple[Offsets, ...]
    lacking: tuple[Offsets, ...]  # gone without any damaged byte, and not brought back
    bases: tuple[int, ...]
    log_end: int
    unexplained: tuple[Finding, ...]  # the findings that it neither repairs nor names
    advice: tuple[Advice, ...]

    @property
    def lacks_end(self) -> bool:
        """Whether the log will still stop before an offset that it is shown to have reached."""
        return any(each.top >= self.log_end for each in self.lacking)


class PartitionPlanner:
    """Makes one partition's plan."""

    def __init__(self, context: RepairContext) -> None:
        self.context = context
        self.work = Work()
        self.proposal: Proposal | None = None
        self.broken: list[Offsets] = []
        self.still_broken: list[Offsets] = []
        self.bases = [segment.base_offset for segment in context.partition.segments]
        self._explained: set[Finding] = set()
        self._troubled_replicas: set[Path] = set()

    def plan(self, troubled: Collection[Path]) -> PartitionPlan:
        """`troubled` holds the folders, of any broker, that have errors."""
        context = self.context
        try:
            self._plan()
        except (SegscopeError, OSError) as error:
            code, why = (error.code, error.message) if isinstance(error, SegscopeError) else ("unreadable", f"{error}.")
            message, advice = f"{why} The folder is left alone.", _ADVICE.get(code, _FETCH_AGAIN)
            left = Unrepaired(code, context.partition.path, message, advice, broker=context.broker.id)
            self.work = Work(unrepaired=[left])
            self.still_broken, self.log_end = self.broken, context.partition.log_end_offset
        unexplained = tuple(each for each in context.findings if not self._explains(each))
        holes = [offsets_of(each) for each in unexplained if each.code in HOLES]
        holes += (each.offsets for each in self.work.unrepaired if each.code in ("replica-unfit", "missing-offsets"))
        return PartitionPlan(
            partition=context.partition,
            steps=tuple(self.work.steps),
            unrepaired=tuple(self.work.unrepaired),
            commits=tuple(self.work.commits),
            proposal=self.proposal,
            broken=tuple(self.broken),
            still_broken=tuple(self.still_broken),
            lacking=merged(filter(None, holes)),
            bases=tuple(self.bases),
            log_end=self.log_end,
            unexplained=unexplained,
            advice=tuple(self._advice(troubled)),
        )

    def _plan(self) -> None:
        context, partition, work = self.context, self.context.partition, Work()
        self._require_readable()
        log = LogRepair(context)
        self.broken = log.broken
        if log.drafts:
            plan_segments(context, log)
        self._plan_leftovers(log, work)
        plan_epochs(context, log, log.work)
        for each in context.flagged("bad-metadata-snapshot", "bad-bootstrap-checkpoint"):
            file = partition.files.get(each.path.name)
            if file and (change := folder.mended_snapshot(file, log.work, allow_guess=context.request.allow_guess)):
                log.work.commits.append(context.commit(change))
        plan_topic_id(context, log.target, log.work)
        folder.plan_misnamed(context, log.work)
        work.extend(log.work)

        changes = {change.name: change for commit in work.commits for change in commit.changes}
        replicas = [each.partition for each in log.evidence.replicas.copies]
        facts = (context.compacted, log.evidence.reached, context.end, context.request.allow_loss)
        proposal = Proposal(partition, changes, replicas, *facts)
        if changes:
            work, self.proposal = self._with_losses(work, verify(proposal), log), proposal
        self.work, self.still_broken = work.of_broker(context.broker.id), log.still_broken
        self.bases, self.log_end = list(log.drafts), log.end if log.drafts else partition.log_end_offset
        self._explained = {each for each in context.findings if _is_explained(each, log)}
        self._troubled_replicas = log.evidence.troubled_replicas

    def _require_readable(self) -> None:
        listing = self.context.partition.listing
        if listing.error:
            raise listing.error
        if unread := self.context.flagged("unreadable"):
            raise SegscopeError("unreadable", f"{unread[0].path.name}: {unread[0].message}")
        if hidden := [name for name in listing.links + listing.special if name[:1].isdigit()]:
            raise SegscopeError("linked-file", f"{names_text(hidden, 3)}: only regular files are repaired.")

    def _plan_leftovers(self, log: LogRepair, first: Work) -> None:
        """`first` takes what must happen before any segment changes."""
        leftovers = folder.Leftovers(self.context)
        rewrites = any(draft.is_rewritten for draft in log.drafts.values())
        if rewrites and not leftovers.can_go:
            raise SegscopeError("pending-swap", _PENDING_SWAP)
        if leftovers.are_lone_indexes and not rewrites:
            leftovers.move_away(log.work)  # once their indexes are rebuilt
        elif rewrites or (self.context.flagged("bad-swap") and leftovers.can_go):
            if leftovers.are_lone_indexes:
                raise SegscopeError("interrupted-repair", "A repair was interrupted here, and left .swap files.")
            leftovers.move_away(first)

    def _with_losses(self, work: Work, approval: Approval, log: LogRepair) -> Work:
        """The work with the verifier's losses on its steps, and with every offset named that the log still lacks."""
        # Of several steps at one place, the last is the one that removes the bytes.
        numbers = {(step.path, step.position): n for n, step in enumerate(work.steps) if step.length is not None}
        for loss in approval.losses:
            step = work.steps[number := numbers[loss.path, loss.position]]
            work.steps[number] = step._replace(loses=merged([*step.loses, loss.offsets]))
        found = filter(None, (offsets_of(each) for each in self.context.findings if not log.explains(each)))
        named = [each.offsets for each in work.unrepaired if each.offsets]
        for offsets in without(approval.missing, [*named, *found]):
            message = f"The log lacks {offsets}, and nothing shows that they were removed on purpose."
            hole = Unrepaired("missing-offsets", self.context.partition.path, message, _FETCH_AGAIN, "warning")
            work.unrepaired.append(hole._replace(first_offset=offsets[0], last_offset=offsets[1]))
        return work

    def _explains(self, finding: Finding) -> bool:
        """Whether the plan repairs this finding, or has named it already."""
        if finding.code == "missing-snapshot":
            return any(step.code == "rebuild-snapshot" for step in self.work.steps)
        if finding.code == "bad-epoch" and any(step.code == "rebuild-epochs" for step in self.work.steps):
            return True
        return finding in self._explained

    def _advice(self, troubled: Collection[Path]) -> Iterator[Advice]:
        """What to try first. Fetching the partition again loses nothing and needs no repair."""
        context, partition = self.context, self.context.partition
        harmed = self.broken or context.flagged("missing-segment", "truncated-log", "offsets-overlap", "bad-epoch")
        if not harmed or partition.stage:
            return
        sound = [
            copy for copy in context.siblings if not (copy.path in troubled or copy.path in self._troubled_replicas)
        ]
        unsound = {copy.log_dir.broker.id for copy in context.siblings if copy not in sound}
        in_sync = [each for each in context.others_in_sync if each not in unsound]
        aside = (
            f"stop {context.broker.label.lower()}, set this copy aside (move `{partition.path}` out of the log dirs), "
            "and start the broker: it will fetch the partition again"
        )
        if in_sync:
            who = f"Broker {in_sync[0]} is" if len(in_sync) == 1 else f"Brokers {', '.join(map(str, in_sync))} are"
            state = f"{who} in sync for {partition.name}, by the metadata at hand."
            message = f"{state} Make sure that this is still so; then {aside}."
            yield Advice("fetch-again", context.broker.id, partition.path, message)
        elif context.assignment is None and not context.is_metadata and (sound or context.sources):
            message = f"If kafka-topics.sh --describe shows another replica of {partition.name} in sync: {aside}."
            yield Advice("fetch-again", context.broker.id, partition.path, message)
        if sound and not context.sources and (self.work.unrepaired or any(step.loses for step in self.work.steps)):
            message = f"Another copy of {partition.name} is at hand: add --from {shell_line([sound[0].path])}"
            yield Advice("copy-from", context.broker.id, partition.path, message)


def _is_explained(finding: Finding, log: LogRepair) -> bool:
    is_about_log = finding.code in HOLES or finding.path.name.endswith(".log")
    return finding.code != "wrong-owner" and (log.rebuilds(finding.path) or (is_about_log and log.explains(finding)))
