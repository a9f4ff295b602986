"""What the commands that change a sandbox share: opening it, `KEY=VALUE` flags, and showing a run."""

import argparse
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from inspector.cli import flags, options, output
from inspector.serialize import plain
from segments import units
from segments.disk.files import parse_file
from segments.disk.sandbox import SandboxEvent, SandboxRun
from segments.engine.options import ProducerOptions, with_properties
from segments.engine.sandbox import Sandbox, find_sandbox, open_sandbox
from segments.errors import SegscopeError
from segments.format.properties import parse_properties

_MAX_EVENTS = 40


def add_common(parser: argparse.ArgumentParser) -> None:
    flags.add_path(parser, narrow=False)
    flags.add(parser, "--json")


@contextmanager
def sandbox(args: argparse.Namespace) -> Iterator[Sandbox]:
    with output.ProgressBar("Working") as progress, open_sandbox(options.path(args), progress=progress) as box:
        yield box


def pairs(words: list[str] | None, flag: str) -> dict[str, str]:
    values = {}
    for word in words or ():
        name, found, value = word.partition("=")
        if not found or not name.strip():
            raise SegscopeError("usage", f"{flag} takes KEY=VALUE, not {word!r}.")
        values[name.strip()] = value
    return values


def add_producer_properties(parser: argparse.ArgumentParser, flag: str, nargs: str | int) -> None:
    parser.add_argument(
        flag,
        "--command-property",
        dest="properties",
        action="extend",
        nargs=nargs,
        metavar="KEY=VALUE",
        help="batch.size, compression.type, enable.idempotence, acks, linger.ms, transactional.id and others",
    )
    parser.add_argument("--producer.config", "--command-config", dest="file", type=Path, help="the same, from a file")


def properties(file: Path | None, words: list[str] | None, flag: str) -> dict[str, str]:
    """The properties in a file, and on top of them those that `flag` gives."""
    return (parse_file(file, parse_properties, follow=True).values if file else {}) | pairs(words, flag)


def producer_options(args: argparse.Namespace, defaults: ProducerOptions) -> ProducerOptions:
    chosen, ignored = with_properties(defaults, properties(args.file, args.properties, "A producer property"))
    if ignored:
        output.note(f"ignored, as there is no network here: {', '.join(ignored)}")
    return chosen


def as_json(run: SandboxRun, root: Path) -> dict[str, Any]:
    fields: dict[str, Any] = {"sandbox": root, **plain(run)}
    for change in fields["changes"]:
        change["path"] = root / change["path"]
    return fields


def show(run: SandboxRun, args: argparse.Namespace) -> None:
    if args.json:
        output.print_json(as_json(run, find_sandbox(options.path(args))))
    else:
        print_run(run)


def print_json(done: Iterable[SandboxRun], root: Path) -> None:
    output.print_json({"runs": [as_json(run, root) for run in done]})


def print_run(run: SandboxRun) -> None:
    """Print the run's events, and then its summary."""
    for event in run.events[:_MAX_EVENTS]:
        when = units.date(event.time) if run.operation == "clock" else ""
        output.line("  ".join(filter(None, (when, _place(event), event.message))))
    if more := len(run.events[_MAX_EVENTS:]) + run.events_omitted:
        output.line(f"… and {units.plural(more, 'more event')}; --json lists up to 1,000.")
    if run.fsyncs:
        each = 1000 * run.fsync_seconds / run.fsyncs
        total, share = f"{1000 * run.fsync_seconds:,.1f}", run.fsync_seconds / run.seconds
        fsyncs = units.plural(run.fsyncs, "fsync")
        output.line(f"{fsyncs} took {total} ms: {each:.2f} ms each, {share:.0%} of the run.")
    output.line(run.summary)


def _place(event: SandboxEvent) -> str:
    partition = event.topic if event.partition is None else f"{event.topic}-{event.partition}"
    return " ".join(filter(None, (None if event.broker is None else f"broker {event.broker}", partition)))
