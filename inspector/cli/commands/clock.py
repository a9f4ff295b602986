"""`segscope clock`: show or move a sandbox's time."""

import argparse

from inspector.cli import flags, options, output, runs
from segments import units
from segments.disk.sandbox import read_state
from segments.engine.sandbox import find_sandbox


def configure(parser: argparse.ArgumentParser) -> None:
    runs.add_common(parser)
    move = parser.add_mutually_exclusive_group()
    move.add_argument("--advance", type=flags.duration, metavar="DURATION", help="such as 8d, 1h30m or 500ms")
    move.add_argument("--to", type=flags.time, metavar="TIME", help="a later time: epoch milliseconds or ISO 8601")
    parser.add_argument("--no-jobs", action="store_true", help="leave the checks and deletions for the next move")


def run(args: argparse.Namespace) -> int:
    root = find_sandbox(options.path(args))
    if args.advance is None and args.to is None:
        clock = read_state(root).clock
        if args.json:
            output.print_json({"sandbox": root, "clock": clock})
        else:
            output.line(f"{units.date(clock)} ({clock})")
        return 0
    with runs.sandbox(args) as box:
        millis = args.advance if args.to is None else args.to - box.state.clock
        result = box.advance_clock(millis, jobs=not args.no_jobs)
    runs.show(result, args)
    return 0
