"""History: what changed in the cluster, and when."""

from collections import defaultdict
from operator import attrgetter
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse

from inspector.http import errors
from inspector.http.respond import page, wants_json
from inspector.options import options
from inspector.presentation import answers, charts
from inspector.presentation.command_line import joined_flags
from inspector.presentation.paging import paged_json
from inspector.presentation.tables import Table, with_query
from inspector.services import inventories
from segments.disk.metadata import cluster_metadata
from segments.errors import SegscopeError
from segments.insight.history.events import KINDS, HistoryEvent
from segments.insight.history.report import History, HistoryQuery, cluster_history
from segments.progress import Progress
from segments.units import parse_time, parse_until

LABELS = {
    "topic": "Topics",
    "config": "Settings",
    "leader": "Leaders",
    "isr": "In-sync sets",
    "replicas": "Replicas",
    "broker": "Brokers",
    "quorum": "Controllers",
    "access": "Access",
}
COLUMNS = 150  # of the timeline: the changes within one become a single, larger dot


class Filter(forms.Form):
    kind = forms.ChoiceField(required=False, choices=[("", "Everything"), *LABELS.items()])
    topic = forms.CharField(required=False)
    partition = forms.IntegerField(required=False, min_value=0)
    node = forms.IntegerField(required=False, min_value=0, label="Broker")
    since = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "2h, or a date"}))
    until = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "2026-03-01T12:00Z"}))

    def query(self) -> HistoryQuery | None:
        if not self.is_valid():
            return None
        given = self.cleaned_data
        try:
            since = parse_time(given["since"], field="since") if given["since"] else None
            until = parse_until(given["until"]) if given["until"] else None
        except SegscopeError as error:
            errors.add_error(self, error)
            return None
        kinds = (given["kind"],) if given["kind"] else ()
        return HistoryQuery(kinds, given["topic"] or None, given["partition"], given["node"], since, until)


def _timeline(request: HttpRequest, events: list[HistoryEvent]) -> charts.Figure | None:
    dated = [(event.timestamp, event) for event in events if event.timestamp is not None]
    if not dated:
        return None
    first, last = min(when for when, _ in dated), max(when for when, _ in dated)
    cells: dict[str, dict[int, list[tuple[int, HistoryEvent]]]] = defaultdict(lambda: defaultdict(list))
    for when, event in dated:
        cells[event.kind][(when - first) * COLUMNS // (last - first + 1)].append((when, event))

    def trace(kind: str) -> dict[str, Any]:
        dots = list(cells[kind].values())
        bounds = [(min(when for when, _ in dot), max(when for when, _ in dot)) for dot in dots]
        return {
            "type": "scatter",
            "mode": "markers",
            "x": [since for since, _ in bounds],
            "y": [LABELS[kind]] * len(dots),
            "text": [dot[0][1].message[:110] + (f"\nand {len(dot) - 1:,} more" if dot[1:] else "") for dot in dots],
            "links": [with_query(request, kind=kind, since=a, until=b, **{"events.page": None}) for a, b in bounds],
            "marker": {
                "size": [min(26, 6 + 3 * len(dot) ** 0.5) for dot in dots],
                "color": charts.colour(KINDS.index(kind)),
                "opacity": 0.8,
            },
            "hovertemplate": "%{x}<br>%{text}<extra></extra>",
        }

    return charts.figure(
        [trace(kind) for kind in reversed(KINDS) if kind in cells],
        xaxis=charts.axis("Time (UTC)", type="date"),
        yaxis={**charts.LABEL_AXIS, "type": "category", "range": [-0.6, len(cells) - 0.4]},
        showlegend=False,
        hovermode="closest",
    )


def history(request: HttpRequest) -> HttpResponse:
    cluster, form = inventories.cluster(request), Filter(request.GET)
    query = form.query()
    if query is None and wants_json(request):
        raise errors.first_error(form)
    given = {name: request.GET[name].strip() for name in form.fields if request.GET.get(name, "").strip()}
    show_secrets = options().show_secrets
    key = "history", show_secrets, answers.cache_key(cluster), *(given.items() if query else ())
    asked = (query or HistoryQuery())._replace(show_secrets=show_secrets)

    def read(progress: Progress) -> History:
        # With this in the cache, the kept answers share its image. Otherwise each would hold one of its own.
        cluster_metadata(cluster, answers.reading_metadata(cluster, progress))
        return cluster_history(cluster, asked, answers.reading_metadata(cluster, progress))

    found, job = answers.answer(request, "Reading the metadata log", key, read)
    if found is None:
        return answers.waiting(request, "History", job)
    # Programs get the order of the command; people want the latest first.
    in_order = found.events if wants_json(request) else found.events[::-1]
    events = Table(request, in_order, search=attrgetter("message"), name="events", size=25)
    if wants_json(request):
        return paged_json(request, found, events=events, topics=Table(request, found.topics, name="topics"))
    context = {
        "cluster": cluster,
        "report": found,
        "job": job,
        "form": form,
        "events": events,
        "features": found.features.items(),
        "configs": found.configs.items(),
        "log": next((each.metadata_partition for each in cluster.brokers if each.id == found.broker), None),
        "rows": [
            (event, LABELS[event.kind], KINDS.index(event.kind) + 1, event.topic in cluster.topics) for event in events
        ],
        "chart": _timeline(request, found.events),
        "filters": joined_flags(**given) if query else [],
    }
    return page(request, "history/list.html", context, status=200 if query else 400)
