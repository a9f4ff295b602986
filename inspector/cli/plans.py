"""What the commands that make and carry out a plan share: their flags, and how they say what comes next."""

import argparse
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from inspector.cli import flags, given_settings, options, output
from inspector.cli.output import paragraph
from inspector.cli.signals import termination_as_interrupt
from segments.disk.archive.places import unpacked_root
from segments.disk.unfinished_repair import undo_command
from segments.doctor.changes import P
from segments.doctor.check.options import CheckOptions
from segments.doctor.scope import Scope
from segments.errors import SegscopeError
from segments.format.limits import batch_limit_flags
from segments.format.shell import shell_line
from segments.insight.settings.sources import Settings
from segments.repair.run import Outcome, Planner, R, plan_only
from segments.units import plural

_PIPED_SETTINGS = "--settings=SETTINGS_FILE"
_BACKUP = "--in-place and --backup DIR go together: the originals are kept there for undo."
_BACKUP_OR_NONE = (
    "To carry out the plan, give either --in-place --backup DIR with a folder on another disk, or --in-place "
    "--no-backup to delete for good."
)


def add_flags(parser: argparse.ArgumentParser, *, out: bool = True) -> None:
    add = parser.add_argument
    if out:
        add("--out", type=Path, metavar="DIR", help="write a changed copy of PATH, and leave PATH as it is")
    add("--in-place", action="store_true", help="change PATH itself; its broker must be stopped")
    add("--backup", type=Path, metavar="DIR", help="for --in-place: a new folder outside the log dirs")
    flags.add(parser, "--settings", "--json")


def scope(args: argparse.Namespace, **checking: Any) -> dict[str, Any]:
    """The fields of a `Scope`. It refuses flags that do not go together."""
    if getattr(args, "out", None) and (args.in_place or args.backup):
        raise SegscopeError("usage", "Choose one: --out DIR for a changed copy, or --in-place --backup DIR.")
    if bool(args.backup) + getattr(args, "no_backup", False) != args.in_place:
        raise SegscopeError("usage", _BACKUP_OR_NONE if "no_backup" in args else _BACKUP)
    return {
        "paths": tuple(Path(os.path.abspath(path)) for path in options.paths(args, writing=args.in_place)),
        "broker": getattr(args, "broker", None),
        "cluster": getattr(args, "cluster", None),
        "nodes": given_settings.nodes(args),
        "checking": CheckOptions(settings=partial(Settings, pasted=given_settings.pasted(args)), **checking),
    }


def run(
    args: argparse.Namespace,
    request: R,
    planner: Planner[R, P],
    in_place: Callable[..., Outcome[P]],
    on_copy: Callable[..., Outcome[P]] | None = None,
) -> Outcome[P]:
    """Make the plan, and carry it out if the flags say so. A SIGTERM cleans up as Ctrl-C does."""
    with termination_as_interrupt(), output.ProgressBar(request.command.capitalize()) as progress:
        if on_copy and args.out:
            return on_copy(request, args.out, progress=progress)
        if args.in_place:
            from segments.engine.sandbox import open_sandbox  # here, since the engine is slow to import

            return in_place(request, args.backup, open_sandbox, progress=progress)
        return plan_only(request, planner, progress)


def command_line(request: Scope, args: argparse.Namespace) -> str:
    """The command that makes the same plan again, from any working directory."""
    settings = (_settings_flag(name) for name in args.settings)
    return shell_line(["segscope", request.command, *request.arguments(), *settings, *batch_limit_flags()])


def print_next_step(tally: str, request: Scope, args: argparse.Namespace) -> None:
    """Say how to carry out the plan that was printed. `tally` is a sentence that sums it up."""
    if any(map(unpacked_root, request.paths)):
        output.line(f"{tally} Nothing was changed. An archive is never changed. To write a changed copy, run:")
        output.line(f"  {command_line(request, args)} --out NEW_FOLDER")
        return
    output.line(f"{tally} Nothing was changed. To carry it out, stop the broker and run:")
    output.line(f"  {command_line(request, args)} --in-place --backup NEW_FOLDER")
    if "out" in args:
        output.line("or write a changed copy, with --out NEW_FOLDER in place of the last two flags.")
    if _PIPED_SETTINGS in map(_settings_flag, args.settings):
        output.line("The settings came from a pipe. Save them to a file, and give its name as SETTINGS_FILE.")


def print_notes(done: Outcome[Any]) -> None:
    for note in done.notes:
        paragraph("Note: ", note)


def print_outcome(done: Outcome[Any], did: str, tally: str) -> None:
    """Say where the copy or the backup is. `did` is a word such as "Repaired"."""
    print_notes(done)
    if done.out:
        output.line(f"Wrote the copy to {done.out}: {tally} The original is unchanged.")
    elif done.backup:
        output.line(f"{did}: {tally} The originals are in {done.backup}.")
        output.line(f"To take it back before the broker writes again: {undo_command(done.backup)}")


def print_recheck(done: Outcome[Any]) -> None:
    assert done.after
    findings = done.after.findings
    errors = sum(each.severity == "error" for each in findings)
    unread = "" if done.after.complete else " Not everything could be read."
    output.line(f"Checked again: {plural(errors, 'error')}, {plural(len(findings) - errors, 'warning')}.{unread}")
    for each in findings:
        paragraph("  - ", f"{each.path.parent.name}/{each.path.name}: {each.severity} [{each.code}]: {each.message}")
    for restart in done.after.restart:
        paragraph("  ", restart.summary)


def _settings_flag(name: str) -> str:
    """The flag that gives the same settings again. A pipe cannot be read twice."""
    return f"--settings={os.path.realpath(name)}" if name != "-" and os.path.isfile(name) else _PIPED_SETTINGS
