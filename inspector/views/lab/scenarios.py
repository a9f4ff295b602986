"""Guided scenarios. Each plays in a sandbox of its own, which every other page can show as well."""

from itertools import zip_longest
from pathlib import Path
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from inspector import home
from inspector.http.confirm import Question, ask_first
from inspector.http.respond import json_response, page, wants_json
from inspector.presentation import answers, links
from inspector.presentation.exhibit import exhibit_context
from inspector.presentation.lab_runs import damage_link, described, lanes_context
from inspector.services import inventories, jobs, lab_jobs
from segments.disk.inventory import Cluster
from segments.disk.sandbox import SandboxRun
from segments.errors import SegscopeError
from segments.lab.scenarios.player import (
    SCENARIOS,
    Bookmark,
    checked_step,
    exhibit,
    go_to,
    hand_changes,
    read_bookmark,
    runs_of,
    starts_over,
)
from segments.lab.scenarios.steps import Scenario, StepLink
from segments.units import plural

_UNFOLDED_RUNS = 2
_PATIENCE_SECONDS = 3


def _root(scenario: Scenario) -> Path:
    return home.sandboxes().resolve() / f"scenario-{scenario.name}"


def _outline(scenario: Scenario) -> dict[str, Any]:
    bookmark = read_bookmark(_root(scenario))
    steps = [
        {"title": step.title, "observed": observed or None, "text": step.text}
        for step, observed in zip_longest(scenario.steps, bookmark.observed if bookmark else ())
    ]
    names = {"name": scenario.name, "title": scenario.title, "summary": scenario.summary}
    return names | {"steps": steps, "step": bookmark.step if bookmark else 0}


def listing(request: HttpRequest) -> HttpResponse:
    result = {"scenarios": [_outline(scenario) for scenario in SCENARIOS.values()]}
    return json_response(result) if wants_json(request) else page(request, "lab/scenarios.html", result)


def player(request: HttpRequest, name: str) -> HttpResponse:
    if name not in SCENARIOS:
        raise SegscopeError("not-found", f"There is no scenario {name!r}.")
    scenario, error = SCENARIOS[name], None
    root = _root(scenario)
    if request.method == "POST":
        try:
            if question := _go(request, scenario, root):
                return question
        except SegscopeError as refused:
            if wants_json(request):
                raise
            error = refused
    job = lab_jobs.unfinished(root)
    bookmark = None if job else read_bookmark(root)  # A running step may be making the sandbox anew.
    changes = hand_changes(root, bookmark) if bookmark else None
    shown = exhibit(root, bookmark) if bookmark else None
    if wants_json(request):
        if job and request.method == "POST":
            return answers.pending_json(job)
        transcript = shown.transcript() if shown else []
        return json_response(_outline(scenario) | {"changed_by_hand": changes is not None, "transcript": transcript})
    cluster = next((each for each in inventories.current().clusters if each.sandbox == root), None)
    if cluster and not error and (request.method == "POST" or request.GET.get("cluster") != cluster.key):
        return redirect(f"{request.path}?cluster={cluster.key}")
    context: dict[str, Any] = {"scenario": _outline(scenario), "job": job, "changes": changes, "cluster": cluster}
    context |= {"error": error or _late_error(root, bookmark), "interrupted": bookmark and not bookmark.finished}
    if cluster and cluster.sandbox_state and bookmark and bookmark.step:
        context |= lanes_context(cluster, cluster.sandbox_state, scenario.topic) | _step(cluster, scenario, bookmark)
        if shown:  # The listing says what the run's list of files would.
            context |= exhibit_context(request, shown) | {"unfolded": []}
    return page(request, "lab/scenario.html", context, status=400 if error else 200)


def _go(request: HttpRequest, scenario: Scenario, root: Path) -> HttpResponse | None:
    """Start playing to the step that was asked for. If that would discard the user's own work, ask first."""
    afresh = "afresh" in request.POST
    asked = request.POST.get("afresh" if afresh else "step", "1")
    step = checked_step(scenario, int(asked) if asked.isdecimal() and len(asked) < 9 else 0)
    lab_jobs.refuse_if_busy(root)
    bookmark = read_bookmark(root)
    if bookmark and (afresh or starts_over(bookmark, step)) and (changes := hand_changes(root, bookmark)):
        lost = plural(len(changes.runs), "run") if changes.runs else "the changes to its files"
        question = Question(
            f"Discard the changes in the sandbox {root.name}?",
            f"The scenario is played again from its start, up to step {step}. That discards {lost}.",
            "Discard and play again",
            tuple(changes.runs),
        )
        if response := ask_first(request, question):
            return response

    def work(progress: jobs.RunningJob) -> object:
        return {"step": go_to(root, scenario.name, step, afresh=afresh, **lab_jobs.watchers(progress)).step}

    lab_jobs.start(root, f"Play step {step} in {root.name}", work, patience=_PATIENCE_SECONDS)
    return None


def _late_error(root: Path, bookmark: Bookmark | None) -> dict[str, str] | None:
    """Why the step stopped halfway, if it failed after its request had been answered."""
    job = jobs.latest(lab_jobs.KIND, str(root)) if bookmark and not bookmark.finished else None
    return job.error if job else None


def _step(cluster: Cluster, scenario: Scenario, bookmark: Bookmark) -> dict[str, Any]:
    steps = [runs_of(_root(scenario), bookmark, number) for number in range(1, bookmark.step + 1)]
    so_far = [run for runs in steps for run in runs]
    looks = scenario.steps[bookmark.step - 1].looks
    eventful = sorted(steps[-1], key=lambda run: (-len(run.events), -run.id))[:_UNFOLDED_RUNS]
    return {
        "looks": [(look.label, link) for look in looks if (link := _address(cluster, scenario.topic, look, so_far))],
        "results": [described(cluster, run) for run in steps[-1]],
        "unfolded": [run.id for run in eventful],
    }


def _address(cluster: Cluster, topic: str, look: StepLink, runs: list[SandboxRun]) -> str:
    if look.place.startswith("doctor"):  # these need no folder in service
        return links.section(look.place, cluster, topic=topic if look.place == "doctor-rescue" else None)
    if topic not in cluster.topics or not (replicas := cluster.topics[topic].replicas.get(0)):
        return ""
    partition = replicas[0]
    if look.place.startswith("."):
        stem = next((each.log.name.removesuffix(".log") for each in partition.segments[look.segment :]), "")
        return links.child(partition, stem + look.place) if stem + look.place in partition.files else ""
    if look.place == "damage":
        return next(filter(None, (damage_link(cluster, run) for run in runs)), "")
    if look.place == "partition":
        return links.partition(partition)
    if look.place == "lookup":
        return links.lookup(partition, offset=look.offset)
    return links.section(look.place, cluster) if look.offset is None else links.offset(partition, look.offset)
