"""`segscope roll`: close the active segment and start a new one."""

import argparse

from inspector.cli import runs


def configure(parser: argparse.ArgumentParser) -> None:
    runs.add_common(parser)
    parser.add_argument("--topic", required=True)
    parser.add_argument("--partition", type=int, help="only this one (default: all)")


def run(args: argparse.Namespace) -> int:
    with runs.sandbox(args) as box:
        result = box.roll(args.topic, args.partition)
    runs.show(result, args)
    return 0
