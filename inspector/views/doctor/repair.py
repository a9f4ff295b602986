"""The Doctor's repair plan: what it keeps beside a plain restart, carrying it out, and taking it back."""

from typing import Any

from django.http import HttpRequest, HttpResponse

from inspector.http.respond import is_on
from inspector.presentation import links, plans
from inspector.presentation.drawing.offset_bars import loss_bars
from inspector.presentation.tables import Table, text_of
from inspector.services import checks, inventories, repairs
from segments.doctor.check.options import CheckOptions
from segments.doctor.check.result import OUTCOMES
from segments.doctor.offsets import merged, ranges_text
from segments.doctor.plan.result import Plan, Request
from segments.doctor.plan.run import make_plan
from segments.repair.run import repair_in_place

_MAX_ADVICE = 3


def repair(request: HttpRequest) -> HttpResponse:
    cluster = inventories.cluster(request)
    scope = plans.scope(request, cluster)
    asked = Request(
        **scope,
        replicas=scope["paths"] if is_on(request, "from_replicas") else (),
        allow_loss=is_on(request, "allow_loss"),
        allow_guess=is_on(request, "allow_guess"),
        checking=CheckOptions(deep=is_on(request, "deep")),
    )

    def shown(request: HttpRequest, plan: Plan) -> dict[str, Any]:
        if not asked.replicas:  # with them, it also mends what the check takes for harmless
            paths = [each.path for each in plan.steps]
            paths += (each.path for each in plan.unrepaired if each.severity == "error")
            places = (str(path).rpartition("/") for path in paths)
            checks.doubt(cluster, (folder for folder, _, name in places if name[:1].isdigit()))
        return _shown(request, plan)

    return plans.respond(request, cluster, asked, make_plan, repair_in_place, "repair/plan.html", shown)


def _shown(request: HttpRequest, plan: Plan) -> dict[str, Any]:
    search = text_of("path", "message")
    steps = Table(request, plan.steps, search=search, name="steps", size=25)
    partitions = Table(request, plan.partitions, search=lambda row: row.path.name, name="partitions", size=8)
    outcomes = {each.broker: each.outcome for each in plan.restart}
    return {
        "steps": steps,
        "unrepaired": Table(request, plan.unrepaired, search=search, name="unrepaired", size=10),
        "partitions": partitions,
        "advice": sorted(plan.advice, key=lambda each: each.code != "do-not-start")[:_MAX_ADVICE],
        "bars": [(each, loss_bars(each, outcomes.get(each.broker))) for each in partitions],
        "troubled": [(OUTCOMES[each.outcome][0], each) for each in plan.restart if each.outcome != "starts"],
        "step_rows": [(step, ranges_text(merged(step.loses))) for step in steps],
        "lossy": sum(bool(step.loses) for step in plan.steps),
        "errors": sum(each.severity == "error" for each in plan.unrepaired),
    }


def undo(request: HttpRequest) -> HttpResponse:
    """Take back a plan of any kind, and go on to the page that it came from."""
    cluster = inventories.cluster(request)
    plans.require_permission(request, cluster)
    backup = repairs.backup_named(cluster, request.POST.get("backup") or request.GET.get("backup", ""))
    loss = f"Its files become what they were before, from the backup {backup.name}."
    if question := plans.ask_in_sandbox(request, cluster, f"Undo the {backup.command}", loss):
        return question
    job = repairs.start_undo(cluster, backup)
    return plans.follow(request, job, links.section(f"doctor-{backup.command}", None, cluster=job.key, job=job.pk))
