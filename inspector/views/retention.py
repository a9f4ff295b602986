"""Retention: why each segment is still here, and what another setting would delete."""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponse

from inspector.http.respond import page, wants_json
from inspector.presentation import answers
from inspector.presentation.command_line import joined_flags
from inspector.presentation.drawing import retention_charts as drawing
from inspector.presentation.paging import paged_json
from inspector.presentation.tables import Table, by_fields
from inspector.presentation.what_if import WhatIf, WhatIfForm, answer_what_if, read_what_if
from inspector.services import inventories
from inspector.services.settings import pasted_texts, settings_for
from segments.disk.inventory import Cluster, Partition
from segments.insight.retention.blockers import TITLES, Blocker
from segments.insight.retention.explainer import RetentionExplainer
from segments.insight.retention.report import ReplicaRetention, RetentionReport, SegmentVerdict
from segments.insight.settings.sources import Settings
from segments.policy.retention import retention_limits
from segments.progress import Progress, counting

READ_BUDGET = 32 << 20
_SUMMED = ("segments", "size", "overdue", "held")


class ReplicaTotals(NamedTuple):
    """A replica without its segments, of which a cluster has too many to keep."""

    partition: Partition
    segments: int
    size: int
    overdue: int
    held: int
    next_at: int | None


@dataclass
class RetentionOverview:
    settings: Settings
    findings: RetentionReport
    replicas: list[ReplicaTotals] = field(default_factory=list)
    replicas_by_urgency: list[ReplicaTotals] = field(default_factory=list)
    troubles: list["SharedBlocker"] = field(default_factory=list)
    by_date: Counter[str] = field(default_factory=Counter)
    overdue_segments: int = 0
    overdue_as_set: int = 0  # bytes, without the what-if
    blocked: dict[Partition, ReplicaRetention] = field(default_factory=dict)

    def explain(self, partition: Partition) -> ReplicaRetention:
        """The replica's verdicts. No segment is read, since those with a blocker were kept."""
        return self.blocked.get(partition) or RetentionExplainer(self.settings, self.findings.now, 0).explain(partition)


class SharedBlocker(NamedTuple):
    """One blocker, with the replicas that share it."""

    title: str
    blocker: Blocker
    brokers: list[int]
    held: int
    at_risk: int
    partition: Partition | None


def _budget(request: HttpRequest) -> int | None:
    return None if request.GET.get("deep") else READ_BUDGET


def _sum_up(
    topic: str | None, budget: int | None, settings: Settings, now: int, progress: Progress
) -> RetentionOverview:
    def report(_: int = 0) -> None:
        progress(len(overview.replicas), total, f"{len(overview.replicas):,} of {total:,} replicas")

    total = sum(topic in (None, each.topic) for each in settings.cluster.partitions)
    explainer = RetentionExplainer(settings, now, budget, report)
    as_set = RetentionExplainer(Settings(settings.cluster, settings.pasted), now, 0) if settings.what_if else None
    overview = RetentionOverview(settings, RetentionReport(now=now))
    for replica in explainer.replicas(topic, overview.findings):
        report()
        if replica.blockers:
            overview.blocked[replica.partition] = replica
        if replica.segments:
            next_at = next((row.deletable_at for row in replica.segments if row.action == "keep"), None)
            sizes = replica.size, replica.overdue_bytes, replica.held_bytes
            overview.replicas.append(ReplicaTotals(replica.partition, len(replica.segments), *sizes, next_at))
            overview.overdue_segments += sum(row.action == "delete" for row in replica.segments)
            overview.overdue_as_set += (as_set.explain(replica.partition) if as_set else replica).overdue_bytes
            for row in replica.segments:
                overview.by_date[drawing.date_bucket(row, now)] += row.size
    overview.replicas_by_urgency = sorted(overview.replicas, key=lambda row: (-row.overdue - row.held, -row.size))
    overview.troubles = _shared_blockers(settings.cluster, overview.findings.blockers)
    return overview


def _shared_blockers(cluster: Cluster, blockers: list[Blocker]) -> list[SharedBlocker]:
    shared: dict[object, list[Blocker]] = {}
    for blocker in blockers:
        place = blocker.log_dir if blocker.offset is None else None
        shared.setdefault((blocker.topic, blocker.partition, blocker.code, blocker.offset, place), []).append(blocker)
    log_dirs, troubles = {log_dir.path: log_dir for log_dir in cluster.log_dirs}, []
    for same in shared.values():
        first, brokers = same[0], [each.broker for each in same if each.broker is not None]
        partition = log_dirs[first.log_dir].partitions.get(f"{first.topic}-{first.partition}")
        sizes = sum(each.held_bytes for each in same), sum(each.at_risk_bytes for each in same)
        troubles.append(SharedBlocker(TITLES[first.code], first, brokers, *sizes, partition))
    return sorted(troubles, key=lambda trouble: (-trouble.at_risk, -trouble.held))


