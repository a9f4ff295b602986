"""What one partition keeps and loses, once it is loaded and after the first retention check."""

from collections.abc import Iterator
from contextlib import suppress

from segments import units
from segments.disk.files import File
from segments.disk.inventory import Partition
from segments.disk.loading import Surveys, state_after_load
from segments.disk.segment import Segment
from segments.disk.uncached import open_uncached
from segments.doctor.forecast.log_dirs import checkpointed_end
from segments.doctor.forecast.result import Loss, PartitionForecast, Removal
from segments.format import names
from segments.format.damage import Damage, DamageKind
from segments.format.walk import walk
from segments.policy.config.effective import LogConfig
from segments.policy.recovery.load import LoadedSegment, LoadPlan, LogCut
from segments.policy.retention import RetentionPlan, plan_retention
from segments.replay.survey import Survey

_CUT_CODES = {
    "truncated": "truncation",
    "deleted": "segment-deleted",
    "stranded": "log-end-misread",
    "replaced": "damaged-swap",
}


class PartitionForecaster:
    """Turns a partition's load plan into its forecast.

    `crashed` says that a half-written last batch is to be expected; `live`, that the files are still changing.
    """

    def __init__(self, partition: Partition, plan: LoadPlan, surveys: Surveys, *, crashed: bool, live: bool) -> None:
        self.partition = partition
        self.plan = plan
        self.surveys = surveys
        self.crashed = crashed
        self.live = live

    def forecast(self, config: LogConfig | None, now: int) -> PartitionForecast:
        """The partition after the start and the first retention check. `config` is None where no check will come."""
        partition, plan = self.partition, self.plan
        losses = self.losses()
        removals = [
            Removal(partition.path / step.name, step.reason)
            for step in plan.steps
            if step.action in ("delete", "drop") and not step.name.endswith(".snapshot")
        ]
        retention = RetentionPlan((), False, plan.log_start_offset)
        if config and not plan.failure:
            retention = plan_retention(state_after_load(partition, plan, now), config, now)
            losses += self._early_deletions(retention, config, now)
            for deletion in retention.deletions:
                path = partition.path / names.segment_file_name(deletion.base_offset)
                removals.append(Removal(path, f"Retention deletes it. {deletion.reason}"))
        return PartitionForecast(
            log_dir=partition.log_dir.path,
            topic=partition.topic,
            partition=partition.index,
            log_start_offset=plan.log_start_offset,
            log_end_offset=plan.log_end_offset,
            log_start_offset_after_retention=retention.log_start_offset,
            bytes_after_retention=sum(segment.size for segment in plan.segments[len(retention.deletions) :]),
            recovery_bytes=plan.bytes_to_read,
            losses=tuple(losses),
            removals=tuple(removals),
            retention_frees=sum(segment.size for segment in plan.segments[: len(retention.deletions)]),
        )

    def losses(self) -> list[Loss]:
        """What loading alone costs."""
        losses = [loss for cut in self.plan.cuts if (loss := self._loss(cut))]
        if losses or self.live or self.plan.failure:
            return losses
        end, reached = self.plan.log_end_offset, checkpointed_end(self.partition.log_dir, self.partition.key)
        snapshots = [file.base_offset for file in self.partition.files_of(names.FileKind.PRODUCER_SNAPSHOT)]
        # Where the watermark and the newest snapshot both agree with the log, it is the recovery point that is wrong.
        if reached > end and [self.partition.checkpointed(names.HIGH_WATERMARKS), *snapshots[-1:]] != [end, end]:
            message = f"The checkpoints say that it reached offset {reached}, but its files end at {end}."
            return [Loss("log-shortened", self.partition.path, 0, 0, end, reached - 1, 0, message)]
        return []

    def _loss(self, cut: LogCut) -> Loss | None:
        """What one cut of the load plan costs, or None if it takes no record."""
        file = self.partition.files[cut.name]
        # A batch that was being written. By now it may be whole, and would pass for records that a start drops.
        if self.live and (cut.kind == "stranded" or (cut.torn and file == self.partition.segments[-1].log)):
            return None
        known = None if cut.position else self.surveys.get(file.location)
        found, damage = (known, []) if known and known.flawless else _contents(file, cut.position)
        if cut.kind == "replaced":
            if not damage:
                return None
            claimed = damage[0].header
            first, last = (claimed.base_offset, claimed.last_offset) if claimed else (cut.first_offset, None)
            message = f"{cut.reason} It is damaged: {damage[0].cause}."
            return Loss(_CUT_CODES[cut.kind], file.path, damage[0].position, damage[0].length, first, last, 0, message)

        if not found.batch_count and cut.kind != "stranded":
            if all(each.header is None and each.kind in (DamageKind.ZEROS, DamageKind.GARBAGE) for each in damage):
                return None
            if self.crashed and damage[0].kind is DamageKind.TORN_TAIL:
                return None  # it is a loss only where the checkpoints reach further, which `losses` sees to
        ends = [found.last_offset, *(each.header.last_offset for each in damage if each.header)]
        last = max(ends) if max(ends) >= cut.first_offset else None
        if cut.kind == "truncated" and last is not None and last < self.plan.log_start_offset:
            return None
        length, code = file.size - cut.position, _CUT_CODES[cut.kind]
        return Loss(code, file.path, cut.position, length, cut.first_offset, last, found.record_count, cut.reason)

    def _early_deletions(self, retention: RetentionPlan, config: LogConfig, now: int) -> Iterator[Loss]:
        """The segments that go only because their time index misstates their age."""
        count, segments = len(retention.deletions), self.plan.segments
        if not count or retention.deletions[-1].rule != "time" or config.tiered:  # tiered records outlive their files
            return
        believed = state_after_load(self.partition, self.plan, now)
        truthful = tuple(self._truly_dated(segment) for segment in segments[:count]) + segments[count:]
        true_state = state_after_load(self.partition, self.plan._replace(segments=truthful), now)
        due = len(plan_retention(true_state, config, now).deletions)
        for index in range(due, count):
            file = self.partition.files.get(segments[index].stored_as)
            if file and file.size:
                message = (
                    f"Its time index is padded, missing or wrong, so the broker dates segment {file.base_offset} "
                    f"{units.date(believed.segments[index].largest_timestamp)}, and retention deletes it early."
                )
                records = (self.surveys.get(file.location) or _contents(file, 0)[0]).record_count
                offsets = segments[index].base_offset, believed.end_of(index) - 1
                yield Loss("early-retention", file.path, 0, file.size, *offsets, records, message)

    def _truly_dated(self, segment: LoadedSegment) -> LoadedSegment:
        """The segment dated by its records. Without a survey, the first batch exposes an index that says 1970."""
        file = self.partition.files.get(segment.stored_as)
        if file is None or file.size != segment.size:
            return segment
        dated = self.surveys.get(file.location) or Segment(file).first_batch
        return segment._replace(max_timestamp=max(segment.max_timestamp, dated.max_timestamp if dated else -1))


def _contents(file: File, position: int) -> tuple[Survey, list[Damage]]:
    """The good batches from `position` on, and the first and the last damage among them."""
    found, damage = Survey(), list[Damage]()
    with suppress(OSError), open_uncached(file) as source:
        for item in walk(source, position, base_offset=file.base_offset or 0):
            found = found.plus(item)
            if isinstance(item, Damage):
                damage[1:] = [item]
    return found, damage
