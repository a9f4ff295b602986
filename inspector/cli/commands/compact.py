"""`segscope compact`: a turn of the log cleaner. Exit 1 says that damage stopped it."""

import argparse

from inspector.cli import runs
from segments.errors import SegscopeError


def configure(parser: argparse.ArgumentParser) -> None:
    runs.add_common(parser)
    parser.add_argument("--topic", help="only this one (default: every compacted topic)")
    parser.add_argument("--partition", type=int, help="only this one (default: all)")
    parser.add_argument("--force", action="store_true", help="clean whatever the dirty ratio")


def run(args: argparse.Namespace) -> int:
    if args.partition is not None and args.topic is None:
        raise SegscopeError("usage", "--partition needs --topic.")
    with runs.sandbox(args) as box:
        result = box.compact(args.topic, args.partition, force=args.force)
    runs.show(result, args)
    return int(result.has_event("uncleanable"))