def _page(
    request: HttpRequest, template: str, what_if: WhatIf, findings: RetentionReport, context: dict[str, Any]
) -> HttpResponse:
    """The page, with what `retention/parts.html` needs. `carried` is the what-if, for links that keep it."""
    shared = {
        "what_if": what_if,
        "carried": what_if.query,
        "findings": findings,
        "now": findings.now,
        "states": drawing.STATES,
    }
    return page(request, template, shared | context, status=400 if what_if.form.errors else 200)


def _json(request: HttpRequest, overview: RetentionOverview) -> HttpResponse:
    places = [(replica.partition, at) for replica in overview.replicas for at in range(replica.segments)]
    segments = Table(request, places)
    explained = {partition: overview.explain(partition).segments for partition in dict(segments.rows)}
    lists = {name: getattr(overview.findings, name) for name in ("blockers", "compaction", "leftovers")}
    tables: dict[str, Table[Any]] = {name: Table(request, rows, name=name) for name, rows in lists.items()}
    rows = segments.showing(lambda place: explained[place[0]][place[1]])
    return paged_json(request, overview.findings, segments=rows, **tables)


@answers.after_metadata("Retention")
def retention(request: HttpRequest) -> HttpResponse:
    topic = request.GET.get("topic") or None
    cluster = inventories.cluster(request, topic)
    what_if = read_what_if(request, cluster, WhatIfForm(request.GET))
    budget = _budget(request)
    overview, job = answer_what_if(
        request, cluster, what_if, ("retention", budget), partial(_sum_up, topic, budget), topic
    )
    if overview is None:
        return answers.waiting(request, "Retention", job)
    if wants_json(request):
        return _json(request, overview)

    sorts = by_fields(*_SUMMED, "next_at", partition=lambda row: row.partition.key)
    replicas = Table(request, overview.replicas_by_urgency, sorts, search=lambda row: row.partition.name, size=20)
    findings = overview.findings
    compacted = sorted(findings.compaction, key=lambda each: (-each.dirty_ratio, each.topic, each.partition))
    context = {
        "cluster": cluster,
        "topic": topic,
        "topics": list(cluster.topics),
        "overview": overview,
        "job": job,
        "totals": {name: sum(getattr(row, name) for row in overview.replicas) for name in _SUMMED},
        "troubles": Table(request, overview.troubles, name="blockers", size=5),
        "replicas": replicas,
        "rows": [(row, drawing.strip(overview.explain(row.partition))) for row in replicas],
        "compaction": Table(request, compacted, search=attrgetter("topic"), name="compaction", size=10),
        "leftovers": Table(request, findings.leftovers, name="leftovers", size=10),
        "figure": drawing.dates_figure(overview.by_date),
        "flags": joined_flags(topic=topic, deep=budget is None) + what_if.flags,
    }
    return _page(request, "retention/list.html", what_if, findings, context)


@answers.after_metadata("Retention")
def replica(request: HttpRequest, dir_id: str, folder: str) -> HttpResponse:
    partition = inventories.partition(dir_id, folder)
    broker = partition.log_dir.broker
    cluster = broker.cluster
    what_if = read_what_if(request, cluster, WhatIfForm(request.GET))
    settings, now = settings_for(cluster, what_if.changes), cluster.now() if what_if.at is None else what_if.at
    budget = _budget(request)

    def explain(progress: Progress) -> tuple[ReplicaRetention, RetentionReport]:
        explainer, findings = RetentionExplainer(settings, now, budget, counting(progress)), RetentionReport(now=now)
        explained = explainer.explain(partition)
        findings.add(explained)
        explainer.conclude(findings)
        return explained, findings

    asked = budget, what_if.changes, what_if.at, hash(pasted_texts(cluster))
    key = answers.cache_key(cluster), partition.path, asked
    found, job = answers.answer(request, f"Reading {folder}", key, explain)
    if found is None:
        return answers.waiting(request, "Retention", job)
    explained, findings = found
    segments: Table[SegmentVerdict] = Table(request, explained.segments)
    remote: Table[SegmentVerdict] = Table(request, explained.remote_segments, name="remote")
    if wants_json(request):
        return paged_json(request, findings, segments=segments, **({"remote_segments": remote} if remote.rows else {}))
    config = settings.log_config(partition.topic, broker)
    limits, states = retention_limits(config), drawing.states_of(explained)
    context = {
        "cluster": cluster,
        "partition": partition,
        "explained": explained,
        "job": job,
        "policy": ",".join(config.cleanup_policy) or "empty",
        "limits": limits,
        "troubles": Table(request, _shared_blockers(cluster, findings.blockers), name="blockers"),
        "segments": segments,
        "remote": remote,
        "rows": [(row, states[row.base_offset], drawing.segment_url(partition, row)) for row in segments],
        "strip": drawing.strip(explained),
        "figure": drawing.ages_figure(explained, findings.now, limits.millis),
        "flags": joined_flags(topic=partition.topic, broker=broker.id, deep=budget is None) + what_if.flags,
    }
    return _page(request, "retention/replica.html", what_if, findings, context)
