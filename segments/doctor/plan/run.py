"""From a check's findings to a repair plan. Every finding ends as a step, or is named as unrepaired."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from segments.disk.inventory import Broker, Inventory, Partition
from segments.doctor.changes import Change, Planned, plan_id
from segments.doctor.check.result import INCOMPLETE
from segments.doctor.check.run import check_inventory
from segments.doctor.findings.finding import Finding
from segments.doctor.forecast.majority import load_metadata
from segments.doctor.forecast.metadata import FETCHED_AGAIN
from segments.doctor.forecast.result import Forecast, Loss
from segments.doctor.offsets import ranges_text
from segments.doctor.plan.comparison import compare_losses
from segments.doctor.plan.context import RepairContext
from segments.doctor.plan.log.evidence import may_lack_batches
from segments.doctor.plan.log.repair import HOLES
from segments.doctor.plan.log_dir import LogDirPlan, Rows
from segments.doctor.plan.order import in_safe_order
from segments.doctor.plan.partition import PartitionPlan, PartitionPlanner
from segments.doctor.plan.result import Advice, LossComparison, Plan, Request, Restart, Unrepaired, Work
from segments.doctor.scope import is_segment_file
from segments.doctor.verify.proposal import Proposal
from segments.doctor.verify.run import verify
from segments.doctor.workers import Workers
from segments.format.names import parse_file_name
from segments.insight.settings.sources import Settings
from segments.progress import Progress

_BY_HAND = "Restore it from another replica or a backup while the broker is stopped."
_OF_ALL_COPIES = ("replicas-diverge", "majority-lacks-metadata")
_FETCHES_METADATA = (
    "The metadata log needs no repair while the other controllers have a leader. Make sure of that with "
    "kafka-metadata-quorum.sh describe --status, and start the node: it drops the damage and fetches the rest again."
)


def make_plan(request: Request, inventory: Inventory | None = None, progress: Progress | None = None) -> Planned[Plan]:
    inventory = inventory or request.inventory()
    replicas = [partition for each in request.other_data() for partition in each.partitions]
    checked = check_inventory(inventory, request.checking, progress=progress)
    workers = Workers(request.checking.threads, progress)
    planner = _Planner(request, inventory, replicas, checked.findings, workers)
    # Only the planner may hold the findings, since it lets go of each folder's once it has the plan for them.
    is_checked, forecasts = checked.complete, [_with_losses_only(each) for each in checked.restart]
    del checked
    for cluster in inventory.clusters:
        settings = request.checking.settings(cluster)
        for broker in cluster.brokers:
            planner.add(broker, settings, forecasts)
    work = planner.finish()
    plan = Plan(
        id=plan_id(work.steps, work.commits),
        # The check stops listing damage in a file at some point, but the plan goes on to its end.
        complete=is_checked or not any(each.code in INCOMPLETE for each in work.unrepaired),
        advice=tuple(planner.advice(forecasts)),
        steps=tuple(work.steps),
        unrepaired=tuple(work.unrepaired),
        partitions=tuple(planner.comparisons),
        restart=tuple(Restart(each.broker, each.outcome, each.summary) for each in forecasts),
    )
    descriptions = [f"{step.path}: {step.message}" for step in plan.steps]
    commits = in_safe_order(work.commits, forecasts)
    return Planned(plan, commits, descriptions, partial(_verify_written, planner.proposals(work), workers))


def _with_losses_only(forecast: Forecast) -> Forecast:
    return forecast._replace(partitions=tuple(each for each in forecast.partitions if each.losses))


def _verify_written(proposals: Sequence[Proposal], workers: Workers, staged: Mapping[Path, Path]) -> None:
    workers.map("Verifying", partial(verify, staged=staged), proposals, lambda each: each.size)


def _forget_listing(partition: Partition, plan: PartitionPlan | None) -> None:
    """Keep memory flat. A folder that is to change keeps its listing, by which the verifier knows the old files."""
    if not (plan and plan.commits):
        partition.forget()


class _Harmed(NamedTuple):
    """A partition that loses records or has unreadable ones. `checkpoints` are its log dir's, as they will be."""

    plan: PartitionPlan
    settings: Settings
    losses: Sequence[Loss]
    checkpoints: Mapping[str, Rows]


