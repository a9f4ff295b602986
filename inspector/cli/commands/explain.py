"""`segscope explain`: from a broker's or a client's error to the bytes. Exit 1: the error was not recognised."""

import argparse
import sys
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import cast

from inspector.cli import flags, options, output
from inspector.cli.check_text import print_findings, print_timeline
from inspector.cli.logs import take_logs
from inspector.cli.output import heading, paragraph
from segments.disk.inventory import Inventory
from segments.doctor.check.options import CheckOptions
from segments.doctor.explain.entries import split_entries
from segments.doctor.explain.log_files import logs_near, logs_under
from segments.doctor.explain.result import ErrorLocation, Incident
from segments.doctor.explain.run import explain
from segments.doctor.explain.stream import LogReader, timed
from segments.doctor.findings.finding import offsets_text
from segments.errors import SegscopeError
from segments.progress import counting

_MAX_FINDINGS = 20
_MAX_QUOTED_CHARACTERS = 240


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_path(parser, many=True)
    explanation = "a line, a stack trace or a whole log; - reads it from standard input"
    parser.add_argument("--error", metavar="TEXT", help=explanation)
    flags.add(parser, "--now", "--json")
    parser.epilog = (
        "A PATH may also be a server.log of any size, plain or compressed. Without one and without --error, the logs "
        "that lie with the data are read. Without data, the answer is from the text alone."
    )


def run(args: argparse.Namespace) -> int:
    inventory, logs = _inputs(args)
    if args.error == "-" and sys.stdin.isatty():
        output.tell("Paste the error, then press Ctrl-D.")
    with output.ProgressBar("Reading") as progress:
        reader = LogReader(counting(progress))
        entries = reader.files(logs)
        if args.error == "-":
            entries = chain(entries, reader.stream(cast(BufferedReader, sys.stdin.buffer)))
        elif args.error is not None:
            entries = chain(entries, timed(split_entries(args.error)))
        explanation = explain(inventory, entries, CheckOptions(now=args.now), progress, notes=reader.notes)
    if args.json:
        output.print_json(explanation)
    else:
        if (timeline := explanation.timeline) and (timeline.events[1:] or timeline.notes):
            print_timeline(timeline)
            print()
        for number, incident in enumerate(explanation.incidents):
            if number:
                print()
            _print_incident(incident)
        if explanation.left_out:
            output.line("", f"… and {explanation.left_out:,} more errors. `segscope check` lists every finding.")
    return 0 if explanation.recognised else 1


def _inputs(args: argparse.Namespace) -> tuple[Inventory, list[Path]]:
    """The data and the logs that the PATHs lead to. Either may be empty."""
    logs = take_logs(args)
    inventory, seeks_logs = Inventory([], [], []), not logs and args.error is None
    if args.path or options.default_paths():
        logs += logs_under(options.paths(args)) if seeks_logs else ()
        try:
            inventory = options.inventory(args)
        except SegscopeError as error:
            if not (error.code == "no-kafka-data" and seeks_logs and logs):  # A ticket may hold logs alone.
                raise
        logs += logs_near(inventory) if seeks_logs else ()
    if not logs and args.error is None:
        raise SegscopeError("usage", "Give the error with --error TEXT, or name a server.log as a PATH.")
    return inventory, list(dict.fromkeys(logs))


def _print_incident(incident: Incident) -> None:
    repeats = f" (logged {incident.times:,} times)" if incident.times > 1 else ""
    heading(incident.findings[0].severity if incident.findings else "unknown", "", f"{incident.title}.{repeats}")
    paragraph("  > ", _shortened(incident.text))
    paragraph("  Root cause: ", _shortened(incident.root_cause or ""))
    paragraph("  ", incident.meaning)
    paragraph("  Also matches: ", " ".join(f"{each.title}." for each in incident.other_matches))
    paragraph("  ", f"{incident.evidence_text}. {incident.conclusion}")
    if not incident.findings:
        for place in incident.places:
            output.line(f"  - {_describe(place)}")
    # The incident's own advice comes last, and only once.
    shown = incident.findings[:_MAX_FINDINGS]
    print_findings(found._replace(advice="") if found.advice == incident.advice else found for found in shown)
    if len(incident.findings) > _MAX_FINDINGS:
        output.line("", "… and more. `segscope check` lists every finding.")
    if incident.other_findings:
        output.line("", "Also found in that partition:")
    for found in incident.other_findings[:_MAX_FINDINGS]:
        output.line(f"  - {found.title} [{found.code}]: {found.path}")
    if incident.findings or incident.other_findings:
        output.line()
    paragraph("  Do: ", incident.advice)


def _shortened(text: str) -> str:
    return text if len(text) < _MAX_QUOTED_CHARACTERS else f"{text[: _MAX_QUOTED_CHARACTERS - 1]}…"


def _describe(place: ErrorLocation) -> str:
    details = [] if place.broker is None else [f"broker {place.broker}"]
    if place.position is not None:
        details.append(f"position {place.position}")
    if place.first_offset is not None:
        details.append(offsets_text(place.first_offset, place.last_offset))
    return " · ".join([str(place.path), *details])
