"""Short ways to ask for a reclaim."""

from segments.doctor.reclaim.result import Request
from segments.doctor.reclaim.run import make_plan
from segments.repair.reclaim import reclaim_in_place
from segments.repair.run import silent
from tests.support.damage.nodes import no_guard

ALL = 1 << 40


def planned(path, size=ALL, **flags):
    request = Request(paths=(path,), size=size, **flags)
    return make_plan(request, request.inventory(), silent)


def plan(path, size=ALL, **flags):
    """The plan, once the verifier has approved it."""
    found = planned(path, size, **flags)
    found.verify({})
    return found.plan


def carry_out(path, backup=None, size=ALL, **flags):
    return reclaim_in_place(Request(paths=(path,), size=size, **flags), backup, no_guard)


def taken(found):
    """Each step's code and folder, with the first offset if it takes a segment."""
    return [(step.code, step.path.name, *(step.offsets[:1] if step.offsets else ())) for step in found.steps]


def kept(found):
    return {each.path.name: each.code for each in found.kept}
