"""What the Doctor's pages for a plan share: show the plan, carry it out as a job, and list what can be undone."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from inspector.http.confirm import Question, ask_first
from inspector.http.respond import integer, is_on, json_response, page, wants_json
from inspector.models import Job
from inspector.presentation import answers
from inspector.presentation.paging import paged_json
from inspector.presentation.tables import Table, with_query
from inspector.services import checks, inventories, jobs, repairs
from segments.disk.inventory import Cluster
from segments.disk.unfinished_repair import UnfinishedRepair
from segments.doctor.changes import P
from segments.errors import SegscopeError
from segments.progress import Progress
from segments.repair.markers import refusal
from segments.repair.run import Outcome, Planner, R

_PAGE_WAIT_SECONDS = 3
_MAX_BACKUPS = 10


def scope(request: HttpRequest, cluster: Cluster) -> dict[str, Any]:
    """The fields of a `Scope` that name this cluster, or the broker of it that was asked for."""
    words, broker = inventories.paths(cluster), integer(request, "broker")
    if broker is not None and all(each.id != broker for each in cluster.brokers):
        raise SegscopeError("unknown-broker", f"This cluster has no broker {broker}.", field="broker")
    paths = tuple(Path(word).absolute() for word in words if not word.startswith("--cluster="))
    return {"paths": paths, "broker": broker, "cluster": cluster.key if len(paths) < len(words) else None}


def respond(
    request: HttpRequest,
    cluster: Cluster,
    asked: R,
    planner: Planner[R, P],
    carry_out: Callable[..., Outcome[P]],
    template: str,
    shown: Callable[[HttpRequest, P], dict[str, Any]],
    **context: Any,
) -> HttpResponse:
    """The page or the JSON of a plan. A POST carries it out.

    `shown` gives the template what it needs of the plan. A `Table` in it that is named as a field of the plan pages
    that field in the JSON too. While a job writes, the template gets that job as `run`, and no `plan`.
    """
    if request.method == "POST":
        require_permission(request, cluster)
        if not (plan_id := request.POST.get("plan") or request.GET.get("plan")):
            raise SegscopeError("bad-value", "Give the id of the plan to carry out, as `plan`.", field="plan")
        loss = "Its files are changed as the plan says."
        if question := ask_in_sandbox(request, cluster, f"Carry out the {asked.command}", loss):
            return question
        run = repairs.start(cluster, asked, plan_id, carry_out)
        return follow(
            request, run, with_query(request, cluster=run.key, job=run.pk, again=None, plan=None, confirm=None)
        )

    latest = repairs.latest_job(cluster)
    context |= {"cluster": cluster, "asked": asked, "obstacle": repairs.obstacle(cluster)}
    if latest and not latest.finished:
        return _as_json(latest) if wants_json(request) else page(request, template, context | {"run": latest})
    context["run"] = latest if latest and request.GET.get("job") == str(latest.pk) else None
    if unfinished := repairs.unfinished(cluster):
        return _unfinished(request, cluster, unfinished, context)
    checked = checks.current(cluster)
    key = (asked.command, asked, checked.stamp, checked.job_id, checked.surprises, latest and latest.pk)
    plan, job = answers.answer(
        request, f"Planning the {asked.command}", key, partial(_plan, asked, planner), alone=True
    )
    if plan is None:
        return answers.waiting(request, asked.command.capitalize(), job)
    parts, backups = shown(request, plan), repairs.backups(cluster, asked.command)[:_MAX_BACKUPS]
    if wants_json(request):
        tables = {name: part for name, part in parts.items() if isinstance(part, Table) and name in plan._asdict()}
        return paged_json(request, plan, **tables, backups=backups)
    context |= {
        "plan": plan,
        "job": job,
        "backups": backups,
        "backups_folder": repairs.backups_folder(cluster),
        "live": [each for each in cluster.brokers if each.live and asked.broker in (None, each.id)],
        "command": repairs.command_arguments(cluster, asked),
    }
    return page(request, template, context | parts)


def require_permission(request: HttpRequest, cluster: Cluster) -> None:
    if why := repairs.obstacle(cluster):
        raise SegscopeError("forbidden", why)
    if not cluster.sandbox and not is_on(request, "confirm"):
        raise SegscopeError("unconfirmed", "This changes a real directory, so it needs `confirm`.", field="confirm")


def ask_in_sandbox(request: HttpRequest, cluster: Cluster, action: str, loss: str) -> HttpResponse | None:
    """The question for a page's POST without `confirm`, which only a sandbox gets this far."""
    if wants_json(request) or is_on(request, "confirm"):
        return None
    return ask_first(request, Question(f"{action} in the sandbox {inventories.name(cluster)}?", loss, action))


def follow(request: HttpRequest, job: Job, address: str) -> HttpResponse:
    """The response to a POST that has started a job."""
    if wants_json(request):
        return _as_json(jobs.wait(job, answers.API_WAIT_SECONDS))
    jobs.wait(job, _PAGE_WAIT_SECONDS)
    return redirect(address)


def _plan(asked: R, planner: Planner[R, P], progress: Progress) -> P:
    with repairs.with_server_settings(asked) as informed:
        return planner(informed, informed.inventory(), progress).plan


def _unfinished(
    request: HttpRequest, cluster: Cluster, found: list[UnfinishedRepair], context: dict[str, Any]
) -> HttpResponse:
    """The page in place of a plan, which could not see the damage that a half-done one hides."""
    if wants_json(request):
        raise refusal(found[0])
    own = {each.started_at: each for each in repairs.backups(cluster)}
    # One plan leaves the same marker in each log dir that it changes.
    distinct = {each.marker or each.path: each for each in reversed(found)}.values()
    rows = [(each, each.marker and own.get(each.marker.started_at)) for each in distinct]
    return page(request, "repair/unfinished.html", context | {"unfinished": rows})


def _as_json(job: Job) -> HttpResponse:
    return json_response(job.result) if job.state == Job.State.DONE else answers.pending_json(job)