class _Planner:
    def __init__(
        self,
        request: Request,
        inventory: Inventory,
        replicas: Sequence[Partition],
        findings: Sequence[Finding],
        workers: Workers,
    ) -> None:
        self.request = request
        self.workers = workers
        self.replicas = replicas
        # A gap inside a segment is only a note for the check, but a replica can fill it.
        self._gapped = {each.path.parent for each in findings if each.code in HOLES} if replicas else set()
        self._replicas_by_key: dict[tuple[str, int], list[Partition]] = defaultdict(list)
        for replica in replicas:
            self._replicas_by_key[replica.key].append(replica)
        self.work = Work()
        self.plans: dict[Path, PartitionPlan] = {}
        self.comparisons: list[LossComparison] = []
        self._harmed: list[_Harmed] = []
        self._by_folder: dict[Path, list[Finding]] = {each.path: [] for each in inventory.partitions}
        self._elsewhere: list[Finding] = []
        for each in (each for each in findings if each.severity != "note"):
            folder = each.path.parent if each.path.parent in self._by_folder else each.path
            self._by_folder.get(folder, self._elsewhere).append(each)
        copies = self._by_folder.items() if len(inventory.brokers) > 1 else ()  # only other brokers ask for them
        self._troubled = {path for path, own in copies if any(each.severity == "error" for each in own)}

    def add(self, broker: Broker, settings: Settings, forecasts: Sequence[Forecast]) -> None:
        suspects = [each for each in broker.partitions if self._by_folder.get(each.path) or self.replicas]
        work = partial(self._plan_if_troubled, settings)
        plans = [plan for plan in self.workers.map("Planning", work, suspects, lambda each: each.log_bytes) if plan]
        losses = {(p.log_dir, p.topic, p.partition): p.losses for each in forecasts for p in each.partitions}
        for plan in sorted(plans, key=lambda plan: not plan.partition.is_metadata):
            self.plans[plan.partition.path] = plan
            self.work.extend(Work([*plan.steps], [*plan.unrepaired], [*plan.commits]))
        for log_dir in broker.log_dirs:
            findings = [each for each in self._elsewhere if each.path.parent == log_dir.path]
            root = LogDirPlan(log_dir, findings, [plan for plan in plans if plan.partition.log_dir is log_dir])
            root.plan(allow_guess=self.request.allow_guess)
            self.work.extend(root.work.of_broker(broker.id))
            # A wrong row in a checkpoint costs records too, in a folder where nothing is wrong.
            for partition in log_dir.partitions.values():
                lost = () if partition.stage else losses.get((log_dir.path, *partition.key), ())
                found = self.plans.get(partition.path)
                if found and partition is broker.metadata_partition and forecasts:
                    if partition.path in _refetched(forecasts):
                        continue
                    lost = load_metadata(broker, {}).losses
                if lost or (found and (found.broken or found.lacking)):
                    found = found or PartitionPlanner(RepairContext(partition, (), self.request, settings, ())).plan(())
                    _forget_listing(partition, found)
                    self._harmed.append(_Harmed(found, settings, lost, root.rows))

    def _plan_if_troubled(self, settings: Settings, partition: Partition) -> PartitionPlan | None:
        findings = self._by_folder.pop(partition.path, [])
        context = RepairContext(partition, findings, self.request, settings, self._sources(partition))
        is_troubled = findings or partition.path in self._gapped or may_lack_batches(context)
        plan = PartitionPlanner(context).plan(self._troubled) if is_troubled else None
        _forget_listing(partition, plan)
        return plan

    def _sources(self, partition: Partition) -> list[Partition]:
        """The offered copies of a partition. A single folder may have any name, such as `orders-0.bak`."""
        named = self._replicas_by_key.get(partition.key, [])
        if not named and len(self.replicas) == 1 and self.replicas[0].topic == self.replicas[0].name:
            named = [each for each in self.replicas if each.name.startswith(f"{partition.name}.") or each.topic_id]
        others = (each for each in named if os.path.realpath(each.path) != os.path.realpath(partition.path))
        return sorted(others, key=lambda each: bool(each.stage))

    def finish(self) -> Work:
        work = self.work
        if files := [Path(os.path.realpath(path)) for path in self.request.paths if is_segment_file(path)]:
            work = self._narrowed(files)
        # A log can have several faults, of which its plan tells which it has dealt with.
        handled = {each.path for each in work.steps if each.code == "move-away" or not each.path.name.endswith(".log")}
        handled |= {each.path for each in work.unrepaired if not each.path.name.endswith(".log")}
        rewritten = {step.path.parent.name for step in work.steps if step.path.suffix == ".log"}
        for each in chain(self._elsewhere, *(plan.unexplained for plan in self.plans.values())):
            if each.code in _OF_ALL_COPIES and not rewritten.isdisjoint((each.path.name, each.path.parent.name)):
                continue  # the plan has compared the copies batch by batch, or the check after it judges them anew
            if each.path in handled and each.code != "wrong-owner":
                continue
            if not (each.code == "restart-fails" and work.steps):
                advice = _BY_HAND if "`segscope repair`" in each.advice else each.advice
                place = (each.broker, each.position, each.length, each.first_offset, each.last_offset)
                work.unrepaired.append(Unrepaired(each.code, each.path, each.message, advice, each.severity, *place))
        left = self._with_folders(each.path for each in work.unrepaired if each.severity == "error")
        unheeded = self._unheeded_losses(left | self._with_folders(step.path for step in work.steps))
        work.unrepaired += unheeded
        left |= self._with_folders(each.path for each in unheeded)
        for plan, settings, losses, checkpoints in self._harmed:
            context = RepairContext(plan.partition, (), self.request, settings, ())
            self.comparisons.append(compare_losses(context, plan, losses, checkpoints, left))
            _forget_listing(plan.partition, plan)
        work.unrepaired.sort(key=lambda each: each.severity != "error")
        return work

    def _with_folders(self, paths: Iterable[Path]) -> set[Path]:
        """The paths with their folders. The files of segments may be very many, so those add no new path."""
        found = set[Path]()
        for path in paths:
            plan = parse_file_name(path.name).base_offset is not None and self.plans.get(path.parent)
            found.update([plan.partition.path] if plan else [path, path.parent])
        return found

    def _unheeded_losses(self, heeded: set[Path]) -> list[Unrepaired]:
        """The losses of a restart that no step and no error speaks of, so that the plan is never silent on one."""
        firsts = ((each.plan.partition, loss) for each in self._harmed for loss in each.losses[:1])
        return [
            Unrepaired(
                "restart-loses",
                loss.path,
                loss.message,
                _BY_HAND,
                broker=partition.log_dir.broker.id,
                position=loss.position,
                length=loss.length,
                first_offset=loss.first_offset,
                last_offset=loss.last_offset,
            )
            for partition, loss in firsts
            if loss.code != "stray" and heeded.isdisjoint((partition.path, partition.log_dir.path))
        ]

    def _narrowed(self, files: Sequence[Path]) -> Work:
        """The work on these files' own segments alone."""

        def is_asked(path: Path) -> bool:
            given = [file for file in files if file.parent == Path(os.path.realpath(path.parent))]
            return not given or any(file.name.partition(".")[0] == path.name.partition(".")[0] for file in given)

        steps = [step for step in self.work.steps if is_asked(step.path)]
        commits = [commit for commit in self.work.commits if is_asked(commit.folder / commit.changes[0].name)]
        advice = "Give the partition's folder as PATH."
        others = {step.path: step for step in self.work.steps if not is_asked(step.path)}.values()
        logs = {step.path.stem for step in others if step.path.suffix == ".log"}
        outside = [
            Unrepaired("outside-path", step.path, "It needs repair too.", advice, "error", step.broker)
            for step in others
            if step.path.suffix == ".log" or step.path.stem not in logs
        ]
        if any(name.endswith((".swap", ".cleaned")) for name in (step.path.name for step in others)):
            steps, commits = [], []
        return Work(steps, self.work.unrepaired + outside, commits)

    def proposals(self, work: Work) -> list[Proposal]:
        """Each partition's proposal, with those of its changes that are to be made."""
        changes: dict[Path, dict[str, Change]] = defaultdict(dict)
        for commit in work.commits:
            changes[commit.folder].update((change.name, change) for change in commit.changes)
        proposals = (plan.proposal for path, plan in self.plans.items() if path in changes)
        return [each._replace(changes=changes[each.partition.path]) for each in proposals if each]

    def advice(self, forecasts: Sequence[Forecast]) -> Iterator[Advice]:
        advice = [each for plan in self.plans.values() for each in plan.advice]
        advice += (
            Advice("fetch-again", broker, path, _FETCHES_METADATA) for path, broker in _refetched(forecasts).items()
        )
        yield from sorted(advice, key=lambda each: each.code != "fetch-again")
        for each in self.comparisons:
            if each.restart_after_repair_loses:
                lost = ranges_text(each.restart_after_repair_loses)
                message = f"Do not start the broker yet: {each.path.name} would still lose {lost}."
                yield Advice("do-not-start", each.broker, each.path, message)


def _refetched(forecasts: Sequence[Forecast]) -> dict[Path, int | None]:
    """The damaged metadata logs that their nodes fetch again, each with its node."""
    return {why.path.parent: each.broker for each in forecasts for why in each.reasons if why.code == FETCHED_AGAIN}
