"""The Overview: the verdict, then brokers, log dirs and topics."""

from typing import Any

from django.http import HttpRequest, HttpResponse

from inspector.http.respond import page, wants_json
from inspector.presentation import answers, links
from inspector.presentation.damage import severity_rank
from inspector.presentation.drawing.treemap import treemap
from inspector.presentation.paging import paged_json
from inspector.presentation.tables import Table, by_fields, text_of
from inspector.serialize import pick
from inspector.services import checks, inventories
from segments.disk.inventory import Broker, Cluster
from segments.insight.overview import LogDirTotal


def overview(request: HttpRequest) -> HttpResponse:
    inventory = inventories.current()
    if not inventory.clusters and not wants_json(request):
        return page(request, "storage/nothing.html", {"notes": inventory.notes})
    cluster = inventories.cluster(request)
    counted, job = answers.counted(request, cluster)
    if counted is None:
        return answers.waiting(request, inventories.name(cluster), job)
    sorts = by_fields("partitions", "replicas", "segments", size=lambda topic: topic.log_bytes)
    sorts["name"] = lambda topic: (topic.internal, topic.name)
    sorts["health"] = lambda topic: severity_rank(cluster, topic.name)
    topics = Table(request, counted.topics, sorts, default="name", search=text_of("name"))
    by_id = {log_dir.id: log_dir for log_dir in counted.log_dirs}
    brokers = [_broker(broker, [by_id[one.id] for one in broker.log_dirs]) for broker in cluster.brokers]
    clusters = [_cluster(one) for one in inventory.clusters]
    if wants_json(request):
        last = checks.last(cluster)
        document = {
            "cluster": _cluster(cluster),
            **pick(counted, "counted_at", "partitions", "segments", "log_bytes", "disk_bytes"),
            "verdict": last and last.result.verdict,
            "checked_at": last and last.result.checked.ended_at,
            "brokers": brokers,
            "topics": topics,
            "clusters": clusters,
            "notes": inventory.notes,
        }
        return paged_json(request, document, **topics.counts())
    health = checks.current(cluster).health
    context = {
        "cluster": cluster,
        "description": inventories.describe(cluster),
        "totals": counted,
        "brokers": list(zip(brokers, cluster.brokers, strict=True)),
        "topics": topics,
        "largest": max((topic.log_bytes for topic in counted.topics), default=0),
        "treemap": treemap(cluster, counted, health.has_error if health else lambda _: False),
        "others": [(_cluster(one), checks.last(one)) for one in inventory.clusters if one.key != cluster.key],
        # Real clusters come first. A sandbox shows the notes only where nothing else is left to show them.
        "notes": inventory.notes[:20] if not cluster.sandbox or inventory.clusters[0].sandbox else [],
    }
    return page(request, "storage/overview.html", context)


def _cluster(cluster: Cluster) -> dict[str, Any]:
    return {
        **pick(cluster, "key", "id"),
        "name": inventories.name(cluster),
        "description": inventories.describe(cluster),
        "sandbox": cluster.sandbox,
        "page": links.section("overview", cluster),
    }


def _broker(broker: Broker, log_dirs: list[LogDirTotal]) -> dict[str, Any]:
    clean_shutdown = all(log_dir.clean_shutdown for log_dir in broker.log_dirs)
    return pick(broker, "id", "label", "running", "partial") | {"clean_shutdown": clean_shutdown, "log_dirs": log_dirs}
