"""A partition: the strip over its replicas, this replica's segments and files, and its newest records."""

from collections.abc import Iterator
from functools import partial
from heapq import nsmallest
from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django_htmx.http import trigger_client_event

from inspector.http.respond import encoding, integer, json_response, page, wants_json
from inspector.models import Job
from inspector.presentation import answers, links
from inspector.presentation.damage import damaged_ranges, harmed_paths
from inspector.presentation.drawing.partition_charts import SegmentLimit, segment_sizes, timeline
from inspector.presentation.drawing.strip import MAX_PINS, Mark, Strip
from inspector.presentation.listings import file_json, file_table, listing
from inspector.presentation.paging import paged_json
from inspector.presentation.records import RecordRow, newest_rows, rows_json
from inspector.presentation.tables import Table
from inspector.presentation.values import visible
from inspector.serialize import pick
from inspector.services import checks, inventories
from inspector.services.settings import settings_for
from segments.disk.inventory import Partition
from segments.disk.remote import whole_log
from segments.disk.replicas import Replicas
from segments.insight.files.contents import FOLDER_STAGES
from segments.insight.groups.positions import Position
from segments.insight.groups.report import positions_in
from segments.insight.partition_outline import (
    OpenTransactions,
    Outline,
    copies_of,
    outline,
    remote_rows,
    time_spans,
    transactions,
)

NEWEST = 8
_TIMELINE_SEGMENTS = 60


class LiveState(NamedTuple):
    """The parts of the page that change with each new record."""

    logs: list[Partition]  # the replicas, each with its remote segments
    whole: Partition  # this one among them
    own: Outline
    replicas: list[Outline]
    groups: list[Position] | None
    transactions: OpenTransactions | None
    reading: Job | None  # finds those two
    records: list[RecordRow]


@answers.after_metadata("Partition")
def partition_page(request: HttpRequest, dir_id: str, folder: str) -> HttpResponse:
    partition = inventories.partition(dir_id, folder)
    checks.current(partition.log_dir.broker.cluster)  # starts a check if one is due
    now = _live_state(request, partition)
    remote = Table(request, remote_rows(now.whole), name="remote", size=20)
    if wants_json(request):
        if now.reading:
            return answers.pending_json(now.reading)
        files = file_table(request, partition)
        document = {
            "topic": partition.topic,
            "partition": partition.index,
            "path": partition.path,
            **now.own._asdict(),
            **pick(now, "replicas", "groups", "transactions"),
            "newest": rows_json(now.records, encoding(request)),
            "files": files.showing(file_json),
            "remote": {"segments": remote, **remote.counts()} if remote.rows else None,
        }
        return paged_json(request, document, **files.counts())
    live = _live_context(request, partition, now)
    context = {
        "stage": FOLDER_STAGES.get(partition.stage),
        "sizes": segment_sizes(partition, _segment_bytes(partition), harmed_paths(partition)),
        "timeline": timeline(partition, list(time_spans(partition, _TIMELINE_SEGMENTS))),
        "remote": remote,
        "zoom_url": f"{links.partition(partition)}/sizes",
    }
    return page(request, "storage/partition.html", live | context | listing(request, partition))


@answers.after_metadata("Partition")
def partition_now(request: HttpRequest, dir_id: str, folder: str) -> HttpResponse:
    """The part that is polled while the page follows the log. A roll or a deletion renews the charts too."""
    partition = inventories.partition(dir_id, folder)
    now = _live_context(request, partition, _live_state(request, partition))
    response = page(request, "storage/partition.html#now", now | {"following": True})
    changed = request.GET.get("segments") != now["segments_stamp"]
    return trigger_client_event(response, "segments-changed") if changed else response


def partition_sizes(request: HttpRequest, dir_id: str, folder: str) -> HttpResponse:
    partition = inventories.partition(dir_id, folder)
    first, last = (integer(request, name, low=-(2**63)) for name in ("x0", "x1"))
    return json_response(segment_sizes(partition, _segment_bytes(partition), harmed_paths(partition), first or 0, last))


def partition_offset(request: HttpRequest, dir_id: str, folder: str, offset: int) -> HttpResponse:
    partition = inventories.whole_partition(dir_id, folder)
    return redirect(links.holder(partition, offset, encoding=request.GET.get("encoding")))


def _segment_bytes(partition: Partition) -> SegmentLimit:
    broker = partition.log_dir.broker
    settings = settings_for(broker.cluster)
    in_force = settings.of_topic(partition.topic, broker)
    setting = in_force.get("internal.segment.bytes") or in_force["segment.bytes"]
    return SegmentLimit(settings.log_config(partition.topic, broker).segment_bytes, setting.source == "assumed")


def _live_state(request: HttpRequest, partition: Partition) -> LiveState:
    cluster, copies = partition.log_dir.broker.cluster, copies_of(partition)
    replicas = Replicas(cluster)
    logs = [whole_log(copy) for copy in copies]
    outlines = [outline(log, replicas) for log in logs]
    readers, job = answers.answer(
        request,
        f"Finding the groups and transactions of {partition.name}",
        ("readers", answers.cache_key(cluster), partition.path),
        lambda _: ([] if partition.stage else positions_in(cluster, *partition.key), transactions(partition.afresh())),
        keep=False,
    )
    groups, open_transactions = readers or (None, None)
    at = copies.index(partition)
    newest = newest_rows(logs[at], NEWEST, encoding(request))
    return LiveState(logs, logs[at], outlines[at], outlines, groups, open_transactions, job, newest)


def _live_context(request: HttpRequest, partition: Partition, now: LiveState) -> dict[str, Any]:
    """The context of the `now` partial."""
    broker, copies, segments = partition.log_dir.broker, now.logs, partition.segments
    strip = Strip(copies, now.replicas)
    for copy, one in zip(copies, now.replicas, strict=True):
        strip.add_replica(copy, one, damaged_ranges(copy), copy is now.whole and len(copies) > 1)
    groups = now.groups or []
    behind = nsmallest(MAX_PINS, groups, key=lambda one: one.committed_offset or 0)
    strip.add_marks("Groups", links.section("groups", broker.cluster), _group_marks(partition, behind), len(groups))
    url = links.section("transactions", broker.cluster, topic=partition.topic, partition=partition.index)
    if now.transactions:
        mark = partial(Mark, url=url, tone="warning", note="open")
        oldest = now.transactions.open[:MAX_PINS]
        marks = (mark(one.first_offset, f"producer {one.producer_id}") for one in oldest)
        strip.add_marks("Transactions", url, marks, len(now.transactions.open))
    return now._asdict() | {
        "partition": partition,
        "cluster": broker.cluster,
        "transactions_url": url,
        "strip": strip,
        "remote_bytes": sum(row.size for row in remote_rows(now.whole)),
        "encoding": encoding(request),
        "running": broker.running,
        "following": request.GET.get("follow", "1" if broker.live else "0") != "0",
        "segments_stamp": f"{len(segments)}-{segments[-1].base_offset if segments else 0}",
    }


def _group_marks(partition: Partition, groups: list[Position]) -> Iterator[Mark]:
    for one in groups:
        if one.committed_offset is not None:
            note = "" if one.lag is None else f"lag {one.lag:,}"
            if one.warning == "below-log-start":
                note = "below the log start"
            url, tone = links.group(partition.log_dir.broker.cluster, one.group), "warning" if one.warning else "note"
            yield Mark(one.committed_offset, visible(one.group[:48]), url=url, tone=tone, note=note)
