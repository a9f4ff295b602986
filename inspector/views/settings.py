"""Settings with their sources, and the place to paste those that a cluster does not keep on disk."""

from functools import lru_cache
from typing import Any, NamedTuple

from django import forms
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.views.decorators.http import require_http_methods

from inspector.web import links, sites, store
from inspector.web.respond import integer, json_response, page, routes, wants_json
from segments.disk.site import Cluster
from segments.errors import FormatError, SegscopeError
from segments.format.limits import MAX_TEXT_BYTES
from segments.format.names import METADATA_TOPIC
from segments.format.text import decode_text
from segments.insight.settings.described import Pasted
from segments.insight.settings.pasted import parse_pasted
from segments.insight.settings.sources import Settings
from segments.insight.settings.text import in_words, settings_json
from segments.insight.topics import describe_topics, no_such_topic
from segments.policy.config import Setting
from segments.policy.config_keys import BROKER_KEYS, TOPIC_KEYS

SOURCES = {
    "topic": "Topic",
    "broker": "Broker, dynamic",
    "cluster": "Cluster, dynamic",
    "static": "server.properties",
    "default": "Default",
    "assumed": "Assumed",
}
# These decide what stays on disk, so they show even at their defaults.
ESSENTIAL = (
    *("cleanup.policy", "retention.ms", "retention.bytes", "segment.bytes", "segment.ms", "compression.type"),
    *("log.cleanup.policy", "log.retention.hours", "log.retention.bytes", "log.segment.bytes", "log.roll.hours"),
)


class PasteForm(forms.Form):
    text = forms.CharField(
        label="Output of kafka-configs.sh --describe or kafka-topics.sh --describe",
        required=False,
        widget=forms.Textarea({"rows": 8, "spellcheck": "false", "placeholder": "Dynamic configs for topic … are:"}),
    )
    file = forms.FileField(label="Or a file that holds it", required=False)


class Row(NamedTuple):
    setting: Setting
    summary: str
    in_words: str | None
    source: str
    overrides: list[tuple[str, str]]


def settings_for(cluster: Cluster, what_if: dict[str, str] | None = None) -> Settings:
    """With whatever has been pasted for this cluster."""
    return Settings(cluster, _parsed(pasted_texts(cluster)), what_if)


def pasted_texts(cluster: Cluster) -> tuple[str, ...]:
    return () if cluster.sandbox else tuple(store.load(_store_name(cluster)) or ())


def settings_table(cluster: Cluster, topic: str | None, broker: int | None = None) -> dict[str, Any]:
    """For `{% include "settings/table.html" with table=… %}`: a topic's settings, or with None a broker's."""
    settings = settings_for(cluster)
    shown: list[Row] = []
    rest: list[Row] = []
    values = _values(settings, topic, broker)
    for setting in values.values():
        is_set = bool(setting.origins) and setting.origins[0].source != "default"
        moot = setting.name == "segment.bytes" and "internal.segment.bytes" in values
        (shown if is_set or (setting.name in ESSENTIAL and not moot) else rest).append(_row(setting))
    return {
        "shown": shown,
        "rest": rest,
        "caveat": settings.caveat(None if topic == METADATA_TOPIC else topic, broker),
        "paste_url": links.section("configs", cluster, topic=topic) + "#paste",
    }


def _values(settings: Settings, topic: str | None, broker: int | None) -> dict[str, Setting]:
    if topic == METADATA_TOPIC:  # no topic setting applies to it
        return {name: each for name, each in settings.of_broker(broker).items() if name.startswith("metadata.")}
    return settings.of_topic(topic, broker) if topic else settings.of_broker(broker)


def _row(setting: Setting) -> Row:
    key = TOPIC_KEYS.get(setting.name) or BROKER_KEYS.get(setting.name)
    overrides = [(SOURCES[origin.source], f"{origin.name}={origin.value}") for origin in setting.overrides]
    return Row(setting, key.summary if key else "", in_words(setting), SOURCES[setting.source], overrides)


def _store_name(cluster: Cluster) -> str:
    return f"pasted-settings:{cluster.key}"


@lru_cache(maxsize=4)
def _parsed(texts: tuple[str, ...]) -> Pasted | None:
    found = None
    for text in texts:
        found = parse_pasted(text.encode(), found)
    return found


def _lacks(settings: Settings, topics: list[str]) -> bool:
    return any(settings.caveat(name) for name in (None, *topics) if name != METADATA_TOPIC)


def _keep(form: PasteForm, cluster: Cluster) -> bool:
    if not form.is_valid():
        return False
    upload, earlier = form.cleaned_data["file"], pasted_texts(cluster)
    data = upload.read(MAX_TEXT_BYTES + 1) if upload else form.cleaned_data["text"].encode()
    try:
        if len(data) + sum(map(len, earlier)) > MAX_TEXT_BYTES:
            raise FormatError(f"with what was pasted before, that is over the limit of {MAX_TEXT_BYTES:,} bytes")
        parse_pasted(data)
    except FormatError as error:
        form.add_error("file" if upload else "text", f"{error.message[0].upper()}{error.message[1:]}.")
        return False
    store.save(_store_name(cluster), [*earlier, decode_text(data)])
    return True


@require_http_methods(["GET", "HEAD", "POST"])
def configs(request: HttpRequest) -> HttpResponse:
    topic, broker = request.GET.get("topic") or None, integer(request, "broker")
    cluster, form = sites.cluster(request, topic), PasteForm()
    if request.method == "POST":
        form = PasteForm(request.POST, request.FILES)
        if "forget" in request.POST:
            store.forget(_store_name(cluster))
        if "forget" in request.POST or _keep(form, cluster):
            if not wants_json(request):
                return HttpResponseRedirect(links.section("configs", cluster, topic=topic, broker=broker))
        elif wants_json(request):
            raise SegscopeError(
                "invalid-settings", " ".join(str(error) for each in form.errors.values() for error in each)
            )
    settings = settings_for(cluster)
    topics = sorted({*describe_topics(settings), *settings.pasted.topics})
    if topic and topic not in topics:
        if topic not in cluster.topics:
            raise no_such_topic(topic, topics)
        topics.append(topic)  # the metadata log, or what a deleted topic has left
    if broker is not None:
        settings.check_broker(broker)
    if wants_json(request):
        name = topic or (None if broker is None else str(broker))
        entity = {"entity_type": "topics" if topic else "brokers", "entity_name": name}
        return json_response({**entity, "configs": settings_json(_values(settings, topic, broker))})
    entity_topic = None if topic == METADATA_TOPIC else topic
    chosen = [f"--{flag}={value}" for flag, value in (("topic", entity_topic), ("broker", broker)) if value is not None]
    context = {
        "cluster": cluster,
        "topic": topic,
        "broker": broker,
        "topics": topics,
        "brokers": settings.broker_ids,
        "table": settings_table(cluster, topic, broker),
        "form": form,
        "can_paste": not cluster.sandbox and bool(pasted_texts(cluster) or form.errors or _lacks(settings, topics)),
        "pasted": settings.pasted if pasted_texts(cluster) else None,
        "flags": chosen or ["--entity-type=brokers"],
    }
    return page(request, "settings/page.html", context, status=400 if form.errors else 200)


urlpatterns = routes("configs", configs, "configs")
