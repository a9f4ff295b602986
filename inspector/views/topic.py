"""A topic: its partitions against the brokers, its skew, and its settings with their sources."""

from typing import Any

from django.http import HttpRequest, HttpResponse

from inspector.http.respond import page, wants_json
from inspector.presentation import answers, links
from inspector.presentation.damage import findings_in
from inspector.presentation.drawing.partition_charts import partition_sizes
from inspector.presentation.paging import paged_json
from inspector.presentation.settings_table import settings_table
from inspector.presentation.tables import Table
from inspector.services import checks, inventories
from inspector.services.settings import settings_for
from segments.disk.inventory import Partition, Topic
from segments.disk.remote import remote_offsets
from segments.insight.overview import skew
from segments.insight.settings.text import settings_json
from segments.insight.topics import PartitionInfo, describe_topics


@answers.after_metadata("Topic")
def topic_page(request: HttpRequest, topic: str) -> HttpResponse:
    cluster = inventories.cluster(request)
    settings = settings_for(cluster)
    info = describe_topics(settings, topic).get(topic)
    folders = Topic(topic, {}, []) if info and topic not in cluster.topics else cluster.topic(topic)
    known = {one.partition: one for one in info.partitions} if info else {}
    largest = {index: max(copies, key=lambda copy: copy.log_bytes) for index, copies in folders.replicas.items()}
    sizes = {index: copy.log_bytes for index, copy in largest.items()}
    table = Table(
        request, sorted({*known, *largest}), {"partition": int, "size": sizes.get}, default="partition", size=25
    )
    rows = table.showing(lambda at: _row(at, known.get(at), folders.replicas.get(at, []), largest.get(at)))
    summary = {
        "topic": topic,
        "topic_id": info.id if info else None,
        "known_from": info.known_from if info else "folders",
        "partition_count": info.partition_count if info else len(largest),
        "replication_factor": info.replication_factor if info else None,
        "log_bytes": sum(copy.log_bytes for copies in folders.replicas.values() for copy in copies),
        "skew": skew(sizes.values()),
    }
    if wants_json(request):
        set_aside, configs = [one.path for one in folders.set_aside], settings_json(settings.of_topic(topic))
        return paged_json(request, summary, partitions=rows, set_aside=set_aside, configs=configs, **table.counts())
    checks.current(cluster)  # starts a check if one is due
    for row in rows:
        for copy, folder in zip(row["copies"], folders.replicas.get(row["partition"], []), strict=True):
            copy["tone"] = min((found.severity for found in findings_in(folder)), default="")
        row["cells"] = [
            (
                [copy for copy in row["copies"] if copy["log_dir"] in {one.id for one in broker.log_dirs}],
                broker.id in row["replicas"],
            )
            for broker in cluster.brokers
        ]
    context = {
        "cluster": cluster,
        "table": table,
        "rows": rows,
        "largest": max(sizes.values(), default=0),
        "one_copy": sum(sizes.values()),
        "figure": partition_sizes(list(largest.values())),
        "set_aside": folders.set_aside[:100],
        "settings": settings_table(cluster, topic),
        "config": settings.log_config(topic),
        "assumed": settings.is_assumed(topic),
    }
    return page(request, "storage/topic.html", summary | context)


def _row(index: int, info: PartitionInfo | None, copies: list[Partition], largest: Partition | None) -> dict[str, Any]:
    fresh = largest.afresh() if largest else None
    return {
        "partition": index,
        "leader": info.leader if info else None,
        "replicas": info.replicas if info else (),
        "isr": info.isr if info else None,
        "log_start_offset": remote_offsets(fresh).start if fresh else None,
        "log_end_offset": fresh.log_end_offset if fresh else None,
        "log_bytes": largest.log_bytes if largest else None,
        "copies": [
            {
                "broker": copy.log_dir.broker.id,
                "log_dir": copy.log_dir.id,
                "path": copy.path,
                "segments": copy.segment_count,
                "log_bytes": copy.log_bytes,
                "page": links.partition(copy),
            }
            for copy in copies
        ],
    }
