"""An offset index or a time index: its entries, drawn over the batches of its log."""

from contextlib import suppress
from typing import Any

from django.http import HttpResponse

from inspector.http.respond import integer, json_response, wants_json
from inspector.presentation.charts import Figure
from inspector.presentation.drawing.index_charts import offset_chart, time_chart
from inspector.presentation.tables import page_size
from inspector.views.files.opened import OpenFile
from segments.disk.files import File
from segments.disk.lookup import seek
from segments.disk.segment import open_or_empty
from segments.dump.index_checks import is_harmless
from segments.format.indexes import OffsetIndex, TimeIndex
from segments.format.names import FileKind
from segments.format.source import Source
from segments.insight.files import index_entries
from segments.insight.files.index_entries import RULES, BatchSample, CheckedEntry, check_entry, rule_of, sample_entries

ROWS = 50


def show(opened: OpenFile) -> HttpResponse:
    request, log_file = opened.request, opened.segment.log if opened.segment else None
    with opened.file.open() as source, open_or_empty(log_file) as log:
        index = _index(opened, source)
        size, limit = index.layout.size, page_size(request, ROWS)
        position = integer(request, "position")
        selected = min((position or 0) // size, max(0, len(index) - 1))
        first = selected - selected % limit
        entries: list[tuple[int, Any]] = list(enumerate(index.entries(first, min(len(index), first + limit)), first))
        unjudged = [{"slot": slot, **entry._asdict()} for slot, entry in entries]
        rows: list[Any] = unjudged
        rule = None
        if isinstance(index, OffsetIndex):
            rule = rule_of(check_entry(log, slot, entry) for slot, entry in sample_entries(index))
            if log_file:
                rows = [_checked(log, index, slot) for slot, _ in entries]
        elif opened.segment:
            rows = [row | {"fault": index_entries.time_entry_fault(opened.segment, index, row["slot"])} for row in rows]
        if log_file and not _can_open(log_file):  # a live broker may have deleted it, which is no fault of the index
            rows, rule, log_file = unjudged, None, None
        facts: dict[str, Any] = {"entry_count": len(index), "slots": index.slots, "entry_size": size}
        following = (first + limit) * size if first + limit < len(index) else None
        facts |= {"spare_bytes": index.spare_bytes, "rule": rule, "next": following}
        if wants_json(request):
            return opened.json(facts | {"entries": rows})
        last = max(0, len(index) - 1)
        context = facts | {
            "rows": rows,
            "by_time": isinstance(index, TimeIndex),
            "selected": None if position is None else selected,
            "previous": (first - limit) * size if first else None,
            "last": (last - last % limit) * size,
            "padding": (index.slots - len(index)) * size,
            "spacing": log.size // len(index) if len(index) and log_file else None,
            "rule_text": RULES.get(rule or ""),
            "log_url": opened.url(log_file) if log_file else None,
            "figure": _figure(opened, index, log, None, None) if log.size else None,
            "zoom_url": opened.url(tab="chart"),
        }
    return opened.page("decoded", "files/index.html", context)


def show_chart(opened: OpenFile) -> HttpResponse:
    low, high = (integer(opened.request, name, low=-(2**63)) for name in ("x0", "x1"))
    with opened.file.open() as source, open_or_empty(opened.segment.log if opened.segment else None) as log:
        return json_response(_figure(opened, _index(opened, source), log, low, high))


def _can_open(file: File) -> bool:
    with suppress(OSError), file.open():
        return True
    return False


def _checked(log: Source, index: OffsetIndex, slot: int) -> CheckedEntry:
    """A row of the table. An offset beyond the entry's batch is judged as the dump judges it."""
    checked = check_entry(log, slot, index[slot])
    batch = index_entries.header_at(log, checked.position) if checked.names == "later" else None
    return checked._replace(names="wrong") if batch and not is_harmless(index, slot, batch, log) else checked


def _index(opened: OpenFile, source: Source) -> OffsetIndex | TimeIndex:
    return (TimeIndex if opened.file.kind is FileKind.TIME_INDEX else OffsetIndex)(source, opened.file.base_offset or 0)


def _figure(opened: OpenFile, index: OffsetIndex | TimeIndex, log: Source, low: int | None, high: int | None) -> Figure:
    address = opened.url(opened.segment.log if opened.segment else None)
    if isinstance(index, OffsetIndex):
        entries = [check_entry(log, *one) for one in sample_entries(index, low, high)]
        return offset_chart(_batches(opened, log, low, high), entries, address)
    times = sample_entries(index, low, high)
    low = times[0][1].offset if times and times[0][0] > 0 else None
    high = times[-1][1].offset if times and times[-1][0] < len(index) - 1 else None
    return time_chart(_batches(opened, log, low, high), [entry for _, entry in times], address)


def _batches(opened: OpenFile, log: Source, low: int | None, high: int | None) -> BatchSample:
    if opened.segment is None:
        return BatchSample([], True)
    start = 0 if low is None else seek(opened.segment, low).position
    end = log.size if high is None else index_entries.end_of(log, seek(opened.segment, high).position, high)
    return index_entries.sample_batches(log, opened.segment.base_offset, start, end)
