"""The flags that limit a long scan."""

import argparse
import os

from inspector.cli import options

_SLOWEST = 1024


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _rate(text: str) -> int:
    if (rate := options.size(text)) < _SLOWEST:
        raise argparse.ArgumentTypeError(f"it is in bytes a second, and must be at least {_SLOWEST}. Try 50MB")
    return rate


def add_flags(parser: argparse.ArgumentParser) -> None:
    explanation = "use no more cores than this (default: all)"
    parser.add_argument("--threads", type=options.at_least(1), default=cores(), metavar="N", help=explanation)
    parser.add_argument("--max-read-rate", type=_rate, metavar="SIZE", help="bytes a second, such as 50MB")
