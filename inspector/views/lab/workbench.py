"""The Lab: the engine's operations as forms, a picture that moves as they run, and what each changed and why."""

from pathlib import Path
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme

from inspector.http.confirm import Question, ask_first
from inspector.http.respond import integer, json_response, page, wants_json
from inspector.presentation import links
from inspector.presentation.drawing import lab_charts
from inspector.presentation.forms.lab import setup, upkeep, writing
from inspector.presentation.forms.lab.action import Action
from inspector.presentation.lab_runs import described, lanes_context, verdict
from inspector.presentation.tables import with_query
from inspector.services import inventories, jobs, lab_jobs
from segments.disk.inventory import Cluster
from segments.disk.sandbox import SandboxState, read_run, read_runs, run_ids
from segments.engine.sandbox import open_sandbox
from segments.errors import SegscopeError
from segments.lab import damage, lanes
from segments.lab.scenarios.steps import TOPIC

GROUPS: dict[str, tuple[type[Action], ...]] = {
    "Write": (writing.Produce, writing.Perf, writing.EndTransaction),
    "Upkeep": (upkeep.Roll, upkeep.Retention, upkeep.Compact, upkeep.Clock, upkeep.DeleteRecords),
    "Trouble": (upkeep.ControlBroker, upkeep.DoDamage),
    "Set up": (setup.CreateTopic, setup.AlterTopic, setup.AlterBroker, setup.DeleteTopic),
}
ACTIONS = {action.name: action for group in GROUPS.values() for action in group}
RUNS_A_PAGE = 12


def _sandbox(cluster: Cluster) -> tuple[Path, SandboxState]:
    if cluster.sandbox is None or cluster.sandbox_state is None or any(each.only for each in cluster.log_dirs):
        raise SegscopeError("forbidden", "The Lab changes whole sandboxes only, and this is not one.")
    return cluster.sandbox, cluster.sandbox_state


def _topic(request: HttpRequest, state: SandboxState) -> str:
    """The topic in the address if it still exists; else the scenarios' topic, or else the newest."""
    names = [request.GET.get("topic", ""), TOPIC, *(topic.name for topic in reversed(state.topics))]
    return next(filter(state.topic, names), "")


def lab(request: HttpRequest) -> HttpResponse:
    cluster = inventories.cluster(request)
    if cluster.sandbox is None and request.method != "POST":
        cluster = next((each for each in inventories.current().clusters if each.sandbox), cluster)
        if not wants_json(request):
            return redirect(links.section("lab", cluster) if cluster.sandbox else links.section("lab-new", None))
    root, state = _sandbox(cluster)
    runs = read_runs(root, RUNS_A_PAGE + 1, integer(request, "before"))
    if wants_json(request) and request.method != "POST":
        return json_response({"sandbox": state, "runs": runs})

    topic, sent = _topic(request, state), request.POST if request.method == "POST" else None
    kind = ACTIONS.get(request.GET.get("action", ""), writing.Produce)
    # The clock's buttons and the slider's name their own action, and leave the form in the middle as it is.
    aside = ACTIONS[sent["aside"]](sent, state, topic) if sent and sent.get("aside") in ACTIONS else None
    if aside or sent is None:
        kind, sent = kind if topic or not kind.needs_topic else setup.CreateTopic, None
    remembered = {name: request.GET[f"last-{name}"] for name in kind.base_fields if f"last-{name}" in request.GET}
    form = kind(sent, state, topic, initial=remembered)
    if request.method == "POST" and (response := _submit(request, cluster, root, aside or form, is_aside=bool(aside))):
        return response
    context = lanes_context(cluster, state, topic)
    context |= {
        "groups": GROUPS,
        "form": form,
        "aside_errors": [error for errors in aside.errors.values() for error in errors] if aside else [],
        "words": _command(cluster, form),
        "job": lab_jobs.unfinished(root),
        "failed_job": lab_jobs.failed(root, integer(request, "job")),
        "result": next((described(cluster, run) for run in read_runs(root, 1)), None),
        "runs": [(run, verdict(run)) for run in runs[:RUNS_A_PAGE]],
        "older": runs[RUNS_A_PAGE - 1].id if len(runs) > RUNS_A_PAGE else None,
    }
    context |= _what_if(request, cluster, state, topic, context["picture"]) if topic else {}
    return page(request, "lab/lab.html", context, status=400 if (aside or form).errors else 200)


def _command(cluster: Cluster, form: Action) -> list[str]:
    words = form.command_now()
    return [words[0], *inventories.paths(cluster), *words[1:]] if words else []


