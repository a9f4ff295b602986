"""The flags that several commands share, and the types of flags that take a number, a size or a time."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from inspector.cli import archives, output
from segments import units
from segments.errors import SegscopeError
from segments.format import limits
from segments.parallel import default_threads

SERVERS = ("--bootstrap-server", "--broker-list", "--zookeeper", "--bootstrap-controller")
_MIN_READ_RATE = 1024


def _typed(parse: Callable[[str], int]) -> Callable[[str], int]:
    def convert(text: str) -> int:
        try:
            return parse(text)
        except SegscopeError as error:
            raise argparse.ArgumentTypeError(error.message) from None

    return convert


# For `type=`.
time = _typed(units.parse_time)
duration = _typed(units.parse_duration)
size = _typed(units.parse_size)


def at_least(least: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        digits = text.strip().removeprefix("-")
        if not (digits.isascii() and digits.isdigit() and len(digits) <= 19 and least <= int(text) < 1 << 63):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of {least} or more")
        return int(text)

    return convert


def _rate(text: str) -> int:
    if (rate := size(text)) < _MIN_READ_RATE:
        raise argparse.ArgumentTypeError(f"it is in bytes a second, and must be at least {_MIN_READ_RATE}. Try 50MB")
    return rate


class _BatchLimit(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        if values < 1024:
            parser.error(f"{option_string} must be at least 1024")
        limits.set_max_batch_bytes(values)


class _Ignored(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        output.note(f"{option_string} is ignored: Segscope reads the files at PATH and connects to nothing.")


# The arguments of `add_argument` for each shared flag.
_SHARED: dict[str, dict[str, Any]] = {
    "--broker": {"type": int, "metavar": "ID", "help": "only this broker"},
    "--cluster": {"metavar": "ID", "help": "only this cluster"},
    "--json": {"action": "store_true", "help": "print the result as JSON"},
    "--max-batch-bytes": {
        "action": _BatchLimit,
        "type": size,
        "metavar": "SIZE",
        "help": "the largest batch to hold in memory, stored or decompressed "
        f"(default: {limits.DEFAULT_MAX_BATCH_BYTES // limits.MIB}MiB)",
    },
    "--max-read-rate": {"type": _rate, "metavar": "SIZE", "help": "bytes a second, such as 50MB"},
    "--now": {
        "type": time,
        "metavar": "TIME",
        "help": "judge as at this time: epoch milliseconds, ISO 8601, or 2h for two hours ago",
    },
    "--remote": {
        "type": archives.reach,
        "metavar": "DIR",
        "help": "a mounted or synced copy of the remote store, for tiered topics",
    },
    "--settings": {
        "action": "append",
        "default": [],
        "metavar": "FILE",
        "help": "a broker's KAFKA_* variables (an env file, docker inspect, a Compose file, a pod), its log from its "
        "start, or the output of kafka-configs.sh or kafka-topics.sh --describe; - is standard input; may be repeated",
    },
    "--show-secrets": {
        "action": "store_true",
        "help": "do not mask the passwords, keys, SCRAM credentials and delegation tokens of the metadata log",
    },
    "--threads": {
        "type": at_least(1),
        "default": default_threads(),
        "metavar": "N",
        "help": "use this many threads (default here: %(default)s)",
    },
}


def add(parser: argparse.ArgumentParser, *names: str) -> None:
    for name in names:
        parser.add_argument(name, **_SHARED[name])


def add_path(parser: argparse.ArgumentParser, *, many: bool = False, narrow: bool = True) -> None:
    """Add PATH and the flags that it replaces in Kafka's tools. `narrow` adds --broker and --cluster."""
    explanation = (
        "a server.properties, Kafka home, log dir, folder above log dirs, partition folder, file or sandbox, "
        "or a tar or zip archive of one (default: SEGSCOPE_PATH)"
    )
    parser.add_argument("path", metavar="PATH", nargs="*" if many else "?", type=Path, help=explanation)
    parser.add_argument(*SERVERS, action=_Ignored, metavar="HOST", help="accepted and ignored")
    if narrow:
        add(parser, "--broker", "--cluster")
    add(parser, "--max-batch-bytes")
