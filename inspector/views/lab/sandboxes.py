"""Making and removing the server's own sandboxes."""

import shutil
from pathlib import Path
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from inspector import home
from inspector.http import names
from inspector.http.confirm import Question, ask_first
from inspector.http.errors import add_error
from inspector.http.respond import integer, page
from inspector.models import Job
from inspector.presentation import links
from inspector.presentation.command_line import flags, repeated
from inspector.presentation.forms.fields import number, settings_field
from inspector.presentation.values import visible
from inspector.services import inventories, jobs, lab_jobs
from inspector.services.settings import pasted_files, settings_for
from segments.disk.inventory import Cluster
from segments.disk.sandbox import run_ids
from segments.engine.copying import copyable_topics
from segments.engine.creation import MAX_BROKERS, MAX_LOG_DIRS, create_sandbox
from segments.engine.sandbox import open_sandbox
from segments.errors import SegscopeError
from segments.lab.demo import reset_demo


class NewSandbox(forms.Form):
    name = forms.RegexField(
        r"\A(?!scenario-)[A-Za-z0-9][A-Za-z0-9_-]{0,39}\Z",
        initial="my-sandbox",
        error_messages={"invalid": "Use up to 40 letters, digits, - and _, and do not begin with scenario-."},
    )
    brokers = number("Brokers", 1, 1, MAX_BROKERS)
    log_dirs = number("Log dirs each", 1, 1, MAX_LOG_DIRS)
    copy = forms.ChoiceField(label="Start from", required=False, help_text="The original is only read.")
    settings = settings_field("log.retention.hours=48\nlog.segment.bytes=100000", "Lines of server.properties.")

    def __init__(self, data: Any, copyable: list[tuple[str, str]]) -> None:
        super().__init__(data)
        self.fields["copy"].choices = [("", "Nothing"), *copyable]  # type: ignore[attr-defined]


def _copyable() -> list[tuple[str, str]]:
    real = [cluster for cluster in inventories.current().clusters if cluster.sandbox is None]
    topics = [(cluster, name) for cluster in real for name in copyable_topics(cluster) if not name.startswith("__")]
    return [
        (f"{cluster.key}/{names.encode(name)}", visible(f"A copy of {name} ({inventories.name(cluster)})"))
        for cluster, name in topics[:1000]
    ]


def _root(values: dict[str, Any]) -> Path:
    name: str = values["name"]
    return home.sandboxes().resolve() / name


def _original(values: dict[str, Any]) -> tuple[Cluster | None, str | None]:
    key, _, topic = values["copy"].partition("/")
    return (inventories.cluster_by_key(key), names.decode(topic)) if key else (None, None)


def _create(values: dict[str, Any]) -> Job:
    root, (original, topic) = _root(values), _original(values)
    pasted = settings_for(original).pasted if original else None
    shape = {name: values[name] for name in ("brokers", "log_dirs", "settings")}

    def work(progress: jobs.RunningJob) -> object:
        run = create_sandbox(root, **shape, copy=original, topic=topic, pasted=pasted, **lab_jobs.watchers(progress))
        return {"run": run.id}

    source = f" from {topic} in {inventories.name(original)}" if original else ""
    return lab_jobs.start(root, f"Make the sandbox {root.name}{source}", work)


def _command(form: NewSandbox) -> list[str]:
    if not form.is_bound:
        form = NewSandbox({name: form[name].initial for name in form.fields}, [])
    if not form.is_valid():
        return []
    values = form.cleaned_data
    words = ["sandbox", str(_root(values)), *flags(brokers=values["brokers"], log_dirs=values["log_dirs"])]
    words += repeated("set", (f"{key}={value}" for key, value in values["settings"].items()))
    original, topic = _original(values)
    if original:
        words += [word if word.startswith("--cluster=") else f"--copy={word}" for word in inventories.paths(original)]
        words += [*flags(topic=topic), *repeated("settings", pasted_files(original))]
    return words


def command(request: HttpRequest) -> HttpResponse:
    """The command for what the form holds now. Nothing is run."""
    return page(request, "lab/command.html", {"words": _command(NewSandbox(request.POST, _copyable()))})


def new(request: HttpRequest) -> HttpResponse:
    form = NewSandbox(request.POST if request.method == "POST" else None, _copyable())
    if form.is_valid():
        try:
            job = _create(form.cleaned_data)
        except SegscopeError as error:
            if error.field == "path":
                error.field = "name"
            elif "config" in error.code:
                error.field = "settings"
            add_error(form, error)
        else:
            root = _root(form.cleaned_data)
            made = next((each for each in inventories.current().clusters if each.sandbox == root), None)
            return redirect(links.section("lab", made) if made else links.section("lab-new", None, job=job.pk))
    return _page(request, form)


def _page(request: HttpRequest, form: NewSandbox, refusal: str | None = None) -> HttpResponse:
    own, demo = [root.resolve() for root in inventories.own_sandboxes()], home.demo().resolve()
    sandboxes = [
        (each, inventories.name(each), each.sandbox in own, each.sandbox == demo)
        for each in inventories.current().clusters
        if each.sandbox
    ]
    followed = integer(request, "job")
    context = {
        "form": form,
        "words": _command(form),
        "sandboxes": sandboxes,
        "jobs": [job for job in jobs.recent(lab_jobs.KIND) if not job.finished or job.pk == followed],
        "refusal": refusal,
    }
    return page(request, "lab/sandboxes.html", context, status=400 if form.errors or refusal else 200)


def remove(request: HttpRequest) -> HttpResponse:
    """Remove a sandbox from the server's own folder. The demo is made anew instead."""
    try:
        return _remove(request, inventories.cluster_by_key(request.POST.get("sandbox", "")))
    except SegscopeError as error:
        if error.code == "forbidden":
            raise
        refusal = "That sandbox is gone already." if error.code == "unknown-cluster" else error.message
        response = _page(request, NewSandbox(None, _copyable()), refusal)
        response["HX-Push-Url"] = "false"  # This address cannot be reloaded.
        return response


def _remove(request: HttpRequest, cluster: Cluster) -> HttpResponse:
    root = cluster.sandbox
    if root is None or root.parent != home.sandboxes().resolve():
        raise SegscopeError("forbidden", "The Lab removes only the sandboxes that it made.")
    lab_jobs.refuse_if_busy(root)
    is_demo = root == home.demo().resolve()
    if is_demo:
        question = Question("Make the demo anew?", "All that was done in the demo will be lost.", "Make it anew")
    else:
        loss = f"The folder {root} will be deleted, with all its topics."
        question = Question(f"Remove the sandbox {inventories.name(cluster)}?", loss, "Remove it")
    if response := ask_first(request, question._replace(state=(cluster.id, max(run_ids(root), default=0)))):
        return response
    if is_demo:
        reset_demo(root)
    else:
        with open_sandbox(root):
            shutil.rmtree(root)
    inventories.refresh()
    return redirect(links.section("lab", cluster) if is_demo else links.section("lab-new", None))
