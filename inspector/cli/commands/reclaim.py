"""`segscope reclaim PATH --bytes SIZE`: prints the plan that makes room on a full disk, or carries it out."""

import argparse
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from inspector.cli import flags, output, plans
from inspector.cli.output import paragraph
from segments.doctor.reclaim.prevention import ADVICE
from segments.doctor.reclaim.result import Kept, Plan, Request, Step
from segments.doctor.reclaim.run import make_plan
from segments.repair.reclaim import reclaim_in_place
from segments.repair.run import Outcome
from segments.units import names_text, plural, size


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_path(parser, many=True)
    add = parser.add_argument
    add("--bytes", type=flags.size, required=True, metavar="SIZE", help="how much to free, such as 20GiB")
    add("--move", action="store_true", help="move whole partitions to the broker's log dirs on other disks")
    add("--allow-loss", action="store_true", help="also take deleted replicas and the oldest closed segments")
    add("--topic", action="append", default=[], help="only this topic may lose records; may be repeated")
    plans.add_flags(parser, out=False)
    add("--no-backup", action="store_true", help="for --in-place, in place of --backup: delete for good")
    flags.add(parser, "--now")
    parser.epilog = "Without --in-place, the plan is printed. Exit 1: it frees less than --bytes."


def run(args: argparse.Namespace) -> int:
    scope = plans.scope(args, now=args.now)
    request = Request(**scope, size=args.bytes, allow_loss=args.allow_loss, topics=tuple(args.topic), move=args.move)
    done = plans.run(args, request, make_plan, reclaim_in_place)
    if args.json:
        deleted = args.no_backup and bool(done.plan.steps)
        notes = ("The files were deleted for good: there is no backup.",) if deleted else ()
        output.print_json(done._replace(notes=done.notes + notes).as_json())
    else:
        _print_plan(done.plan)
        _print_result(done, request, args)
        _print_settings(done.plan)
    return 0 if done.succeeded else 1


def _print_plan(plan: Plan) -> None:
    output.line(f"The disk of {', '.join(map(str, plan.log_dirs))}: {size(plan.free_bytes)} free.")
    _print_steps("Plan" if plan.free_bytes_after is None else "Taken", plan.steps)
    if plan.partitions:
        output.line()
        rows = (
            (p.path.name, p.broker, p.log_start_offset, p.new_log_start_offset, ", ".join(map(str, p.held_by)) or None)
            for p in plan.partitions
        )
        output.table(("PARTITION", "BROKER", "LOG START", "NEW LOG START", "IN SYNC ON"), rows)
    if plan.unread:
        output.line()
        unread = ((u.group, f"{u.topic}-{u.partition}", u.records, u.first_offset, u.last_offset) for u in plan.unread)
        output.table(("GROUP", "PARTITION", "UNREAD RECORDS THAT GO", "FROM", "TO"), unread)
    elif plan.partitions and plan.unread_complete:
        output.line("No group loses a record that it has not read.")
    _print_kept(plan.kept)
    if plan.moves:
        total = size(sum(step.bytes for step in plan.moves))
        _print_steps(f"Another log dir has room. With --move, {total} go there, and lose no record", plan.moves)
    output.line()
    for warning in plan.warnings:
        paragraph("Warning: ", warning)


def _print_kept(kept: Iterable[Kept]) -> None:
    by_reason: dict[str, list[Kept]] = defaultdict(list)
    for each in kept:
        by_reason[each.message].append(each)
    if by_reason:
        output.line("", "Left alone")
    for reason, own in by_reason.items():
        folders = names_text(list(dict.fromkeys(each.path.name for each in own)), 5)
        paragraph("  - ", f"{size(sum(each.bytes for each in own))} in {folders}: {reason}")


def _print_steps(title: str, steps: Iterable[Step]) -> None:
    by_folder: dict[Path, list[Step]] = defaultdict(list)
    for step in steps:
        by_folder[step.path].append(step)
    if by_folder:
        output.line("", title)
    for folder, own in by_folder.items():
        output.line(f"  {folder}")
        for step in own:
            if step.offsets:
                what = f"{step.files[0]} and its indexes, {step.offsets}"
            else:
                what = ", ".join(step.files) if step.code == "leftovers" else f"all {plural(len(step.files), 'file')}"
            paragraph("    - ", f"{what}, {size(step.bytes)} [{step.code}]: {step.message}")


def _print_result(done: Outcome[Plan], request: Request, args: argparse.Namespace) -> None:
    plan = done.plan
    loss = "with loss of records" if plan.is_lossy else "with no loss of records that Kafka would keep"
    tally = f"{size(plan.bytes)}, {loss}."
    if not plan.steps:
        plans.print_notes(done)
        output.line("Nothing can be freed as asked, and nothing was changed.")
    elif plan.free_bytes_after is None:
        plans.print_next_step(f"This frees {tally}", request, args)
        no_backup = "" if request.move else " If there is none, --no-backup in place of --backup deletes for good."
        output.line(f"NEW_FOLDER must be on another disk.{no_backup}")
    else:
        plans.print_outcome(done, "Freed", tally)
        if not done.backup:
            output.line(f"Freed: {tally} The files were deleted for good: there is no backup, and no undo.")
        output.line(f"The disk has {size(plan.free_bytes_after)} free. Run `segscope check`, and start the broker.")
    if not plan.suffices:
        lossy = sum(each.bytes for each in plan.kept if each.code == "needs-loss")
        more = f" With --allow-loss, up to {size(lossy)} more can go." if lossy else ""
        output.line(f"Not enough: {size(plan.wanted_bytes - plan.bytes)} short.{more}")


def _print_settings(plan: Plan) -> None:
    output.line("", "To keep the disk from filling again")
    if plan.settings:
        paragraph("  ", "Run these once the broker is up. They delete older records on every replica, so review them.")
    for each in plan.settings:
        output.line(f"  {each.command}")
    paragraph("  ", ADVICE)