def command(request: HttpRequest) -> HttpResponse:
    """The command for what a form holds now. Nothing is run."""
    cluster = inventories.cluster(request)
    _, state = _sandbox(cluster)
    kind = ACTIONS.get(request.GET.get("action", ""), writing.Produce)
    form = kind(request.POST, state, request.GET.get("topic", ""))
    return page(request, "lab/command.html", {"words": _command(cluster, form)})


def _submit(request: HttpRequest, cluster: Cluster, root: Path, form: Action, *, is_aside: bool) -> HttpResponse | None:
    def work(progress: jobs.RunningJob) -> object:
        with open_sandbox(root, **lab_jobs.watchers(progress)) as box:
            run = form.run(box, **form.cleaned_data)
        progress(message=run.summary)
        return {"run": run.id}

    if not form.is_valid():
        return None
    if form.needs_topic and not form.state.topic(named := request.GET.get("topic", form.topic)):
        form.add_error(
            None, f"Nothing was done, because this sandbox has no topic {named!r}. It may have been deleted."
        )
        return None
    sandbox, topic = inventories.name(cluster), form.cleaned_data.get("new_topic", form.topic)
    question = form.question(sandbox, **form.cleaned_data)
    if question and (response := ask_first(request, question._replace(state=max(run_ids(root), default=0)))):
        return response
    target = f"{topic} in " if form.needs_topic or topic != form.topic else ""
    try:
        job = lab_jobs.start(root, f"{form.label}: {target}{sandbox}", work)
    except SegscopeError as error:
        form.refuse(error)
        return None
    running = None if job.finished else job.pk
    if is_aside:
        return redirect(with_query(request, job=running, before=None))
    if isinstance(form, setup.DeleteTopic):  # Not the same form again: it would be aimed at another topic.
        return redirect(links.section("lab", cluster, job=running))
    # The form comes back as it was sent, so that one more click repeats the run. Records stay out of addresses.
    kept = {f"last-{name}": request.POST.get(name, "") for name in form.fields if name not in ("lines", "settings")}
    return redirect(links.section("lab", cluster, topic=topic or None, action=form.name, job=running, **kept))


def _what_if(
    request: HttpRequest, cluster: Cluster, state: SandboxState, topic: str, actual: lanes.TopicPicture
) -> dict[str, Any]:
    stops = lab_charts.stops(actual.config.retention_ms)
    own = stops.index(actual.config.retention_ms)
    stop = integer(request, "stop", high=len(stops) - 1)
    stop = own if stop is None else stop
    tried = lanes.picture(cluster, topic, state.clock, {"retention.ms": str(stops[stop])})
    return {
        "slider": {"stop": stop, "last": len(stops) - 1, "millis": stops[stop], "is_own": stop == own},
        "tried": tried,
        "ages": lab_charts.ages(tried, state.clock, stops[stop]),
    }


def picture(request: HttpRequest) -> HttpResponse:
    """The part of the page that moves during a run, or with the slider."""
    cluster = inventories.cluster(request)
    _, state = _sandbox(cluster)
    context = lanes_context(cluster, state, _topic(request, state))
    if "stop" not in request.GET or not context["topic"]:
        return page(request, "lab/lanes.html", context)
    context |= _what_if(request, cluster, state, context["topic"], context["picture"])
    return page(request, "lab/lab.html#tried", context)


def run(request: HttpRequest, run_id: int) -> HttpResponse:
    cluster = inventories.cluster(request)
    found = read_run(_sandbox(cluster)[0], run_id)
    if wants_json(request):
        return json_response(found)
    return page(request, "lab/run.html", {"cluster": cluster, "result": described(cluster, found, whole=True)})


def flip(request: HttpRequest) -> HttpResponse:
    """Flip the bit that was chosen in the hex pane."""
    sent = request.POST
    log_dir = inventories.log_dir(sent.get("dir", ""))
    root, _ = _sandbox(log_dir.broker.cluster)
    file = inventories.file(
        inventories.partition(log_dir.id, sent["folder"]) if sent.get("folder") else log_dir, sent.get("file", "")
    )
    try:
        position, bit = int(sent.get("position", "")), int(sent.get("bit", ""))
    except ValueError:
        raise SegscopeError("bad-value", "The position and the bit must be whole numbers.") from None
    title = f"Flip bit {bit} of byte {position:,} in the sandbox {inventories.name(log_dir.broker.cluster)}?"
    loss = f"That damages {file.path.relative_to(root)}. The same flip once more takes it back."
    if response := ask_first(request, Question(title, loss, "Flip the bit")):
        return response
    with open_sandbox(root) as box:
        damage.flip_bit(box, file.path, position, bit)
    inventories.refresh()
    back = sent.get("next", "")
    local = back.startswith("/") and url_has_allowed_host_and_scheme(back, None)
    return redirect(back if local else links.file(file, position=position))
