"""A plan of any kind from start to end: make it, write it, and check again."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from segments.disk.inventory import Inventory
from segments.disk.uncached import Throttler, throttled
from segments.doctor.changes import P, Planned
from segments.doctor.check.run import check_inventory
from segments.doctor.findings.codes import CODES
from segments.doctor.findings.finding import Finding
from segments.doctor.plan.result import Plan, Request, Restart
from segments.doctor.plan.run import make_plan
from segments.doctor.scope import Scope
from segments.doctor.workers import Workers
from segments.errors import SegscopeError
from segments.progress import Progress
from segments.repair.copy import write_copy
from segments.repair.destination import require_fresh_folder
from segments.repair.draft import leftovers_in
from segments.repair.layout import CopyLayout
from segments.repair.lock import SandboxGuard
from segments.repair.markers import require_no_unfinished_repair
from segments.repair.writer import writing_in_place

R = TypeVar("R", bound=Scope)
Planner = Callable[[R, Inventory, Progress], Planned[P]]


class Recheck(NamedTuple):
    """What the check after the changes found."""

    complete: bool
    findings: tuple[Finding, ...]  # errors and warnings
    restart: tuple[Restart, ...]

    @property
    def is_sound(self) -> bool:
        starts = all(each.outcome in ("starts", "unknown") for each in self.restart)
        return self.complete and starts and all(each.severity != "error" for each in self.findings)


class Outcome(NamedTuple, Generic[P]):
    """A plan, and what came of it. With nothing but the plan, it has not been carried out."""

    plan: P
    backup: Path | None = None  # None where nothing was changed in place, or no backup was wanted
    out: Path | None = None
    after: Recheck | None = None
    notes: tuple[str, ...] = ()

    @property
    def succeeded(self) -> bool:
        """Whether the plan does all that was asked, and no check after it found an error."""
        return self.plan.suffices and (self.after is None or self.after.is_sound)

    def as_json(self) -> dict[str, object]:
        return self.plan._asdict() | {"backup": self.backup, "out": self.out, "after": self.after, "notes": self.notes}


def silent(done: int, total: int | None, detail: str) -> None:
    pass


def plan_only(request: R, planner: Planner[R, P], progress: Progress = silent) -> Outcome[P]:
    with _at_read_rate(request):
        return Outcome(planner(request, _settled(request), progress).plan)


def in_place(
    request: R,
    planner: Planner[R, P],
    backup: Path | None,
    guard: SandboxGuard,
    *,
    plan_id: str | None = None,
    progress: Progress = silent,
    check_again: bool = True,
) -> Outcome[P]:
    """Plan and write under Kafka's locks. With `plan_id`, it must be the one that the user has seen.

    `progress` may raise to cancel; it is not called while files change places. Only a plan that does nothing but
    remove files can go without a backup.
    """
    inventory = _settled(request)  # before the backup is judged, since the user may give the same one again
    backup = backup and require_fresh_folder(backup, "--backup", _data_folders(inventory, request))
    # The metadata folder is copied first, and at full speed: a node that starts can be held back only for 45 seconds.
    with writing_in_place(request.command, inventory, backup, guard) as writer, _at_read_rate(request):
        inventory = request.inventory()  # a broker may have written until a moment ago
        whole = {log_dir.path.resolve() for log_dir in inventory.log_dirs if not log_dir.partial}
        if unlocked := whole - set(writer.guard.locks.files):
            raise SegscopeError("changed", f"{min(unlocked)}: has just appeared. Run the {request.command} again.")
        planned = planner(request, inventory, progress)
        if plan_id not in (None, planned.plan.id):
            raise SegscopeError("changed", "The files have changed since this plan was made. Nothing was changed.")
        if planned.commits:
            writer.write(planned, Workers(request.checking.threads, progress))
        after = recheck(request, progress) if check_again else None
    return Outcome(planned.plan, backup if planned.commits else None, None, after, tuple(writer.guard.notes))


def on_copy(request: R, planner: Planner[R, P], out: Path, *, progress: Progress = silent) -> Outcome[P]:
    """Write a copy with the plan's changes. The original is only read, so a broker may be running on it."""
    if len(request.paths) > 1:
        raise SegscopeError("usage", "--out copies one PATH, and several were given.", field="out")
    inventory, given = _settled(request), request.paths[0]
    out = require_fresh_folder(out, "--out", [*_data_folders(inventory, request), given], leftovers_in(out))
    with _at_read_rate(request):
        planned = planner(request, inventory, progress)
        layout = CopyLayout(given, replace(request, broker=None, cluster=None).inventory(), out)
        notes = write_copy(layout, planned, Workers(request.checking.threads, progress))
        if any(broker.live for broker in inventory.brokers):
            notes.append("A broker was running on the original, so the copy is what a crash would have left.")
        after = recheck(replace(request, paths=(out,), cluster=None), progress)
    return Outcome(planned.plan, None, out, after, tuple(notes))


def recheck(request: Scope, progress: Progress) -> Recheck:
    def report(done: int, total: int | None, detail: str) -> None:
        progress(done, total, f"Checking again: {detail}")

    checked = check_inventory(request.inventory(), request.checking, progress=report)
    findings = tuple(each for each in checked.findings if each.severity != "note")
    return Recheck(checked.complete, findings, tuple(Restart(f.broker, f.outcome, f.summary) for f in checked.restart))


def repair_in_place(
    request: Request, backup: Path, guard: SandboxGuard, *, plan_id: str | None = None, progress: Progress = silent
) -> Outcome[Plan]:
    return _without_vanished(in_place(request, make_plan, backup, guard, plan_id=plan_id, progress=progress))


def repair_copy(request: Request, out: Path, *, progress: Progress = silent) -> Outcome[Plan]:
    return _without_vanished(on_copy(request, make_plan, out, progress=progress))


def _without_vanished(done: Outcome[Plan]) -> Outcome[Plan]:
    """The repair without the findings that its plan passed on, and that went away with the faults that it repaired."""
    assert done.after
    found = {each.code for each in done.after.findings}
    # What has `needs` is the planner's own verdict. It has asked the replicas, so it may know more than a check.
    left = tuple(each for each in done.plan.unrepaired if each.needs or each.code in found or each.code not in CODES)
    return done._replace(plan=done.plan._replace(unrepaired=left)) if done.plan.steps else done


def _at_read_rate(request: Scope) -> AbstractContextManager[None]:
    return throttled(Throttler(request.checking.max_read_rate))


def _settled(request: Scope) -> Inventory:
    """The request's inventory, in which no earlier plan may be half done."""
    inventory = request.inventory()
    require_no_unfinished_repair(inventory)
    return inventory


def _data_folders(inventory: Inventory, request: Scope) -> Sequence[Path]:
    """The folders in which no backup or copy may lie. A partition folder may be a link to another disk."""
    inventories = [inventory, *request.other_data()]
    whole = [log_dir.path for each in inventories for log_dir in each.log_dirs if log_dir.only is None]
    return [*whole, *(partition.path for each in inventories for partition in each.partitions)]
