"""One partition after a plain restart, beside the same after the repair and a restart."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from segments.disk.loading import PartitionFolder
from segments.doctor.changes import Commit
from segments.doctor.forecast.result import Loss
from segments.doctor.offsets import Offsets, merged, without
from segments.doctor.plan.context import RepairContext
from segments.doctor.plan.log_dir import Rows
from segments.doctor.plan.partition import PartitionPlan
from segments.doctor.plan.result import LossComparison
from segments.format import names
from segments.format.source import Source
from segments.policy.recovery.files import offset_in_name
from segments.policy.recovery.load import plan_load
from segments.policy.recovery.rules import METADATA_SHUTDOWN
from segments.replay.survey import Survey

# Losses that do not come from loading the segments, and the step that prevents each.
_REMEDIES = {"log-shortened": "copy-from-replica", "early-retention": "rebuild-index"}


def compare_losses(
    context: RepairContext,
    plan: PartitionPlan,
    losses: Sequence[Loss],
    checkpoints: Mapping[str, Rows],
    left: Collection[Path],
) -> LossComparison:
    """The comparison for one partition.

    `checkpoints` holds the log dir's rows as they will be, and `left` the paths of the errors that stay, with
    their folders.
    """
    partition = plan.partition
    lost = merged(each for step in plan.steps for each in step.loses)
    known = [each.last_offset + 1 for each in (*lost, *plan.broken, *plan.lacking) if each.last_offset is not None]
    end = max([plan.log_end, context.reached, *known])
    first_offsets = [*plan.bases[:1], *(each.first_offset for each in plan.lacking)]
    start = max(min(first_offsets, default=0), context.deleted_below if context.deleted_below <= end else 0)

    def clipped(offsets: Offsets) -> Offsets:
        return Offsets(offsets.first_offset, end - 1) if offsets.first_offset < end <= offsets.top else offsets

    def bounded(ranges: Sequence[Offsets]) -> tuple[Offsets, ...]:
        """The ranges within the log: a wrong offset can claim any number, and what is below its start is gone."""
        return without(map(clipped, ranges), [Offsets(-1, start - 1)])

    lasting = [loss for loss in losses if _lasts(loss, plan, left)]
    after = [Offsets(loss.first_offset, loss.last_offset) for loss in lasting]
    if partition.path in left:
        after += _dropped_at_start(context, plan, checkpoints, end)
    restart, later = bounded([Offsets(loss.first_offset, loss.last_offset) for loss in losses]), bounded(after)
    unreadable = (
        without(bounded([*plan.broken, *plan.lacking]), restart),
        lost,
        without(bounded([*plan.still_broken, *plan.lacking]), later),
    )
    return LossComparison(context.broker.id, partition.path, *partition.key, start, end, restart, *unreadable, later)


def _lasts(loss: Loss, plan: PartitionPlan, left: Collection[Path]) -> bool:
    folder = plan.partition.path
    if loss.code == "stray":
        metadata = (log_dir.path / f"{names.METADATA_TOPIC}-0" for log_dir in plan.partition.log_dir.broker.log_dirs)
        return folder / names.PARTITION_METADATA in left or any(each in left for each in metadata)
    remedy = _REMEDIES.get(loss.code)
    return bool(remedy) and folder in left and all(step.code != remedy for step in plan.steps)


def _dropped_at_start(
    context: RepairContext, plan: PartitionPlan, checkpoints: Mapping[str, Rows], end: int
) -> Iterator[Offsets]:
    bases = plan.bases
    loaded = plan_load(
        _Repaired(context, plan.commits),
        METADATA_SHUTDOWN if context.is_metadata else context.shutdown,
        context.config,
        recovery_point=checkpoints[names.RECOVERY_POINTS].get(plan.partition.key, 0),
        log_start_offset=checkpoints[names.LOG_START_OFFSETS].get(plan.partition.key, 0),
    )
    for cut in loaded.cuts:
        following = bases[bisect_right(bases, offset_in_name(cut.name) or 0) :][:1]
        if cut.kind != "replaced" and cut.first_offset < (limit := min([*following, end])):
            yield Offsets(cut.first_offset, limit - 1)


class _Repaired:
    """The folder as it will be, for Kafka's rules of loading."""

    def __init__(self, context: RepairContext, commits: Sequence[Commit]) -> None:
        self._folder = PartitionFolder(context.partition)
        self._changes = {change.name: change for commit in commits for change in commit.changes}
        kept = {name: size for name, size in self._folder.sizes.items() if name not in self._changes}
        self.sizes = kept | {name: change.size for name, change in self._changes.items() if change.content}

    def open(self, name: str) -> AbstractContextManager[Source]:
        change = self._changes.get(name)
        return change.content() if change and change.content else self._folder.open(name)

    def survey(self, name: str) -> Survey | None:
        return None
