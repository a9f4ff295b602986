"""The strip: a partition's offsets from left to right, with lanes for replicas, groups and transactions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from inspector.presentation import links
from inspector.presentation.drawing.scale import Scale, Span
from inspector.presentation.values import size
from segments.disk.inventory import Partition
from segments.disk.remote import WholeLog
from segments.insight.partition_outline import Outline

_MAX_BLOCKS = 120
_MAX_DAMAGED_RANGES = 100
MAX_PINS = 8
# Of the strip's width, in percent, on a laptop's screen.
_LETTER = 0.68


class StripBlock(NamedTuple):
    span: Span
    label: str
    tip: str
    url: str
    active: bool = False
    remote: bool = False


class Mark(NamedTuple):
    """Something to point out at an offset. `term` is the glossary's word for `text`, if it has one."""

    offset: int
    text: str
    term: str = ""
    url: str = ""
    tone: str = ""
    note: str = ""


class Pin(NamedTuple):
    """The marks at one offset, on a row where their label covers no other."""

    marks: list[Mark]
    left: str
    row: int
    flipped: bool


class DamageMark(NamedTuple):
    first_offset: int
    last_offset: int
    tip: str
    url: str


@dataclass
class StripLane:
    name: str
    url: str = ""
    note: str = ""
    current: bool = False
    blocks: list[StripBlock] = field(default_factory=list)
    epochs: list[StripBlock] = field(default_factory=list)
    damage: list[StripBlock] = field(default_factory=list)
    expired: Span | None = None
    pins: list[Pin] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return max((pin.row + 1 for pin in self.pins), default=0)


class Strip:
    """The lanes of one partition, on a scale that covers all its replicas."""

    def __init__(self, copies: Sequence[Partition], outlines: Sequence[Outline]) -> None:
        start = min(
            min([one.log_start_offset, *(each.base_offset for each in copy.segments[:1])])
            if isinstance(copy, WholeLog) or not copy.segments
            else copy.segments[0].base_offset
            for copy, one in zip(copies, outlines, strict=True)
        )
        self.scale = Scale(start, max(start + 1, *(one.log_end_offset for one in outlines)))
        self.lanes: list[StripLane] = []

    @property
    def ticks(self) -> list[tuple[str, int]]:
        """The marks of the ruler, every 1, 2 or 5 times a power of ten."""
        start, end = self.scale
        step = 1
        while (end - start) / step > 8:
            step = step * 5 // 2 if str(step)[0] == "2" else step * 2
        first = start + -start % step
        return [(self.scale.left(at), at) for at in range(first, end + 1, step)]

    def add_replica(self, copy: Partition, outline: Outline, damage: Sequence[DamageMark], current: bool) -> None:
        role = {True: "leader", False: "follower" if outline.in_sync else "not in sync", None: ""}[outline.leader]
        note = " · ".join(filter(None, (role, copy.stage, "shown below" if current else "")))
        lane = StripLane(copy.log_dir.broker.label, links.partition(copy), note, current)
        lane.blocks = self._blocks(copy, outline.log_end_offset)
        ends = [*(start for _, start in outline.epochs[1:]), outline.log_end_offset]
        for (epoch, start), end in zip(outline.epochs, ends, strict=False):
            if float((place := self.scale.span(start, end)).width) > 0.3:
                label = f"epoch {epoch}" if float(place.width) > 6 else ""
                lane.epochs.append(StripBlock(place, label, f"Leader epoch {epoch}, from offset {start:,}", ""))
        for one in damage[:_MAX_DAMAGED_RANGES]:
            lane.damage.append(StripBlock(self.scale.span(one.first_offset, one.last_offset + 1), "", one.tip, one.url))
        if copy.segments and outline.log_start_offset > copy.segments[0].base_offset:
            lane.expired = self.scale.span(copy.segments[0].base_offset, outline.log_start_offset)
        local = outline.local_log_start_offset
        marks = (
            (outline.log_start_offset, "log start", "log start offset"),
            (local if local > outline.log_start_offset else None, "first local record", "tiered storage"),
            (outline.cleaner_offset, "cleaned", "cleaner checkpoint"),
            (outline.recovery_point, "recovery point", "recovery point"),
            (outline.high_watermark, "high watermark", "high watermark"),
            (outline.log_end_offset, "log end", "log end offset"),
        )
        lane.pins = self._pins(Mark(offset, text, term) for offset, text, term in marks if offset is not None)
        self.lanes.append(lane)

    def add_marks(self, name: str, url: str, marks: Iterable[Mark], total: int) -> None:
        """Add a lane with at most `MAX_PINS` marks, of `total` that there are."""
        shown = sorted(marks)
        note = f"{len(shown)} of {total:,}" if len(shown) < total else ""
        if shown:
            self.lanes.append(StripLane(name, url, note, pins=self._pins(shown, merge=False)))

    def _blocks(self, copy: Partition, log_end: int) -> list[StripBlock]:
        """A block for each segment. Those too narrow to see share one with their neighbours."""
        segments, blocks, first = copy.segments, [], 0
        # A row of segments is never drawn across a gap, or across the border to the local ones.
        stops = [stop for _, stop in copy.joined] if isinstance(copy, WholeLog) else []
        for at in range(len(segments)):
            active = at == len(segments) - 1
            start, end = segments[first].base_offset, log_end if active else segments[at + 1].base_offset
            remote = at < len(stops)
            is_border = remote and (at == len(stops) - 1 or stops[at] < end)
            end = stops[at] if remote else end
            narrow = not is_border and (end - start) * _MAX_BLOCKS < self.scale.end - self.scale.start
            if narrow and len(segments) > _MAX_BLOCKS and at < len(segments) - 2:
                continue
            what = "Remote segment" if remote else "Active segment" if active else "Segment"
            if at > first:
                what = f"{at - first + 1:,} {'remote ' * remote}segments"
            offsets = f"offsets {start:,}–{end - 1:,}" if end > start else f"empty, at offset {start:,}"
            tip = f"{what}: {offsets}, {size(sum(one.size for one in segments[first : at + 1]))}"
            place = self.scale.span(start, end)
            label = str(start) if float(place.width) > _LETTER * (len(str(start)) + 2) else ""
            url = links.child(copy, segments[first].log.name)
            blocks.append(StripBlock(place, label, tip, url, active, remote))
            first = at + 1
        return blocks

    def _pins(self, marks: Iterable[Mark], *, merge: bool = True) -> list[Pin]:
        groups: dict[object, list[Mark]] = {}
        for mark in marks:
            groups.setdefault(mark.offset if merge else mark, []).append(mark)
        pins: list[Pin] = []
        taken: list[tuple[int, float, float]] = []
        for group in groups.values():
            left = self.scale.left(group[0].offset)
            width = _LETTER * (sum(len(mark.text) + len(mark.note) + 3 for mark in group) + len(f"{group[0].offset:,}"))
            flipped = float(left) + width > 100
            start = float(left) - (width if flipped else 0)
            busy = {row for row, low, high in taken if low <= start + width and start <= high}
            row = min(set(range(len(busy) + 1)) - busy)
            taken.append((row, start, start + width))
            pins.append(Pin(group, left, row, flipped))
        return pins
