"""Ranges of offsets, arithmetic on lists of them, and which missing offsets compaction accounts for."""

import os
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from segments.disk.inventory import Partition
from segments.disk.segment import Segment
from segments.doctor.findings.finding import Finding, offsets_text
from segments.errors import FormatError
from segments.format import names
from segments.format.batch import Trait
from segments.format.records import iter_records
from segments.insight.settings.sources import Settings
from segments.replay.survey import Survey
from segments.units import names_text

ENDLESS = 1 << 63


class Offsets(NamedTuple):
    """A range that includes both ends. `last_offset` is None where nothing tells how far the log went."""

    first_offset: int
    last_offset: int | None

    def __str__(self) -> str:
        return offsets_text(*self)

    @property
    def top(self) -> int:
        """The last offset, or a number above all offsets."""
        return ENDLESS if self.last_offset is None else self.last_offset

    def overlaps(self, other: "Offsets") -> bool:
        return self.first_offset <= other.top and other.first_offset <= self.top


def offsets_of(finding: Finding) -> Offsets | None:
    return None if finding.first_offset is None else Offsets(finding.first_offset, finding.last_offset)


def merged(ranges: Iterable[Offsets]) -> tuple[Offsets, ...]:
    """The same offsets in rising order, with neighbouring ranges joined and empty ones dropped."""
    result: list[Offsets] = []
    for each in sorted(ranges, key=lambda each: each.first_offset):
        if each.top < each.first_offset:
            continue
        if not result or each.first_offset > result[-1].top + 1:
            result.append(each)
        elif each.top > result[-1].top:
            result[-1] = Offsets(result[-1].first_offset, each.last_offset)
    return tuple(result)


def without(ranges: Iterable[Offsets], others: Iterable[Offsets]) -> tuple[Offsets, ...]:
    """The offsets of `ranges` that are in none of `others`."""
    removed, result = merged(others), []
    for whole in merged(ranges):
        first, last = whole
        number = bisect_left(removed, first, key=lambda each: each.top)
        while number < len(removed) and removed[number].overlaps(Offsets(first, last)):
            start, stop = removed[number]
            result.append(Offsets(first, start - 1))
            if stop is None:
                break
            first, number = stop + 1, number + 1
        else:
            result.append(whole if first == whole.first_offset else Offsets(first, last))
    return merged(result)


def ranges_text(ranges: Iterable[Offsets], most: int = 6) -> str:
    return names_text([str(each) for each in ranges], most) or "nothing"


class Cleaning(NamedTuple):
    """Whether a copy is compacted, and the offset below which that may have left gaps."""

    compacted: bool = False
    cleaned_to: int = 0


def kept_from(partition: Partition, settings: Settings) -> int:
    """The offset from which a copy should have its records. Only retention explains that first segments are gone."""
    topic, broker = partition.topic, partition.log_dir.broker
    if partition.stage or settings.is_assumed(topic, broker) or settings.log_config(topic, broker).delete:
        return partition.log_start_offset
    return partition.checkpointed(names.LOG_START_OFFSETS) or 0


def cleaned_to(partition: Partition, signs: Iterable[int] = ()) -> int:
    """How far a cleaner has come: to the checkpoint, or to the last of the `signs` of its work in the log.

    A follower that fetched from a compacted leader has such signs beyond its own checkpoint.
    """
    return max([partition.checkpointed(names.CLEANER_OFFSETS) or 0, *signs])


def cleaning_of(partition: Partition, settings: Settings, surveys: Sequence[tuple[Segment, Survey]]) -> Cleaning:
    """What the settings, the cleaner's checkpoint and the segments that were read say of compaction."""
    if partition.is_metadata or not partition.segments:
        return Cleaning()
    checkpoint, is_known = cleaned_to(partition), settings.is_compacted(partition)
    thinned = (
        (segment, survey)
        for segment, survey in reversed(surveys)
        if survey.flawless and survey.last_offset >= checkpoint
        if survey.record_count <= survey.last_offset - segment.base_offset
    )
    last = next(((segment, survey) for segment, survey in thinned if _shows_cleaner(segment, is_known)), None)
    if not (is_known or (last and _has_keys(last[0]))):
        return Cleaning()
    bases, signs = [segment.base_offset for segment in partition.segments], []
    if last:  # the cleaner takes whole segments
        signs.append(next((base for base in bases if base > last[0].base_offset), last[1].last_offset + 1))
    if partition.stage or not os.path.exists(partition.log_dir.path / names.CLEANER_OFFSETS):
        signs.append(bases[-1])  # nothing says where it stopped
    return Cleaning(True, cleaned_to(partition, signs))


def _shows_cleaner(segment: Segment, is_compacted: bool) -> bool:
    """Whether it lacks records as compaction leaves it, and not as one cut does: in a batch, or twice.

    In a log that is known to be compacted, it is enough that the first ones are gone.
    """
    expected, gaps = segment.base_offset, 0
    for run in segment.good_runs():
        if run.traits & Trait.LEGACY and run.traits & Trait.COMPRESSED:
            return False  # a wrapper's header does not count its records
        if run.record_count <= run.last_offset - expected:
            for batch in run.batches():
                gaps += (batch.base_offset > expected) * (2 if is_compacted and not batch.position else 1)
                if gaps > 1 or batch.record_count <= batch.last_offset - batch.base_offset:
                    return True
                expected = batch.last_offset + 1
        expected = run.last_offset + 1
    return False


def _has_keys(segment: Segment) -> bool:
    """Whether the first batch's records all have keys, as those of a compacted topic must."""
    for batch in segment.good_batches():
        if batch.record_count and not batch.is_control:
            with suppress(FormatError):
                return all(record.key is not None for record in iter_records(batch))
    return True
