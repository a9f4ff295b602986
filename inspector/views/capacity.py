"""Capacity: where the bytes are, how fast they grow, and when the disk will be full."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponse

from inspector.http.errors import errors_shown_in
from inspector.http.respond import page, wants_json
from inspector.options import options
from inspector.presentation import answers, charts, links
from inspector.presentation.forms.fields import text_field
from inspector.presentation.paging import paged_json
from inspector.presentation.tables import Table, by_fields, text_of
from inspector.presentation.values import size
from inspector.presentation.what_if import WhatIfForm, answer_what_if, read_what_if
from inspector.services import inventories
from segments.disk.inventory import Cluster
from segments.disk.uncached import Throttler, counting_all, throttled
from segments.insight.capacity.report import LOCAL_RETENTION, Capacity, measure_capacity
from segments.insight.capacity.service_logs import Hints
from segments.insight.settings.sources import Settings
from segments.progress import Progress
from segments.units import DAY, parse_duration

TOPICS_DRAWN = 10
_SHARED_SORTS = ("topic", "segments", "log_bytes", "disk_bytes", "growth_per_day", "levels_off_at", "uncleaned_bytes")


class CapacityForm(WhatIfForm):
    local_retention = text_field("Local retention, with tiered storage", "1d")


class Measured(NamedTuple):
    """The report with its charts, which go through every replica many times."""

    report: Capacity
    projection: charts.Figure | None
    by_topic: charts.Figure


def _table(request: HttpRequest, name: str, rows: Iterable[Any], *more: str) -> Table[Any]:
    sorts = by_fields(*_SHARED_SORTS, *more)
    return Table(request, rows, sorts, default="-log_bytes", search=text_of("topic"), name=name, size=15)


def _projection(report: Capacity) -> charts.Figure:
    """The growth chart. It reaches until the size levels off or the disk is full, and at least 14 days."""
    rate = report.growth_per_day or 0
    settled = (days for days in (14, 30) if report.projection(days * 0.8) >= report.projection(90) * 0.98)
    horizon = next(settled, 90)
    if report.days_until_full is not None and report.days_until_full < 365:
        horizon = round(report.days_until_full * 1.25) + 1
    days = [horizon * step / 40 for step in range(41)]
    kept = [report.projection(day) for day in days]
    top = max(kept[-1] * 1.6, 1)

    def line(name: str, sizes: list[float] | list[int], **style: Any) -> dict[str, Any]:
        labels = {"text": [size(each) for each in sizes], "hovertemplate": "In %{x:.1f} days: %{text}<extra></extra>"}
        return {"type": "scatter", "mode": "lines", "name": name, "x": days, "y": sizes, **labels, **style}

    unchecked = [float(report.log_bytes + rate * day) for day in days]
    traces = [
        line("With retention", kept, fill="tozeroy", fillcolor="var(--soft1)", line={"color": "var(--c1)", "width": 3}),
        line("If nothing were deleted", unchecked, line={"color": "var(--c3)", "dash": "dash", "width": 2}),
    ]
    label = {"text": "A disk is full", "textangle": 0, "textposition": "end", "xanchor": "right"}
    day = report.days_until_full
    return charts.figure(
        traces,
        xaxis=charts.axis("Days from now", range=[0, horizon]),
        yaxis=charts.bytes_axis(top, range=[0, top]),
        shapes=[] if day is None else [charts.vertical_line(day, label=label)],
    )


def _largest_topics(report: Capacity, cluster: Cluster) -> charts.Figure:
    """A bar for each of the largest topics, stacked by broker so that skew shows."""
    names = [use.topic for use in report.topics[:TOPICS_DRAWN]][::-1]
    by_broker: dict[int | None, dict[str, int]] = {}
    for use in report.partitions:
        if use.topic in names:
            by_broker.setdefault(use.broker, dict.fromkeys(names, 0))[use.topic] += use.log_bytes
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": "Unknown broker" if broker is None else f"Broker {broker}",
            "y": names,
            "x": list(sizes.values()),
            "customdata": [size(each) for each in sizes.values()],
            "hovertemplate": "%{y}: %{customdata}",
            "marker": {"color": charts.colour(index), "line": {"color": "var(--surface)", "width": 1}},
            "links": [links.topic(cluster, name) for name in names],
        }
        for index, (broker, sizes) in enumerate(by_broker.items())
    ]
    return charts.figure(
        traces,
        barmode="stack",
        showlegend=len(traces) <= 8,
        legend={"traceorder": "normal"},
        xaxis=charts.bytes_axis(report.topics[0].log_bytes if report.topics else 0),
        yaxis={"type": "category", "ticksuffix": " "},
    )


@answers.after_metadata("Capacity")
def capacity(request: HttpRequest) -> HttpResponse:
    cluster, form = inventories.cluster(request), CapacityForm(request.GET)
    what_if, local = read_what_if(request, cluster, form), LOCAL_RETENTION
    if text := request.GET.get("local_retention", "").strip():
        with errors_shown_in(form, request):
            local = parse_duration(text, field="local_retention")
    hints = Hints(() if cluster.sandbox else options().paths)

    def measure(settings: Settings, now: int, progress: Progress) -> Measured:
        with throttled(Throttler()):
            on_read = counting_all(progress)
            report = measure_capacity(settings, now, local_retention_ms=local, hints=hints, on_read=on_read)
        projection = _projection(report) if report.growth_per_day else None
        return Measured(report, projection, _largest_topics(report, cluster))

    measured, job = answer_what_if(request, cluster, what_if, ("capacity", local), measure)
    if measured is None:
        return answers.waiting(request, "Capacity", job)
    report = measured.report
    tables = {
        "topics": _table(request, "topics", report.topics, "replicas", "compression_ratio", "tierable_bytes", "skew"),
        "partitions": _table(request, "partitions", report.partitions, "broker"),
    }
    if wants_json(request):
        return paged_json(request, report, **tables)
    folders = {log_dir.path: log_dir.partitions for log_dir in cluster.log_dirs}
    fills = {disk.fills for disk in report.disks}
    context = {
        **tables,
        "cluster": cluster,
        "report": report,
        "job": job,
        "what_if": what_if,
        "full_in": None if report.days_until_full is None else report.days_until_full * DAY,
        "never_full": fills == {"never"},
        "unmeasured": sum(use.growth_per_day is None for use in report.partitions),
        "disks": [
            (each, None if each.days_until_full is None else each.days_until_full * DAY) for each in report.disks
        ],
        "largest_disk": max((disk.log_bytes for disk in report.disks), default=0),
        "largest_topic": report.topics[0].log_bytes if report.topics else 0,
        "replicas": [
            (use, folders.get(use.log_dir, {}).get(f"{use.topic}-{use.partition}")) for use in tables["partitions"]
        ],
        "projection": measured.projection,
        "by_topic": measured.by_topic,
        "flags": [*what_if.flags, "" if local == LOCAL_RETENTION else f"--local-retention={local}"],
    }
    return page(request, "capacity/page.html", context, status=400 if form.errors else 200)
