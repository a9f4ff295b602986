"""Damaged ranges of a log: which offsets each one held, and what it costs."""

from bisect import bisect_left
from collections.abc import Iterator
from operator import attrgetter

from segments import units
from segments.doctor.check.scan.result import BatchHeader, ScannedDamage
from segments.doctor.check.scanned import ScannedPartition, ScannedSegment
from segments.doctor.findings.codes import CODES
from segments.doctor.findings.finding import Finding, finding, offsets_text, sentence
from segments.format.cursor import INT_MAX
from segments.format.names import HIGH_WATERMARKS, RECOVERY_POINTS

# The kinds of damage whose findings have another code than the kind's own name.
_CODES = {"zeros": "zeroed-range", "unreadable": "read-error", "too-large": "over-limit"}
_STOP = "Consumers stop here."
_EFFECTS = {
    "bad-length": "Consumers stop here, or skip the rest of the segment without an error.",
    "torn-tail": "Consumers skip what is missing, without an error.",
    "over-limit": "",
}
_RECOVERY = "The broker cuts it off when it recovers. Nothing needs doing."


def judge_damage(scanned: ScannedPartition, segment: ScannedSegment) -> Iterator[Finding]:
    log, scan = segment.log, segment.scan
    if scan.unreadable:
        yield finding("unreadable", log.path, f"It cannot be opened: {scan.unreadable}.")
    if segment.size > INT_MAX:
        message = f"It has {segment.size:,} bytes. The broker refuses to start beside a segment of 2 GiB or more."
        yield finding("segment-too-large", log.path, message)
    for damage in _merged(scan.damages):
        # A file that was merely stretched to that size has one fault, not two.
        stretched = segment.size > INT_MAX and damage.kind == "zeros" and damage.end == scan.survey.size
        if not stretched and (found := _judge(scanned, segment, damage)):
            yield found
    if scan.cut_short_at is not None:
        rest = scan.survey.size - scan.cut_short_at
        message = f"It has too many faults or breaks to list. Those in its last {units.size(rest)} are left out."
        yield finding("over-limit", log.path, message, span=(scan.cut_short_at, rest), advice=CODES["garbage"].advice)


def _merged(damages: tuple[ScannedDamage, ...]) -> list[ScannedDamage]:
    """The damage, with ranges joined where they run from one batch into the next: those have one cause."""
    merged: list[ScannedDamage] = []
    for damage in damages:
        last = merged[-1] if merged else None
        if (
            last
            and last.end == damage.position
            and not (last.single and damage.single)
            and not (last.intact or damage.intact)
        ):
            merged[-1] = last._replace(length=damage.end - last.position, single=False)
        else:
            merged.append(damage)
    return merged


def _judge(scanned: ScannedPartition, segment: ScannedSegment, damage: ScannedDamage) -> Finding | None:
    path, span = segment.log.path, (damage.position, damage.length)
    code = _CODES.get(damage.kind, damage.kind)
    first, last = _offsets(scanned, segment, damage)
    offsets = (first, last) if last is None or last >= first else None
    if damage.end == segment.survey.size:
        if code == "zeroed-range" and not (offsets and last is not None):
            return _zero_tail(scanned, segment, damage)
        if code == "torn-tail" and segment.is_active:
            return _torn_tail(scanned, segment, damage, first, last)
    harm = f" That is {offsets_text(*offsets)}." if offsets else " No offsets are missing."
    message = f"{sentence(damage.cause)}{harm} {_EFFECTS.get(code, _STOP)}{_survivors(segment, damage)}".rstrip()
    mendable = damage.intact or code not in ("bad-length", "bad-magic")
    advice = None if mendable else CODES["garbage"].advice
    return finding(code, path, message, span=span, offsets=offsets, advice=advice)


