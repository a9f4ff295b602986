"""The Doctor's plan for a full disk: what would go, who would miss it, and carrying it out."""

from pathlib import Path
from typing import Any

from django.http import HttpRequest, HttpResponse

from inspector.http.respond import is_on
from inspector.presentation import answers, plans
from inspector.presentation.tables import Table, text_of
from inspector.services import inventories, repairs
from segments import units
from segments.disk.discovery import narrowed
from segments.disk.inventory import Inventory
from segments.doctor.reclaim.disk import disks_of
from segments.doctor.reclaim.prevention import ADVICE
from segments.doctor.reclaim.result import Plan, Request
from segments.doctor.reclaim.run import make_plan
from segments.format.limits import MAX_PAGE_ROWS
from segments.insight.overview import Totals
from segments.repair.lock import SandboxGuard
from segments.repair.reclaim import is_on_full_disk, reclaim_in_place
from segments.repair.run import Outcome

_STEPS = {
    "leftovers": ("ok", "Leftovers"),
    "expired": ("ok", "Expired"),
    "move": ("ok", "Moves"),
    "uploaded": ("ok", "Uploaded"),
    "deleted-folder": ("warning", "Deleted replica"),
    "oldest": ("error", "Live records"),
}


def reclaim(request: HttpRequest) -> HttpResponse:
    cluster = inventories.cluster(request)
    scope = plans.scope(request, cluster)
    inventory = Inventory(
        [], narrowed([cluster if scope["broker"] is None else cluster.afresh()], scope["broker"], None), []
    )
    if not (typed := request.GET.get("bytes", "").strip()):
        totals, job = answers.counted(request, cluster)
        if totals is None:
            return answers.waiting(request, "Make room", job)
        typed = _a_tenth(inventory, totals)
    asked = Request(
        **scope,
        size=units.parse_size(typed, field="bytes"),
        allow_loss=is_on(request, "allow_loss"),
        topics=tuple(filter(None, request.GET.getlist("topic"))),
        move=is_on(request, "move"),
    )
    keeps_backup = not is_on(request, "no_backup")

    def carry_out(informed: Request, backup: Path, guard: SandboxGuard, **options: Any) -> Outcome[Plan]:
        return reclaim_in_place(informed, backup if keeps_backup else None, guard, **options)

    context = {
        "typed": typed,
        "topic_names": list(cluster.topics)[:MAX_PAGE_ROWS],
        "backup_is_full": is_on_full_disk(repairs.backups_folder(cluster), inventory),
        "advice": ADVICE,
    }
    return plans.respond(request, cluster, asked, make_plan, carry_out, "reclaim/plan.html", _shown, **context)


def _a_tenth(inventory: Inventory, totals: Totals) -> str:
    """The size to start with: a tenth of what the partitions on the full disk take."""
    full = {log_dir.id for log_dir in disks_of(inventory)[0].log_dirs}
    return units.size(max(1024, sum(each.log_bytes for each in totals.log_dirs if each.id in full) // 10))


def _shown(request: HttpRequest, plan: Plan) -> dict[str, Any]:
    search = text_of("path", "message")
    steps = Table(request, plan.steps, search=search, name="steps", size=25)
    return {
        "steps": steps,
        "step_rows": [(step, *_STEPS[step.code]) for step in steps],
        "partitions": Table(request, plan.partitions, search=text_of("path"), name="partitions", size=10),
        "unread": Table(request, plan.unread, search=text_of("group", "topic"), name="unread", size=10),
        "kept": Table(request, plan.kept, search=search, name="kept", size=10),
        "moves": Table(request, plan.moves, search=search, name="moves", size=10),
        "movable": sum(step.bytes for step in plan.moves),
        "lossy": plan.is_lossy,
    }
