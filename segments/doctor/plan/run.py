"""From a check's findings to a repair plan. Every finding ends as a step, or is named as unrepaired."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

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
from segments.doctor.plan.log_dir import LogDirPlan
from segments.doctor.plan.order import in_safe_order
from segments.doctor.plan.partition import PartitionPlan
from segments.doctor.plan.result import Advice, LossComparison, Plan, Request, Restart, Unrepaired, Work
from segments.doctor.scope import is_segment_file
from segments.doctor.verify.proposal import Proposal
from segments.doctor.verify.run import verify
from segments.doctor.workers import Workers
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
    planner = _Planner(request, replicas, checked.findings, workers)
    for cluster in inventory.clusters:
        settings = request.checking.settings(cluster)
        for broker in cluster.brokers:
            planner.add(broker, settings, checked.restart)
    work = planner.finish()
    plan = Plan(
        id=plan_id(work.steps, work.commits),
        # The check stops listing damage in a file at some point, but the plan goes on to its end.
        complete=checked.complete or not any(each.code in INCOMPLETE for each in work.unrepaired),
        advice=tuple(planner.advice(checked.restart)),
        steps=tuple(work.steps),
        unrepaired=tuple(work.unrepaired),
        partitions=tuple(planner.comparisons),
        restart=tuple(Restart(each.broker, each.outcome, each.summary) for each in checked.restart),
    )
    descriptions = [f"{step.path}: {step.message}" for step in plan.steps]
    commits = in_safe_order(work.commits, checked.restart)
    return Planned(plan, commits, descriptions, partial(_verify_written, planner.proposals(work), workers))


def _verify_written(proposals: Sequence[Proposal], workers: Workers, staged: Mapping[Path, Path]) -> None:
    workers.map("Verifying", partial(verify, staged=staged), proposals, lambda each: each.size)


def _plan_if_troubled(context: RepairContext, gapped: Collection[Path]) -> PartitionPlan | None:
    is_troubled = context.findings or context.partition.path in gapped or may_lack_batches(context)
    plan = PartitionPlan(context) if is_troubled else None
    _forget_listing(context.partition, plan)
    return plan


def _forget_listing(partition: Partition, plan: PartitionPlan | None) -> None:
    """Keep memory flat. A folder that is to change keeps its listing, by which the verifier knows the old files."""
    if not (plan and plan.work.commits):
        partition.forget()


class _Planner:
    def __init__(
        self, request: Request, replicas: Sequence[Partition], findings: Sequence[Finding], workers: Workers
    ) -> None:
        self.request = request
        self.workers = workers
        self.replicas = replicas
        self.findings = [each for each in findings if each.severity != "note"]
        # A gap inside a segment is only a note for the check, but a replica can fill it.
        self._gapped = {each.path.parent for each in findings if each.code in HOLES} if replicas else set()
        self._replicas_by_key: dict[tuple[str, int], list[Partition]] = defaultdict(list)
        for replica in replicas:
            self._replicas_by_key[replica.key].append(replica)
        self.work = Work()
        self.plans: dict[Path, PartitionPlan] = {}
        self.comparisons: list[LossComparison] = []
        self._harmed: list[tuple[PartitionPlan, Sequence[Loss], dict[str, int]]] = []
        self._by_folder: dict[Path, list[Finding]] = defaultdict(list)
        for each in self.findings:
            for folder in (each.path, each.path.parent):
                self._by_folder[folder].append(each)

    def add(self, broker: Broker, settings: Settings, forecasts: Sequence[Forecast]) -> None:
        contexts = [
            RepairContext(each, self._by_folder.get(each.path, []), self.request, settings, self._sources(each))
            for each in broker.partitions
            if each.path in self._by_folder or self.replicas
        ]
        work = partial(_plan_if_troubled, gapped=self._gapped)
        planned = self.workers.map("Planning", work, contexts, lambda each: each.partition.log_bytes)
        plans = [plan for plan in planned if plan]
        losses = {
            (p.log_dir, p.topic, p.partition): p.losses for each in forecasts for p in each.partitions if p.losses
        }
        for plan in sorted(plans, key=lambda plan: not plan.context.is_metadata):
            self.plans[plan.context.partition.path] = plan
            self.work.extend(plan.work, broker.id)
        for log_dir in broker.log_dirs:
            own = [plan for plan in plans if plan.context.partition.log_dir is log_dir]
            root = LogDirPlan(log_dir, self._by_folder.get(log_dir.path, []), own)
            root.plan(allow_guess=self.request.allow_guess)
            self.work.extend(root.work, broker.id)
            # A wrong row in a checkpoint costs records too, in a folder where nothing is wrong.
            for partition in log_dir.partitions.values():
                lost = () if partition.stage else losses.get((log_dir.path, *partition.key), ())
                found = self.plans.get(partition.path)
                if found and partition is broker.metadata_partition and forecasts:
                    if partition.path in _refetched(forecasts):
                        continue
                    lost = load_metadata(broker, {}).losses
                if lost or (found and (found.broken or found.lacking)):
                    found = found or PartitionPlan(RepairContext(partition, (), self.request, settings, ()))
                    rows = {name: rows[partition.key] for name, rows in root.rows.items() if partition.key in rows}
                    self._harmed.append((found, lost, rows))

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
        for each in self.findings:
            if each.code in _OF_ALL_COPIES and not rewritten.isdisjoint((each.path.name, each.path.parent.name)):
                continue  # the plan has compared the copies batch by batch, or the check after it judges them anew
            plan = self.plans.get(each.path.parent) or self.plans.get(each.path)
            if each.path in handled and each.code != "wrong-owner":
                continue
            if not (plan and plan.explains(each)) and not (each.code == "restart-fails" and work.steps):
                advice = _BY_HAND if "`segscope repair`" in each.advice else each.advice
                place = (each.broker, each.position, each.length, each.first_offset, each.last_offset)
                work.unrepaired.append(Unrepaired(each.code, each.path, each.message, advice, each.severity, *place))
        left = _with_folders(each.path for each in work.unrepaired if each.severity == "error")
        unheeded = self._unheeded_losses(left | _with_folders(step.path for step in work.steps))
        work.unrepaired += unheeded
        left |= _with_folders(each.path for each in unheeded)
        for harmed, losses, rows in self._harmed:
            self.comparisons.append(compare_losses(harmed, losses, rows, left))
            _forget_listing(harmed.context.partition, harmed)
        work.unrepaired.sort(key=lambda each: each.severity != "error")
        return work

    def _unheeded_losses(self, heeded: set[Path]) -> list[Unrepaired]:
        """The losses of a restart that no step and no error speaks of, so that the plan is never silent on one."""
        firsts = ((plan.context, loss) for plan, losses, _ in self._harmed for loss in losses[:1])
        return [
            Unrepaired(
                "restart-loses",
                loss.path,
                loss.message,
                _BY_HAND,
                broker=context.broker.id,
                position=loss.position,
                length=loss.length,
                first_offset=loss.first_offset,
                last_offset=loss.last_offset,
            )
            for context, loss in firsts
            if loss.code != "stray" and heeded.isdisjoint((context.partition.path, context.partition.log_dir.path))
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
        troubled = {
            path for path, plan in self.plans.items() if any(f.severity == "error" for f in plan.context.findings)
        }
        advice = [each for plan in self.plans.values() for each in plan.advice(troubled)]
        advice += (
            Advice("fetch-again", broker, path, _FETCHES_METADATA) for path, broker in _refetched(forecasts).items()
        )
        yield from sorted(advice, key=lambda each: each.code != "fetch-again")
        for each in self.comparisons:
            if each.restart_after_repair_loses:
                lost = ranges_text(each.restart_after_repair_loses)
                message = f"Do not start the broker yet: {each.path.name} would still lose {lost}."
                yield Advice("do-not-start", each.broker, each.path, message)


def _with_folders(paths: Iterable[Path]) -> set[Path]:
    return {each for path in paths for each in (path, path.parent)}


def _refetched(forecasts: Sequence[Forecast]) -> dict[Path, int | None]:
    """The damaged metadata logs that their nodes fetch again, each with its node."""
    return {why.path.parent: each.broker for each in forecasts for why in each.reasons if why.code == FETCHED_AGAIN}