def _offsets(scanned: ScannedPartition, segment: ScannedSegment, damage: ScannedDamage) -> tuple[int, int | None]:
    """What the good batches on either side leave room for, narrowed by the harmed batch's header where that fits."""
    if damage.kind == "bad-records" and damage.first_offset is not None:
        return damage.first_offset, damage.last_offset
    before, after = _batches_around(segment, damage.position)
    start, first = (before.end, before.last_offset + 1) if before else (0, segment.base_offset)
    end, ceiling = (after.position, after.base_offset) if after else (segment.survey.size, segment.next_base)
    alone = (damage.position, damage.end) == (start, end)
    if ceiling is None:
        ceiling = max((offset for offset in scanned.reached.values() if offset > first), default=None)
        # A checkpoint may be stale, so it proves only that the log went at least that far.
        alone = alone and scanned.shutdown == "clean"
        claimed = damage.last_offset if damage.first_offset == first else None
        if claimed is not None and not (alone and ceiling) and first <= claimed < first + INT_MAX:
            return first, claimed if damage.single else max(claimed, (ceiling or 0) - 1)
        return first, ceiling and ceiling - 1
    said_first, said_last = damage.first_offset, damage.last_offset
    if damage.intact and damage.end == end and not alone and said_first is not None and said_last is not None:
        return max(first, ceiling - (said_last - said_first + 1)), ceiling - 1
    if (not alone or scanned.looks_compacted) and said_first is not None and said_last is not None:
        if damage.single and first <= said_first <= said_last < ceiling:
            return said_first, said_last
        first = said_first if first <= said_first < ceiling else first
    return first, ceiling - 1


def _batches_around(segment: ScannedSegment, position: int) -> tuple[BatchHeader | None, BatchHeader | None]:
    """The last good batch before a position, and the first from there on."""
    headers = segment.headers
    at = bisect_left(headers, position, key=attrgetter("position"))
    return headers[at - 1] if at else None, headers[at] if at < len(headers) else None


def _survivors(segment: ScannedSegment, damage: ScannedDamage) -> str:
    damages, position = segment.scan.damages, damage.end
    later = damages[bisect_left(damages, damage.end, key=attrgetter("position")) :]
    for each in later:
        if each.position == position:
            position = each.end
    _, kept = _batches_around(segment, position)
    # The scan keeps the header that follows a damaged range, but not one that follows bad records.
    header = kept if kept and kept.position == position else segment.header_at(position)
    if header is None:
        return ""
    good = segment.survey.size - damage.end - sum(map(attrgetter("length"), later))
    return (
        f" The next good batch is at byte {header.position:,} (offset {header.base_offset}), "
        f"and {units.size(good)} of this segment survive from there."
    )


def _zero_tail(scanned: ScannedPartition, segment: ScannedSegment, damage: ScannedDamage) -> Finding | None:
    path, span = segment.log.path, (damage.position, damage.length)
    zeros = f"{damage.length:,} zero bytes follow the last batch."
    if segment.is_active and scanned.shutdown != "clean":
        if scanned.config.preallocate or (scanned.live and not scanned.policy_is_known):
            return None
        message = f"{zeros} Preallocation or a crash leaves such a tail, and no record is known to be missing."
        return finding("zero-tail", path, message, severity="warning", span=span, advice=_RECOVERY)
    if segment.is_active:
        effect = "After a clean stop the broker does not expect them, and fails to start once."
    else:
        effect = "Consumers stop there, and recovering this segment deletes every later one."
    return finding("zero-tail", path, f"{zeros} {effect}", span=span)


def _torn_tail(
    scanned: ScannedPartition, segment: ScannedSegment, damage: ScannedDamage, first: int, last: int | None
) -> Finding:
    path, span, cause = segment.log.path, (damage.position, damage.length), f"{damage.cause.capitalize()}."
    own_last = damage.last_offset if damage.first_offset == first else None
    flushed = scanned.partition.checkpointed(RECOVERY_POINTS) or 0
    if scanned.shutdown in ("clean", "running"):
        effect = (
            "After a clean stop the broker does not look: it appends behind the torn batch, and those writes are "
            "acknowledged but cannot be read."
        )
        advice = "Cut the torn batch off before the next start: `segscope repair` prints a plan and changes nothing."
        return finding("torn-tail", path, f"{cause} {effect}", span=span, offsets=(first, last), advice=advice)
    if own_last is not None and flushed > own_last + 1:
        message = f"{cause} The log had been flushed up to offset {flushed}, so whole batches are gone with it."
        return finding("torn-tail", path, message, span=span, offsets=(first, last))
    if (watermark := scanned.partition.checkpointed(HIGH_WATERMARKS) or 0) > first:
        message = f"{cause} The high watermark had reached offset {watermark}, so these records were acknowledged."
        return finding("torn-tail", path, message, span=span, offsets=(first, max(last or 0, watermark - 1)))
    message = f"{cause} A crash leaves such a half-written batch."
    return finding("torn-tail", path, message, severity="warning", span=span, offsets=(first, last), advice=_RECOVERY)
