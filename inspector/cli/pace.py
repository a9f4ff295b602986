"""The flags that limit a long scan."""

import argparse

from inspector.cli import amounts
from segments.disk.cores import cores

_SLOWEST = 1024


def _rate(text: str) -> int:
    if (rate := amounts.size(text)) < _SLOWEST:
        raise argparse.ArgumentTypeError(f"it is in bytes a second, and must be at least {_SLOWEST}. Try 50MB")
    return rate


def add_flags(parser: argparse.ArgumentParser) -> None:
    explanation = "use no more cores than this (default: all)"
    parser.add_argument("--threads", type=amounts.at_least(1), default=cores(), metavar="N", help=explanation)
    add_rate(parser)


def add_rate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--max-read-rate", type=_rate, metavar="SIZE", help="bytes a second, such as 50MB")
