"""What a replica holds, apart from its records: offsets, leader epochs and damage."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from segments.disk.archive.places import shown
from segments.disk.inventory import Partition
from segments.disk.segment import Segment
from segments.disk.source import unreadable
from segments.doctor.findings.finding import Finding
from segments.doctor.offsets import cleaning_of, kept_from
from segments.errors import SegscopeError
from segments.format.batch import Trait
from segments.format.damage import Damage, DamageKind
from segments.format.walk import Run
from segments.insight.settings.sources import Settings
from segments.progress import OnRead
from segments.replay.survey import Survey

_MAX_DAMAGED_RANGES = 1000
_MAX_FAULTS = 10


@dataclass(frozen=True)
class EpochOffsets:
    """The offsets of one leader epoch."""

    epoch: int
    first_offset: int
    last_offset: int


@dataclass(frozen=True)
class DamagedOffsets:
    """Offsets that damage hides. Without a last offset, it reaches to the log's end."""

    first_offset: int
    last_offset: int | None


@dataclass(frozen=True)
class Fault:
    """An error that a check finds in the replica's own records, such as a lost end."""

    code: str
    first_offset: int | None
    last_offset: int | None


@dataclass(frozen=True)
class ReplicaSummary:
    """What one replica holds. A digest stores these fields."""

    topic: str
    partition: int
    path: str
    stage: str
    broker: int | None
    cluster_id: str | None
    topic_id: str | None
    compacted: bool
    cleaned_to: int  # below this, records may be missing for that reason
    log_start_offset: int
    log_end_offset: int
    epochs: tuple[EpochOffsets, ...]
    damage: tuple[DamagedOffsets, ...]
    # The buckets cover the batches that end from `first_offset` up to `limit`.
    first_offset: int = 0
    limit: int = 0
    shift: int = 0
    buckets: str = ""
    faults: tuple[Fault, ...] = ()  # the first few


class UnreadCopy(NamedTuple):
    """A copy that had to be left out."""

    path: Path
    message: str


# The check's judgement of one folder, which shows each run and damage that it reads to the function that it is given.
# It is passed in, because the check builds on the comparison.
FaultFinder = Callable[[Partition, Settings, Callable[[Segment, Run | Damage], None]], Sequence[Finding]]


def summarise(
    partition: Partition,
    settings: Settings,
    faults_in: FaultFinder,
    on_read: OnRead,
    on_run: Callable[[Run], None] = lambda run: None,
) -> ReplicaSummary:
    """Read a replica once and summarise it. The buckets are left empty, for `on_run` to gather."""
    if partition.listing.error:
        raise partition.listing.error
    broker, epochs, damage = partition.log_dir.broker, list[EpochOffsets](), list[DamagedOffsets]()
    end = partition.segments[0].base_offset if partition.segments else 0
    after_damage, surveys = False, dict.fromkeys(partition.segments, Survey())
    stopped_cleanly = partition.log_dir.clean_shutdown

    def add_offsets(epoch: int, first: int, last: int) -> None:
        nonlocal end, after_damage
        if first < end and epochs:
            damage.append(DamagedOffsets(min(first, epochs[-1].last_offset), last))
        elif after_damage:
            damage.append(DamagedOffsets(end, max(end, first - 1)))
        after_damage, end = False, last + 1
        if epochs and epochs[-1].epoch == epoch:
            first = epochs.pop().first_offset
        epochs.append(EpochOffsets(epoch, first, last))

    def add(segment: Segment, item: Run | Damage) -> None:
        nonlocal after_damage
        surveys[segment] = surveys[segment].plus(item)
        if isinstance(item, Damage):
            if item.kind is DamageKind.UNREADABLE:
                _require_access(segment)
            if item.kind is DamageKind.TOO_LARGE:
                raise SegscopeError("too-large", f"{segment.log.path}: {item.cause}.")
            # The end of a log that is being written, or was when its broker died, is merely behind.
            after_damage = after_damage or stopped_cleanly or not partition.is_unfinished_write(segment, item)
            return
        on_read(item.size)
        on_run(item)
        if item.traits & (Trait.EPOCHS | Trait.DISORDER):
            for batch in item.batches():
                add_offsets(batch.leader_epoch, batch.base_offset, batch.last_offset)
        else:
            add_offsets(item.first_epoch, item.first_offset, item.last_offset)
        if len(damage) > _MAX_DAMAGED_RANGES:
            damage[-2:] = [DamagedOffsets(damage[-2].first_offset, None)]

    found = faults_in(partition, settings, add)[:_MAX_FAULTS]
    # The end of a sound log has just been seen. Any other needs a look of its own.
    active = partition.segments[-1] if partition.segments else None
    log_end = max(end, active.base_offset if active and surveys[active].flawless else partition.log_end_offset)
    if after_damage:
        damage.append(DamagedOffsets(end, log_end - 1 if log_end > end else None))
    cleaning = cleaning_of(partition, settings, list(surveys.items()))
    return ReplicaSummary(
        topic=partition.topic,
        partition=partition.index,
        path=shown(str(partition.path)),
        stage=partition.stage,
        broker=broker.id,
        cluster_id=broker.cluster.id,
        topic_id=partition.topic_id,
        compacted=cleaning.compacted,
        cleaned_to=cleaning.cleaned_to,
        log_start_offset=partition.log_start_offset,
        log_end_offset=log_end,
        epochs=tuple(epochs),
        damage=tuple(damage),
        first_offset=kept_from(partition, settings),
        limit=log_end,
        faults=tuple(Fault(each.code, each.first_offset, each.last_offset) for each in found),
    )


def _require_access(segment: Segment) -> None:
    """Raise an error if we may not open the segment, which would otherwise pass for damaged."""
    try:
        with suppress(FileNotFoundError), segment.log.open():
            pass
    except PermissionError as error:
        raise unreadable(segment.log.path, error) from None
