"""Placement: partitions on brokers and consumers on partitions, by each rule and as the cluster has them."""

from collections.abc import Sequence
from dataclasses import replace
from heapq import nsmallest
from itertools import groupby
from typing import Any, NamedTuple

from django import forms
from django.http import HttpRequest, HttpResponse

from inspector.http.errors import errors_shown_in, first_error
from inspector.http.respond import json_response, page, wants_json
from inspector.models import Job
from inspector.presentation import answers
from inspector.presentation.command_line import joined_flags
from inspector.presentation.forms.fields import text_field
from inspector.presentation.tables import Table
from inspector.services import inventories
from inspector.services.settings import pasted_texts, settings_for
from segments.disk.inventory import Cluster
from segments.insight.groups.report import bytes_to_read, describe_groups
from segments.insight.placement import (
    EXAMPLE,
    GroupLayout,
    PlacedReplica,
    ReplicaLayout,
    RuleComparison,
    Share,
    actual_assignment,
    actual_placement,
    compare_rules,
)
from segments.insight.topics import describe_topics, no_such_topic
from segments.progress import Progress, counting

MAX_BOXES = 60
MAX_GROUPS = 6
MAX_CHIPS = 1000  # in one drawing
PLACEMENT_RULES = {
    "textbook": ("The textbook rule", "List all partitions once per replica; item i goes to broker i mod n."),
    "classic": ("Kafka's classic rule", "Leaders go round; followers sit further on with every round."),
    "actual": ("In this cluster", ""),
}
ASSIGNMENT_RULES = {
    "textbook": ("The textbook rule", "Each takes the next ⌈partitions/consumers⌉."),
    "range": ("Range", "Topic by topic; the first take the remainder."),
    "round-robin": ("Round-robin", "One each in turn, across topics."),
    "actual": ("", ""),
}


class CountsForm(forms.Form):
    brokers = forms.IntegerField(label="Brokers", min_value=1)
    partitions = forms.IntegerField(label="Partitions", min_value=1)
    replication_factor = forms.IntegerField(label="Replicas of each", min_value=1)
    racks = text_field("Racks, taken in turn", "such as a,b,c")
    consumers = forms.IntegerField(label="Consumers", min_value=0)
    topics = forms.IntegerField(label="Topics that they read", min_value=1)


class Box(NamedTuple):
    """A broker or a consumer, with as many of its partitions as fit. Each chip has a colour's number."""

    owner: Any
    chips: list[tuple[PlacedReplica | Share, int]]
    more: int

    @property
    def by_topic(self) -> list[tuple[str, list[tuple[PlacedReplica | Share, int]]]]:
        return [(topic, list(chips)) for topic, chips in groupby(self.chips, key=lambda chip: chip[0].topic)]


class Placed(NamedTuple):
    """Where the cluster has its replicas."""

    layout: ReplicaLayout
    drawing: dict[str, Any]
    topics: list[str]
    from_folders: bool


