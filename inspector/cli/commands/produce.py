"""`segscope produce`: Kafka's console producer, which also takes the JSON lines that `read` prints."""

import argparse
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from inspector.cli import flags, output, runs
from segments import units
from segments.disk.sandbox import SandboxRun, SandboxState
from segments.engine.lines import read_lines
from segments.engine.options import ACKS, ENDINGS, ProducerOptions
from segments.engine.producer import ProducerRecord
from segments.engine.record_input import READER_PROPERTIES, RecordReader
from segments.engine.sandbox import Sandbox
from segments.errors import SegscopeError
from segments.format.batch import CODECS
from segments.lab import shop
from segments.units import parse_time

_ABOUT_ONE_RECORD = ("invalid-record", "invalid-timestamp", "record-too-large")


def configure(parser: argparse.ArgumentParser) -> None:
    runs.add_common(parser)
    add = parser.add_argument
    add("--topic", required=True)
    source = parser.add_mutually_exclusive_group().add_argument
    source("--input", type=Path, metavar="FILE", help="read this file instead of standard input")
    source(
        "--record", action="append", metavar="KEY:VALUE", help="write this one; `KEY:` is a tombstone; may be repeated"
    )
    source("--sample", choices=shop.KINDS, help="write made-up records of the demo's shop")
    add("--num-records", type=flags.at_least(1), metavar="N", help="how many, with --sample (default: 500)")
    add("--format", choices=("text", "jsonl"), default="text", help="a value a line (default), or read's JSON lines")
    reader_help = f"how text lines are split: {', '.join(READER_PROPERTIES)}"
    add("--property", "--reader-property", action="append", metavar="KEY=VALUE", help=reader_help)
    uncommitted_help = "also write JSON lines that are marked aborted or pending; they become ordinary records"
    add("--include-uncommitted", action="store_true", help=uncommitted_help)
    add("--partition", type=int, help="write every record here")
    add("--repartition", action="store_true", help="go by the keys, whatever partition a JSON line names")
    add("--timestamp", metavar="TIME", help="for records without one, such as '2h ago' (default: the sandbox's clock)")
    add("--compression-codec", nargs="?", const="gzip", default="none", choices=CODECS, help="alone, it means gzip")
    add("--batch-size", "--max-partition-memory-bytes", type=flags.size, default=16384, metavar="BYTES")
    add("--batch-records", type=flags.at_least(1), metavar="N", help="at most this many records a batch")
    add("--sync", action="store_const", const=1, dest="batch_records", help="one record a batch")
    add("--request-required-acks", choices=ACKS, default="all")
    add("--idempotent", action="store_true", help="write a producer id and sequences")
    add("--transactional-id", metavar="ID", help="write in a transaction, or go on with this id's open one")
    add("--transaction", choices=ENDINGS, help="how it ends (default: commit); hang makes the coordinator forget it")
    explanation = "read nothing; end the open transaction of --transactional-id"
    source("--end-transaction", choices=("commit", "abort", "hang"), help=explanation)
    add("--abort-hanging", type=int, metavar="OFFSET", help="read nothing; abort what starts here in --partition")
    runs.add_producer_properties(parser, "--producer-property", 1)


def run(args: argparse.Namespace) -> int:
    if args.num_records and not args.sample:
        raise SegscopeError("usage", "--num-records goes with --sample.")
    if args.abort_hanging is not None or args.end_transaction or args.record or args.sample:
        with runs.sandbox(args) as box:
            runs.show(_without_input(box, args), args)
        return 0
    with args.input.open("rb") if args.input else nullcontext(sys.stdin) as source:
        origin: str | None = str(args.input.absolute()) if args.input else "standard input"
        if source.isatty():
            origin = None  # What is typed is made up.
            output.tell("Type one record a line, and end with Ctrl-D.")
        runs.show(write(args, read_lines(source.fileno()), origin), args)
    return 0


def _without_input(box: Sandbox, args: argparse.Namespace) -> SandboxRun:
    if args.abort_hanging is not None:
        return box.abort_hanging(args.topic, args.partition or 0, args.abort_hanging)
    if args.property or args.timestamp or args.format != "text":
        raise SegscopeError("usage", "--property, --timestamp and --format apply only to lines that are read.")
    if args.end_transaction:
        if not args.transactional_id:
            raise SegscopeError("usage", "--end-transaction needs --transactional-id.")
        return box.end_transaction(args.transactional_id, args.end_transaction)
    typed, count = "\n".join(args.record or ()), args.num_records or 500 if args.sample else 0
    return shop.write_records(box, args.topic, _options(args), typed, args.sample, count, args.partition)


def write(args: argparse.Namespace, lines: Iterable[bytes | None], origin: str | None) -> SandboxRun:
    """Write the lines in one run. `origin` names the file or pipe that they come from."""
    chosen = _options(args)
    with runs.sandbox(args) as box:
        state = box.state
        reader = RecordReader(
            args.format,
            runs.pairs(args.property, "--property"),
            state.clock,
            include_uncommitted=args.include_uncommitted,
        )
        try:
            result = box.produce(args.topic, _placed(reader, lines, state, args), chosen, origin=origin)
        except SegscopeError as error:
            if error.code not in _ABOUT_ONE_RECORD:
                raise
            raise SegscopeError(error.code, f"line {reader.line}: {error.message}", field=error.field) from None
    output.note(*reader.notes.values())
    if reader.left_out:
        counts = " and ".join(units.plural(count, f"{mark} record") for mark, count in reader.left_out.items())
        output.note(f"Left out {counts}. To write them as ordinary records, add --include-uncommitted.")
    return result


def _options(args: argparse.Namespace) -> ProducerOptions:
    from_flags = ProducerOptions(
        codec=args.compression_codec,
        batch_size=args.batch_size,
        batch_records=args.batch_records,
        acks=args.request_required_acks,
        idempotent=args.idempotent,
        transactional_id=args.transactional_id,
        ending=args.transaction or "commit",
    )
    chosen = runs.producer_options(args, from_flags)
    unnamed = args.transaction and chosen.transactional_id is None
    return replace(chosen, transactional_id=chosen.client_id) if unnamed else chosen


def _placed(
    reader: RecordReader, lines: Iterable[bytes | None], state: SandboxState, args: argparse.Namespace
) -> Iterator[ProducerRecord | None]:
    """Apply the flags. An export may come from a topic with more partitions: such a record goes by its key."""
    topic = state.topic(args.topic)
    count = len(topic.partitions) if topic else 0
    timestamp = None if args.timestamp is None else parse_time(args.timestamp, state.clock, field="timestamp")
    for record in reader.records(lines):
        if record is None:
            yield None
            continue
        partition = args.partition if args.partition is not None or args.repartition else record.partition
        if args.partition is None and partition is not None and partition >= count:
            reader.notes.setdefault(
                "partition", f"{args.topic} has no partition {partition}, so such records go by key."
            )
            partition = None
        yield record._replace(
            timestamp=timestamp if record.timestamp is None else record.timestamp, partition=partition
        )
