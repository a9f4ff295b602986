"""`segscope dump`: DumpLogSegments, with its flags, its stdout and its exit codes."""

import argparse
import os
import sys
from pathlib import Path
from select import select
from typing import NoReturn

from inspector.cli import archives, flags, output
from inspector.cli.main import version
from inspector.escaping import escape_line
from segments.disk.archive.places import archive_of, shown_bytes
from segments.dump.contents import STRING_DECODER
from segments.dump.files import dump_files, split_files
from segments.dump.options import CURRENT_STYLE, DECODERS, OLD_STYLE, DumpOptions
from segments.errors import SegscopeError
from segments.format.cursor import INT_MAX
from segments.parallel import default_threads

_TOPICS = (
    "__consumer_offsets",
    "__transaction_state",
    "__cluster_metadata and its snapshots",
    "__remote_log_metadata",
    "__share_group_state",
)
_SWITCHES = {
    "deep-iteration": "print a line for each record too",
    "print-data-log": "print keys and payloads; implies --deep-iteration, and is implied by any decoder",
    "skip-record-metadata": "print only the key and payload of a record",
    "verify-index-only": "check an index against its log without printing the entries",
    "index-sanity-check": "run only Kafka's sanity check on an index",
    "salvage": "go on after damage, and print every batch that can be found",
}


def _int32(text: str) -> int:
    number = flags.at_least(-INT_MAX - 1)(text.removeprefix("+"))
    if number > INT_MAX:
        raise argparse.ArgumentTypeError(f"{text} is above {INT_MAX}")
    return number


def _refuse(message: str) -> NoReturn:
    """Print the message and exit with 1, as Kafka's tool does for a wrong command line."""
    output.tell(f"segscope: {message}", "See `segscope dump --help`.")
    sys.exit(1)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.error = _refuse  # type: ignore[method-assign]
    defaults = DumpOptions()
    parser.add_argument("--files", action="append", default=[], metavar="A,B", help="the files to dump")
    parser.add_argument("more_files", nargs="*", metavar="FILE", help="more files, as a shell's wildcard gives them")
    for name, explanation in _SWITCHES.items():
        parser.add_argument(f"--{name}", action="store_true", help=explanation)
    for name, topic in zip(DECODERS, _TOPICS, strict=True):
        parser.add_argument(f"--{name}", action="store_true", help=f"decode the records of {topic}")
    for part in ("key", "value"):
        explanation = f"for {part}s: one of Kafka's StringDecoder, IntegerDecoder, LongDecoder and DefaultDecoder"
        parser.add_argument(
            f"--{part}-decoder-class", nargs="?", const=STRING_DECODER, metavar="CLASS", help=explanation
        )
    parser.add_argument(
        "--max-message-size",
        type=_int32,
        default=defaults.max_message_size,
        metavar="BYTES",
        help="the largest batch that an index entry may point at (default: %(default)s)",
    )
    parser.add_argument("--max-bytes", type=_int32, default=INT_MAX, metavar="BYTES", help="read no more of each log")
    parser.add_argument(
        "--style", choices=(CURRENT_STYLE, OLD_STYLE), default=CURRENT_STYLE, help="print as this release of Kafka does"
    )
    flags.add(parser, "--threads", "--max-read-rate")
    parser.set_defaults(threads=min(default_threads(), 4))  # each holds up to 20 MB of text
    parser.add_argument("--version", action="version", version=version())
    flags.add(parser, "--max-batch-bytes")


def _write(text: bytes) -> None:
    """Write straight to the descriptor, so that the text and the warnings on stderr keep their order."""
    rest = memoryview(shown_bytes(text))
    while rest:
        try:
            rest = rest[os.write(sys.stdout.fileno(), rest) :]
        except BlockingIOError:
            select([], [sys.stdout], [])


def options_of(args: argparse.Namespace) -> DumpOptions:
    given = {name: getattr(args, name) for name in DumpOptions._fields if hasattr(args, name)}
    return DumpOptions(**given)._replace(
        decoder=next((name for name in DECODERS if getattr(args, name.replace("-", "_"))), None),
        escape=escape_line if sys.stdout.isatty() else None,
    )


def run(args: argparse.Namespace) -> int:
    if not args.files and not args.more_files:
        _refuse('Missing required argument "[files]". Name the files with --files A,B.')
    paths = [path for argument in args.files for path in split_files(argument)] + args.more_files
    try:
        paths = [str(archives.reach(path)) if archive_of(Path(path)) else path for path in paths]
        return dump_files(paths, options_of(args), _write, output.tell)
    except SegscopeError as error:
        _refuse(error.message)
