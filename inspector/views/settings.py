"""Settings with their sources, and the place to paste those that a cluster does not keep on disk."""

from django import forms
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect

from inspector.http.confirm import Question, ask_first
from inspector.http.respond import integer, json_response, page, wants_json
from inspector.presentation import answers, links
from inspector.presentation.command_line import joined_flags
from inspector.presentation.settings_table import settings_table
from inspector.services import inventories
from inspector.services.settings import forget_pasted, pasted_nodes, pasted_texts, save_pasted, settings_for
from segments.disk.discovery import give_settings
from segments.disk.inventory import Broker, Cluster
from segments.disk.metadata import NO_TOPIC
from segments.errors import FormatError, SegscopeError
from segments.format.limits import MAX_TEXT_BYTES
from segments.format.names import METADATA_TOPIC
from segments.insight.settings.pasted_text import parse_pasted, texts_to_keep
from segments.insight.settings.sources import Settings
from segments.insight.settings.text import settings_json
from segments.insight.topics import describe_topics, no_such_topic

_TOLD = ("copied-log-dir", "container-settings")


class PasteForm(forms.Form):
    text = forms.CharField(
        label="Settings, in any of these forms",
        required=False,
        widget=forms.Textarea({"rows": 8, "spellcheck": "false", "placeholder": "KAFKA_NODE_ID=1"}),
    )
    file = forms.FileField(label="Or a file that holds it", required=False)


def _lacks(settings: Settings, topics: list[str]) -> bool:
    return any(settings.caveat(name) for name in (None, *topics) if name != METADATA_TOPIC)


def _is_pasted(broker: Broker) -> bool:
    return bool(broker.config and not broker.config.path.is_absolute())


def _keep(form: PasteForm, cluster: Cluster) -> bool:
    if not form.is_valid():
        return False
    upload, earlier = form.cleaned_data["file"], pasted_texts(cluster)
    data = upload.read(MAX_TEXT_BYTES + 1) if upload else form.cleaned_data["text"].encode()
    try:
        if len(data) + sum(map(len, earlier)) > MAX_TEXT_BYTES:
            raise FormatError(f"with what was pasted before, that is over the limit of {MAX_TEXT_BYTES:,} bytes")
        # The brokers' settings from one text are matched together, so each text has a name of its own.
        name = upload.name if upload else "pasted text"
        if any(node.file == name for node in pasted_nodes(cluster)):
            name = f"{name} {len(earlier) + 1}"
        texts = texts_to_keep(data, name)
        nodes = [node for text in texts for node in parse_pasted(text.encode()).nodes]
        give_settings([cluster.afresh()], [*pasted_nodes(cluster), *nodes])
    except SegscopeError as error:
        message = f"{error.message[0].upper()}{error.message[1:]}." if isinstance(error, FormatError) else error.message
        form.add_error("file" if upload else "text", message)
        form.data = {}  # The text may hold passwords, so it is not sent back.
        return False
    save_pasted(cluster, [*earlier, *texts])
    return True


@answers.after_metadata("Settings")
def configs(request: HttpRequest) -> HttpResponse:
    topic, broker = request.GET.get("topic") or None, integer(request, "broker")
    cluster, form = inventories.cluster(request, topic), PasteForm()
    if request.method == "POST":
        form = PasteForm(request.POST, request.FILES)
        if "forget" in request.POST:
            title = f"Forget the settings that were pasted for {inventories.name(cluster)}?"
            question = Question(title, "Their values will be assumed again.", "Forget them", pasted_texts(cluster))
            if not wants_json(request) and (response := ask_first(request, question)):
                return response
            forget_pasted(cluster)
        if "forget" in request.POST or _keep(form, cluster):
            inventories.refresh()
            cluster = inventories.cluster_by_key(cluster.key)
            if not wants_json(request):
                return HttpResponseRedirect(links.section("configs", cluster, topic=topic, broker=broker))
        elif wants_json(request):
            raise SegscopeError(
                "invalid-settings", " ".join(str(error) for each in form.errors.values() for error in each)
            )
    settings = settings_for(cluster)
    topics = sorted({*describe_topics(settings, NO_TOPIC), *settings.pasted.topics})
    if topic and topic not in topics:
        if topic not in cluster.topics:
            raise no_such_topic(topic, topics)
        topics.append(topic)  # the metadata log, or what a deleted topic has left
    if broker is not None:
        settings.check_broker(broker)
    if wants_json(request):
        name = topic or (None if broker is None else str(broker))
        entity = {"entity_type": "topics" if topic else "brokers", "entity_name": name}
        return json_response({**entity, "configs": settings_json(settings.in_force(topic, broker))})
    flags = joined_flags(topic=None if topic == METADATA_TOPIC else topic, broker=broker)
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
        "pasted_brokers": len({*settings.pasted.brokers, *(each.id for each in cluster.brokers if _is_pasted(each))}),
        "matches": [
            note for each in cluster.brokers if each.config for note in each.config.notes if note.code in _TOLD
        ],
        "flags": flags or ["--entity-type=brokers"],
    }
    return page(request, "settings/page.html", context, status=400 if form.errors else 200)
