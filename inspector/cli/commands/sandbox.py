"""`segscope sandbox`: make a sandbox, or list its runs."""

import argparse
from pathlib import Path

from inspector.cli import options, output, runs
from segments.disk.sandbox import read_runs
from segments.engine.creation import create_sandbox
from segments.engine.sandbox import find_sandbox
from segments.policy import wording


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", metavar="DIR", nargs="?", type=Path, help="a new or empty folder (default: SEGSCOPE_PATH)")
    add("--brokers", type=options.at_least(1), default=1, metavar="N")
    add("--log-dirs", type=options.at_least(1), metavar="N", help="log dirs for each broker")
    add("--config", type=Path, metavar="FILE", help="take the settings of a server.properties, but never its log dirs")
    add("--set", action="append", metavar="KEY=VALUE", help="one more line of server.properties")
    add("--copy", type=Path, metavar="PATH", help="start from a copy of the real partitions at PATH")
    add("--topic", help="with --copy, only this topic")
    add("--now", type=options.time, metavar="TIME", help="where its clock starts (default: the present)")
    add("--history", action="store_true", help="list the runs of an existing sandbox")
    options.add_batch_limit(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    path = options.path(args)
    if args.history:
        return _history(find_sandbox(path), args)
    with output.Progress("Copying") as progress:
        result = create_sandbox(
            path,
            brokers=args.brokers,
            log_dirs=args.log_dirs,
            clock=args.now,
            settings=runs.pairs(args.set, "--set"),
            server_properties=args.config,
            copy=args.copy,
            topic=args.topic,
            progress=progress,
        )
    runs.show(result, args)
    return 0


def _history(root: Path, args: argparse.Namespace) -> int:
    history = read_runs(root, limit=1000)[::-1]
    if args.json:
        output.print_json({"runs": [runs.as_json(each, root) for each in history]})
    else:
        rows = [
            (each.id, wording.date(each.clock_after), each.operation, each.status, each.summary) for each in history
        ]
        output.table(("RUN", "CLOCK", "OPERATION", "STATUS", "SUMMARY"), rows)
    return 0
