"""Transactions: which are open, which hang, and how to end those."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponse

from inspector.http.respond import integer, page, wants_json
from inspector.presentation import answers, links
from inspector.presentation.command_line import joined_flags
from inspector.presentation.paging import paged_json
from inspector.presentation.tables import Table, by_fields, text_of
from inspector.services import inventories
from segments.disk.inventory import Cluster
from segments.disk.producers import bytes_to_replay
from segments.disk.replicas import Replicas
from segments.format.names import METADATA_TOPIC
from segments.insight.transactions import OpenTransaction, TransactionsReport, describe_transactions
from segments.progress import Progress, counting
from segments.units import parse_time

HANGING_SHOWN = 10
TONES = {"open": "note", "hanging": "error", "unknown": "unknown"}
_SEARCHED = {
    "transactions": ("topic", "partition", "first_offset", "state"),
    "transactional_ids": ("state", "timeout_ms", "started_at", "updated_at"),
    "producers": ("topic", "partition", "last_sequence", "last_offset"),
}


class TransactionRow(NamedTuple):
    transaction: OpenTransaction
    tone: str
    partition_url: str
    record_url: str
    held_back: int
    percent: str  # of the partition's strip that lies before it


def _row(transaction: OpenTransaction, replicas: Replicas) -> TransactionRow:
    copy = replicas.best(transaction.topic, transaction.partition)
    start, end = copy.log_start_offset if copy else 0, transaction.log_end_offset
    first = max(start, transaction.first_offset)
    urls = (links.partition(copy), links.offset(copy, first)) if copy else ("", "")
    percent = f"{100 * (first - start) / max(1, end - start):.1f}"
    return TransactionRow(transaction, TONES[transaction.state], *urls, max(0, end - first), percent)


def _tables(request: HttpRequest, report: TransactionsReport) -> dict[str, Table[Any]]:
    def table(rows: Sequence[Any], name: str, *sorts: str) -> Table[Any]:
        by = by_fields("transactional_id", "producer_id", *sorts)
        if "partition" in by:
            by["partition"] = attrgetter("topic", "partition")
        search = text_of("transactional_id", "producer_id", "producer_epoch", *_SEARCHED[name])
        return Table(request, rows, by, search=search, name=name, size=25)

    tables = {
        "transactions": table(report.transactions, "transactions", "partition", "state", "age_ms"),
        "transactional_ids": table(report.transactional_ids, "transactional_ids", "state", "updated_at"),
    }
    if report.producers is not None:
        tables["producers"] = table(report.producers, "producers", "partition", "last_timestamp")
    return tables


def _bytes_to_read(cluster: Cluster, topic: str | None, partition: int | None) -> int:
    """About how much is read: the end of one copy of each partition."""
    topics = (each for name, each in cluster.topics.items() if topic in (None, name) and name != METADATA_TOPIC)
    copies = (copies[0] for each in topics for index, copies in each.replicas.items() if partition in (None, index))
    return sum(bytes_to_replay(copy.afresh()) for copy in copies)


@answers.after_metadata("Transactions")
def transactions(request: HttpRequest) -> HttpResponse:
    topic, partition = request.GET.get("topic", "").strip() or None, integer(request, "partition")
    cluster = inventories.cluster(request, topic)
    asked = parse_time(text, field="now") if (text := request.GET.get("now")) else None
    now = cluster.now() if asked is None else asked

    def describe(progress: Progress) -> TransactionsReport:
        on_read = counting(progress, _bytes_to_read(cluster, topic, partition))
        producers = topic is not None
        return describe_transactions(
            cluster, now, topic=topic, partition=partition, producers=producers, on_read=on_read
        )

    key = "transactions", answers.cache_key(cluster), topic, partition, asked
    report, job = answers.answer(request, "Looking for open transactions", key, describe)
    if report is None:
        return answers.waiting(request, "Transactions", job)
    tables = _tables(request, report)
    if wants_json(request):
        return paged_json(request, report, **tables)
    replicas = Replicas(cluster)
    hanging = sorted((each for each in report.transactions if each.state == "hanging"), key=lambda each: -each.age_ms)
    context = {
        **tables,
        "cluster": cluster,
        "report": report,
        "job": job,
        "now": now,
        "topic": topic,
        "partition": partition,
        "topics": [name for name in cluster.topics if name != METADATA_TOPIC],
        "filters": joined_flags(topic=topic, partition=partition),
        "rows": [_row(each, replicas) for each in tables["transactions"]],
        "hanging": [_row(each, replicas) for each in hanging[:HANGING_SHOWN]],
        "hanging_count": len(hanging),
        "unknown_count": sum(each.state == "unknown" for each in report.transactions),
    }
    return page(request, "transactions/list.html", context)
