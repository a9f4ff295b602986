"""Placement: partitions on brokers and consumers on partitions, by each rule and as the cluster has them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from django import forms
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from inspector.views.settings import settings_for
from inspector.views.what_if import text_field
from inspector.web import sites
from inspector.web.errors import add_error
from inspector.web.respond import json_response, page, routes, wants_json
from segments.errors import SegscopeError
from segments.insight.placement import EXAMPLE, Comparison, GroupLayout, Layout, Replica, Share, compare_rules
from segments.insight.topics import actual_placement, describe_topics, no_such_topic

MOST_BOXES = 60
MOST_CHIPS = 1000  # in one drawing
RULES = {
    "placement": {
        "textbook": ("The textbook rule", "List all partitions once per replica; item i goes to broker i mod n."),
        "classic": ("Kafka's classic rule", "Leaders go round; followers sit further on with every round."),
        "actual": ("In this cluster", ""),
    },
    "assignment": {
        "textbook": ("The textbook rule", "Each takes the next ⌈partitions/consumers⌉."),
        "range": ("Range", "Topic by topic; the first take the remainder."),
        "round-robin": ("Round-robin", "One each in turn, across topics."),
    },
}


def _count(label: str, least: int = 1) -> forms.IntegerField:
    return forms.IntegerField(label=label, min_value=least)


class CountsForm(forms.Form):
    brokers = _count("Brokers")
    partitions = _count("Partitions")
    replication_factor = _count("Replicas of each")
    racks = text_field("Racks, taken in turn", "such as a,b,c")
    consumers = _count("Consumers", 0)
    topics = _count("Topics that they read")


class Box(NamedTuple):
    """A broker or a consumer, with as many of its partitions as fit. Each chip has a colour's number."""

    owner: Any
    chips: list[tuple[Replica | Share, int]]
    more: int


def _drawing(kind: str, layout: Layout | GroupLayout) -> dict[str, Any]:
    owners: Sequence[Any] = layout.brokers if isinstance(layout, Layout) else layout.consumers
    held = [(each, each.replicas if isinstance(layout, Layout) else each.partitions) for each in owners[:MOST_BOXES]]
    room = min(MOST_CHIPS // max(len(held), 1), 120)
    topics = {name: at for at, name in enumerate(sorted({item.topic for _, items in held for item in items[:room]}))}
    boxes = []
    for owner, items in held:
        shown = sorted(items[:room]) if layout.rule == "actual" else items[:room]
        chips = [(item, (topics[item.topic] if len(topics) > 1 else item.partition) % 8 + 1) for item in shown]
        boxes.append(Box(owner, chips, len(items) - len(chips)))
    title, summary = RULES[kind][layout.rule]
    return {"title": title, "summary": summary, "flags": layout.flags, "boxes": boxes, "more": len(owners) - len(boxes)}


def _compare(request: HttpRequest, form: CountsForm) -> Comparison | None:
    try:
        if not form.is_valid():
            name, errors = next(iter(form.errors.items()))
            raise SegscopeError("bad-value", f"{name}: {errors[0]}")
        racks = [rack.strip() for rack in form.cleaned_data["racks"].split(",") if rack.strip()]
        return compare_rules(**{name: form.cleaned_data[name] for name in EXAMPLE}, racks=racks)
    except SegscopeError as error:
        if wants_json(request):
            raise
        if not form.errors:
            add_error(form, error)
        return None


@require_safe
def placement(request: HttpRequest) -> HttpResponse:
    given = {name: request.GET[name] for name in CountsForm.base_fields if request.GET.get(name)}
    form = CountsForm({**EXAMPLE, **given})
    comparison = _compare(request, form)
    if wants_json(request) and (given or not sites.site().clusters):
        return json_response(comparison)

    topic = request.GET.get("topic") or None
    context: dict[str, Any] = {"form": form, "topic": topic, "given": given}
    if sites.site().clusters:
        cluster = sites.cluster(request, topic)
        settings = settings_for(cluster)
        topics = describe_topics(settings)
        if topic and topic not in topics:
            raise no_such_topic(topic, topics)
        actual = actual_placement(settings, [topics[topic]] if topic else topics.values())
        if wants_json(request):
            return json_response(Comparison((actual,), ()))
        context |= {
            "cluster": cluster,
            "topics": list(topics)[:1000],
            "actual": _drawing("placement", actual),
            "actual_first": bool(topic) or not (given or cluster.sandbox),
            "from_folders": any(each.known_from == "folders" for each in topics.values()),
            "topic_flag": f"--topic={topic}" if topic else "",
        }
    if comparison:
        context |= {
            "placements": [_drawing("placement", layout) for layout in comparison.placements],
            "assignments": [_drawing("assignment", group) for group in comparison.assignments],
            "flags": [
                f"--{name.replace('_', '-')}={value}" for name, value in form.cleaned_data.items() if value != ""
            ],
        }
    return page(request, "placement/page.html", context, status=400 if form.errors else 200)


urlpatterns = routes("placement", placement, "placement")
