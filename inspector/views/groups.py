"""Groups: who is behind, by how much and where."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponse

from inspector.http.respond import page, wants_json
from inspector.presentation import answers, charts, links
from inspector.presentation.drawing.scale import Scale
from inspector.presentation.paging import paged_json
from inspector.presentation.tables import Table, by_fields, text_of
from inspector.presentation.values import shorten
from inspector.services import inventories
from segments.disk.inventory import Cluster
from segments.disk.replicas import Replicas
from segments.insight.groups.positions import WARNINGS, Position
from segments.insight.groups.report import GroupInfo, GroupsReport, bytes_to_read, describe_groups
from segments.progress import counting

MAX_BARS = 12
MAX_WARNINGS = 5


class PositionRow(NamedTuple):
    """A position, with where it leads and how much of the partition's strip lies before it."""

    position: Position
    group_url: str
    partition_url: str
    record_url: str
    percent: str | None
    warning: str | None


def _row(position: Position, replicas: Replicas) -> PositionRow:
    copy = replicas.best(position.topic, position.partition)
    offset, start, end = position.committed_offset, position.log_start_offset, position.log_end_offset
    percent, record_url = None, ""
    if copy and offset is not None and start is not None and end is not None and position.warning != "earlier-topic":
        percent = f"{Scale(start, end).percent(offset) if end > start else 100:.1f}"
        record_url = links.offset(copy, offset) if start <= offset < end else ""
    urls = links.group(replicas.cluster, position.group), links.partition(copy) if copy else "", record_url
    return PositionRow(position, *urls, percent, WARNINGS.get(position.warning or ""))


def _tables(request: HttpRequest, report: GroupsReport, is_one_group: bool) -> dict[str, Table[Any]]:
    def positions(rows: Sequence[Position], name: str) -> Table[Position]:
        sorts = by_fields("lag", "committed_offset", "log_end_offset", "committed_at")
        sorts["partition"] = attrgetter("topic", "partition")
        return Table(request, rows, sorts, search=lambda row: f"{row.group} {row.topic}-{row.partition}", name=name)

    offsets: Sequence[Position] = report.offsets
    order = "" if wants_json(request) else "-lag"
    if is_one_group and not wants_json(request):
        offsets = sorted(report.offsets + report.uncommitted, key=attrgetter("topic", "partition"))
    sorts = by_fields("group", "type", "state", "lag", "partitions", "committed_at", members=lambda g: len(g.members))
    usage_sorts, search = by_fields("group", "records", "bytes", "compactable_bytes"), text_of("group")
    return {
        "offsets": positions(offsets, "offsets"),
        "uncommitted": positions(report.uncommitted, "uncommitted"),
        "groups": Table(request, report.groups, sorts, default=order, search=search, name="groups", size=25),
        "usage": Table(request, report.usage, usage_sorts, search=search, name="usage", size=10),
    }


def _lag_chart(cluster: Cluster, groups: list[GroupInfo]) -> charts.Figure | None:
    behind = sorted((group for group in groups if (group.lag or 0) > 0), key=lambda group: group.lag or 0)[-MAX_BARS:]
    if not behind:
        return None
    places = list(range(len(behind)))
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": [group.lag for group in behind],
        "y": places,
        "customdata": [group.group for group in behind],
        "links": [links.group(cluster, group.group) for group in behind],
        "marker": {"color": charts.colour(0)},
        "texttemplate": "%{x:,}",
        "textposition": "outside",
        "cliponaxis": False,
        "hovertemplate": "%{customdata}: %{x:,} behind<extra></extra>",
    }
    labels = [shorten(group.group, 28) for group in behind]
    return charts.figure(
        [bars],
        xaxis=charts.axis("Offsets behind the log end", range=[0, (behind[-1].lag or 0) * 1.15]),
        yaxis={**charts.LABEL_AXIS, "tickvals": places, "ticktext": labels, "showgrid": False},
    )


@answers.after_metadata("Groups")
def groups(request: HttpRequest, name: str | None = None) -> HttpResponse:
    cluster, topic = inventories.cluster(request), request.GET.get("topic") or None
    names = [] if name is None else [name]
    report, job = answers.answer(
        request,
        "Reading the group coordinators' logs",
        ("groups", answers.cache_key(cluster), name, topic),
        lambda progress: describe_groups(cluster, names, topic, counting(progress, bytes_to_read(cluster, names))),
    )
    if report is None:
        return answers.waiting(request, "Groups", job)
    tables = _tables(request, report, name is not None)
    if wants_json(request):
        return paged_json(request, report, **tables)
    replicas = Replicas(cluster)
    context: dict[str, Any] = {
        **tables,
        "cluster": cluster,
        "report": report,
        "job": job,
        "topic": topic,
        "filters": [f"--{flag}={value}" for flag, value in (("group", name), ("topic", topic)) if value is not None],
        "stuck": [(each, links.group(cluster, each.group)) for each in report.stuck[:MAX_WARNINGS]],
        "more_stuck": len(report.stuck[MAX_WARNINGS:]),
        "warned": [_row(row, replicas) for row in report.warned[:MAX_WARNINGS]],
        "more_warned": max(0, len(report.warned) - MAX_WARNINGS),
        "no_groups": "Nothing has committed in this sandbox. The demo has groups; so has a real broker's directory."
        if cluster.sandbox
        else "No group has left a commit or a member in what could be read of __consumer_offsets.",
    }
    if name is not None and report.groups:
        group = report.groups[0]
        search = text_of("member_id", "instance_id", "client_id", "host")
        members = Table(request, group.members, search=search, name="members")
        rows = [_row(position, replicas) for position in tables["offsets"]]
        return page(request, "groups/group.html", context | {"group": group, "members": members, "rows": rows})
    context |= {
        "rows": [(group, links.group(cluster, group.group)) for group in tables["groups"]],
        "chart": _lag_chart(cluster, report.groups),
        "lag": sum(lags) if (lags := [group.lag for group in report.groups if group.lag is not None]) else None,
        "members": sum(len(group.members) for group in report.groups),
        "size": sum(each.bytes for each in report.usage),
        "compactable": sum(each.compactable_bytes for each in report.usage),
    }
    return page(request, "groups/list.html", context)
