"""The Doctor's rescue: metadata written anew from the data, or a deleted topic brought back."""

from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponse

from inspector.http.respond import is_on, wants_json
from inspector.presentation import plans
from inspector.presentation.tables import Table, text_of
from inspector.services import inventories
from segments.disk.inventory import Inventory
from segments.doctor.changes import Planned
from segments.doctor.rescue.result import SETTINGS_SOURCES, RescuePlan, RescueRequest
from segments.doctor.rescue.run import make_plan
from segments.errors import SegscopeError
from segments.progress import Progress
from segments.repair.rescue import rescue_in_place

_MAX_COMMANDS = 10


class Refusal(NamedTuple):
    """Stands in for the plan, so that the page keeps its options and its undo. After a rescue, the next is refused."""

    error: SegscopeError
    id: str = ""
    suffices: bool = False


def rescue(request: HttpRequest) -> HttpResponse:
    cluster = inventories.cluster(request)
    scope = plans.scope(request, cluster)
    asked = RescueRequest(
        paths=scope["paths"],
        cluster=scope["cluster"],
        topics=tuple(filter(None, request.GET.getlist("topic"))),
        replace=is_on(request, "replace"),
        allow_loss=is_on(request, "allow_loss"),
    )
    set_aside = [
        name for name, topic in cluster.topics.items() if any(each.stage != "future" for each in topic.set_aside)
    ]
    choices = sorted({*set_aside, *asked.topics})
    return plans.respond(request, cluster, asked, _plan, rescue_in_place, "repair/rescue.html", _shown, choices=choices)


def _plan(asked: RescueRequest, inventory: Inventory, progress: Progress) -> Planned[Any]:
    try:
        return make_plan(asked, inventory, progress)
    except SegscopeError as error:
        return Planned(Refusal(error), (), (), lambda staged: None)


def _shown(request: HttpRequest, plan: RescuePlan | Refusal) -> dict[str, Any]:
    if isinstance(plan, Refusal):
        if wants_json(request):
            raise plan.error
        return {"refusal": plan.error, "no_json": True}
    topics = Table(request, plan.topics, search=text_of("name", "id"), name="topics", size=25)
    return {
        "topics": topics,
        "topic_rows": [(topic, SETTINGS_SOURCES[topic.settings_source]) for topic in topics],
        "commits": Table(request, plan.commits, search=text_of("group", "topic"), name="commits", size=10),
        "steps": Table(request, plan.steps, search=text_of("path", "message"), name="steps", size=10),
        "commands": plan.commands[:_MAX_COMMANDS],
        "voters": [node.id for node in plan.nodes if node.voter],
    }