def _drawing(layout: ReplicaLayout | GroupLayout) -> dict[str, Any]:
    owners: Sequence[tuple[Any, Sequence[PlacedReplica | Share]]]
    if isinstance(layout, ReplicaLayout):
        rules, owners = PLACEMENT_RULES, [(each, each.replicas) for each in layout.brokers]
    else:
        rules, owners = ASSIGNMENT_RULES, [(each, each.partitions) for each in layout.consumers]
    held = owners[:MAX_BOXES]
    room = min(MAX_CHIPS // max(len(held), 1), 120)
    shown = [
        nsmallest(room, items, key=_own_topics_first) if layout.rule == "actual" else items[:room] for _, items in held
    ]
    topics = {name: at for at, name in enumerate(sorted({item.topic for items in shown for item in items}))}
    boxes = []
    for (owner, items), some in zip(held, shown, strict=True):
        chips = [(item, (topics[item.topic] if len(topics) > 1 else item.partition) % 8 + 1) for item in some]
        boxes.append(Box(owner, chips, len(items) - len(chips)))
    title, summary = rules[layout.rule]
    return {"title": title, "summary": summary, "flags": layout.flags, "boxes": boxes, "more": len(owners) - len(boxes)}


def _own_topics_first(item: PlacedReplica | Share) -> tuple[bool, str, int]:
    return item.topic.startswith("__"), item.topic, item.partition


def _paged(request: HttpRequest, comparison: RuleComparison) -> HttpResponse:
    """The command's JSON, with each broker's and each consumer's partitions cut to the page asked for."""
    tables: list[Table[Any]] = []

    def cut(owners: Sequence[Any], name: str) -> tuple[Any, ...]:
        pages = [Table(request, getattr(owner, name)) for owner in owners]
        tables.extend(pages)
        return tuple(replace(owner, **{name: table.asked_rows}) for owner, table in zip(owners, pages, strict=True))

    placements = [replace(each, brokers=cut(each.brokers, "replicas")) for each in comparison.placements]
    assignments = [replace(each, consumers=cut(each.consumers, "partitions")) for each in comparison.assignments]
    paging = max(tables, key=lambda table: table.total, default=Table(request, ())).paging()
    return json_response({"placements": placements, "assignments": assignments, "paging": paging})


def _compare(request: HttpRequest, form: CountsForm) -> RuleComparison | None:
    if form.is_valid():
        racks = [rack.strip() for rack in form.cleaned_data["racks"].split(",") if rack.strip()]
        with errors_shown_in(form, request):
            return compare_rules(**{name: form.cleaned_data[name] for name in EXAMPLE}, racks=racks)
    elif wants_json(request):
        raise first_error(form)
    return None


def _placed(cluster: Cluster, topic: str | None) -> Placed:
    settings = settings_for(cluster)
    topics = describe_topics(settings, topic)
    if topic and topic not in topics:
        raise no_such_topic(topic, topics)
    layout = actual_placement(settings, [topics[topic]] if topic else topics.values())
    return Placed(layout, _drawing(layout), list(topics), any(each.known_from == "folders" for each in topics.values()))


def _groups(
    request: HttpRequest, cluster: Cluster, names: list[str], topic: str | None
) -> tuple[list[GroupLayout] | None, Job | None]:
    """The assignments of the named groups, or else of those that have consumers."""

    def read(progress: Progress) -> list[GroupLayout]:
        groups = describe_groups(cluster, names, topic, counting(progress, bytes_to_read(cluster))).groups
        reading = (each for each in groups if names or any(member.subscription for member in each.members))
        return sorted(map(actual_assignment, reading), key=lambda layout: not layout.flags)

    key = "consumers", answers.cache_key(cluster), tuple(names), topic
    return answers.answer(request, "Reading the group coordinators' logs", key, read)


@answers.after_metadata("Placement")
def placement(request: HttpRequest) -> HttpResponse:
    given = {name: request.GET[name] for name in CountsForm.base_fields if request.GET.get(name)}
    form = CountsForm({**EXAMPLE, **given})
    comparison = _compare(request, form)
    if comparison and wants_json(request) and (given or not inventories.current().clusters):
        return _paged(request, comparison)

    topic = request.GET.get("topic") or None
    context: dict[str, Any] = {"form": form, "topic": topic}
    if inventories.current().clusters:
        cluster = inventories.cluster(request, topic)
        key = "placement", answers.cache_key(cluster), topic, hash(pasted_texts(cluster))
        placed, job = answers.answer(
            request, "Laying out the replicas", key, lambda _: _placed(cluster, topic), keep=False
        )
        if placed is None:
            return answers.waiting(request, "Placement", job)
        actual = placed.layout
        names = request.GET.getlist("group")
        if wants_json(request) and not names:
            return _paged(request, RuleComparison((actual,), ()))
        groups, job = _groups(request, cluster, names, topic)
        if groups is None and names:
            return answers.waiting(request, "Placement", job)
        if wants_json(request):
            return _paged(request, RuleComparison((actual,), tuple(groups or ())))
        context |= {
            "cluster": cluster,
            "topics": placed.topics,
            "actual": placed.drawing,
            "actual_first": bool(topic or names) or not (given or cluster.sandbox),
            "from_folders": placed.from_folders,
            "groups": [(each.group, _drawing(each)) for each in (groups or ())[:MAX_GROUPS]],
            "more_groups": len((groups or ())[MAX_GROUPS:]),
            "job": job if groups is None else None,
            "chosen": [*joined_flags(topic=topic), *(f"--group={name}" for name in names)],
        }
    if comparison:
        context |= {
            "placements": [_drawing(layout) for layout in comparison.placements],
            "assignments": [_drawing(group) for group in comparison.assignments],
            "flags": joined_flags(**form.cleaned_data),
        }
    return page(request, "placement/page.html", context, status=400 if form.errors else 200)
