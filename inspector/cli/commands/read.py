"""`segscope read`: the console consumer, search and export."""

import argparse
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from inspector.cli import flags, options, output
from inspector.cli.parser import suggestion
from inspector.escaping import escape_line
from segments import units
from segments.disk.archive.places import shown
from segments.disk.inventory import Inventory, Partition
from segments.disk.registry import schema_registry
from segments.errors import SegscopeError
from segments.insight.records import query as search_query
from segments.insight.records.console import PAYLOAD_FORMS, PROPERTIES, ConsoleText
from segments.insight.records.export import Export
from segments.insight.records.fields import Columns, Condition
from segments.insight.records.follow import follow
from segments.insight.records.log import ReadProblem
from segments.insight.records.marks import RecordMark
from segments.insight.records.query import ISOLATION_LEVELS, RecordQuery
from segments.insight.records.replicas import ChosenReplicas
from segments.insight.records.scope import choose_scope, included_topics
from segments.insight.records.search import FoundRecords, at_most, bytes_to_search, offset_note, search
from segments.payloads.encodings import UTF_8, parse_encoding
from segments.payloads.registry import Registry
from segments.payloads.secrets import count_masked
from segments.progress import counting

ToBytes = Callable[[FoundRecords], Iterable[bytes]]
_TIMES = "epoch milliseconds, ISO 8601, or 2h for two hours ago"
_INTERNAL_FORMATTERS = ("OffsetsMessageFormatter", "GroupMetadataMessageFormatter", "TransactionLogMessageFormatter")
_CLIENT_FLAGS = ("--group", "--consumer.config", "--command-config")


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_path(parser)
    add = parser.add_argument
    topics = parser.add_mutually_exclusive_group()
    topics.add_argument("--topic", help="may be left out where PATH holds only one")
    topics.add_argument("--include", "--whitelist", metavar="REGEX", help="every topic that this matches")
    topics.add_argument("--all-topics", action="store_true", help="every topic, Kafka's own too")
    add("--all-copies", action="store_true", help="every replica and every leftover file: all that is on disk")
    add("--partition", type=flags.at_least(0), metavar="N", help="only this partition")
    add("--from-beginning", action="store_true", help="start at the log start, as is the default")
    add("--offset", help="start here in each partition: a number, earliest or latest")
    add("--max-messages", type=flags.at_least(-1), metavar="N", help="stop after this many records")
    add("--isolation-level", type=str.lower, choices=ISOLATION_LEVELS, help="default: read_uncommitted")
    add("--below-log-start", action="store_true", help="also read deleted records that are still on disk")
    add("--follow", action="store_true", help="wait for new records, until Ctrl-C")
    add("--timeout-ms", type=flags.at_least(0), metavar="MS", help="with --follow: stop after so long without one")
    flags.add(parser, "--remote", "--now", "--show-secrets", "--threads", "--max-read-rate")

    add = parser.add_argument_group("search: a record must meet every condition").add_argument
    add("--since", metavar="TIME", help=f"at or after this time: {_TIMES}")
    add("--until", metavar="TIME", help="at or before this time; a date alone includes that day")
    add("--key", help="exactly this key")
    add("--key-hex", metavar="HEX", help="exactly this key, given as hex")
    add("--key-base64", metavar="TEXT", help="exactly this key, given as base64")
    add("--header", action="append", default=[], metavar="NAME[=VALUE]", help="this header; may be repeated")
    add("--contains", default="", metavar="TEXT", help="this text in the key, the value or a header")
    add("--regex", default="", metavar="PATTERN", help="this regular expression in the key, the value or a header")
    add("--ignore-case", action="store_true", help="in --contains, --regex, --key and --header")
    add("--where", metavar="EXPRESSION", help="this JMESPath of the decoded record, such as 'value.amount > `100`'")

    add = parser.add_argument_group("output").add_argument
    add("--format", choices=("text", "jsonl", "csv"), default="text", help="jsonl is lossless (default: text)")
    add("--json", action="store_const", const="jsonl", dest="format", help="the same as --format jsonl")
    add("--column", action="append", default=[], metavar="[NAME=]EXPRESSION", help="a JMESPath; may be repeated")
    add("--payload", choices=PAYLOAD_FORMS, help="how text shows keys and values (default: raw, or by --schema)")
    add("--encoding", default=UTF_8, help="of keys, values and header values, such as GBK; the search uses it too")
    add("--schema", type=Path, metavar="FILE", help="of the values: .avsc, .proto or a descriptor set")
    add("--message-type", default="", metavar="NAME", help="the Protobuf message in --schema that the values are")
    explanation = f"as for the console consumer: {', '.join(PROPERTIES)}"
    add("--property", "--formatter-property", action="append", default=[], metavar="K=V", help=explanation)

    for flag in (*_CLIENT_FLAGS, "--formatter"):
        add(flag, dest=flag, help=argparse.SUPPRESS)
    add("--consumer-property", "--command-property", action="append", default=[], help=argparse.SUPPRESS)
    add("--skip-message-on-error", "--new-consumer", action="store_true", help=argparse.SUPPRESS)
    parser.set_defaults(print_total=False)


def _pairs(texts: Iterable[str]) -> dict[str, str]:
    return {name.strip(): value for name, _, value in (text.partition("=") for text in texts)}


def _properties(args: argparse.Namespace) -> dict[str, str]:
    formatter, properties = vars(args)["--formatter"], _pairs(args.property)
    if formatter and formatter.endswith(_INTERNAL_FORMATTERS):
        output.note("Segscope decodes these records itself, so the text differs from that of Kafka's formatter.")
        args.payload, properties = "decoded", {"print.key": "true", **properties}
    elif formatter and not formatter.endswith("DefaultMessageFormatter"):
        instead = "--payload decoded and --format jsonl decode Kafka's internal topics, Avro and Protobuf"
        raise SegscopeError("usage", f"Segscope loads no formatter classes. {instead}.", field="formatter")
    for flag in _CLIENT_FLAGS:
        if vars(args).get(flag) is not None:
            output.note(f"{flag} is ignored: Segscope reads the files, joins no group and commits nothing.")
    for name in sorted(properties.keys() - PROPERTIES):
        output.note(f"the property {name} is ignored.{suggestion(name, PROPERTIES)}")
    return properties


def _query(args: argparse.Namespace, now: int, registry: Registry) -> RecordQuery:
    spellings = zip((args.key, args.key_hex, args.key_base64), search_query.KEY_ENCODINGS, strict=True)
    keys = [search_query.parse_key(text, form, args.encoding) for text, form in spellings if text is not None]
    if keys[1:]:
        raise SegscopeError("usage", "Give only one of --key, --key-hex and --key-base64.")
    if args.from_beginning and args.offset is not None:
        raise SegscopeError("usage", "Options from-beginning and offset cannot be specified together.")
    if args.all_copies and args.follow:
        raise SegscopeError("usage", "Give only one of --all-copies and --follow.")
    isolation = args.isolation_level or _pairs(args.consumer_property).get("isolation.level")
    query = RecordQuery(
        offset=None if args.offset is None else search_query.parse_offset(args.offset),
        since=None if args.since is None else units.parse_time(args.since, now, field="since"),
        until=None if args.until is None else units.parse_until(args.until, now),
        key=keys[0] if keys else None,
        headers=tuple(search_query.parse_header(text, args.encoding) for text in args.header),
        contains=search_query.typed_bytes(args.contains, args.encoding, "contains"),
        committed=isolation == "read_committed",
        below_log_start=args.below_log_start,
        show_secrets=args.show_secrets,
        encoding=args.encoding,
        where=None if args.where is None else Condition(args.where, registry, args.encoding),
        all_copies=args.all_copies,
    )
    return query.with_text(args.regex, args.ignore_case).checked()


def _topics(args: argparse.Namespace, inventory: Inventory) -> list[str]:
    if args.topic is not None:
        return [args.topic]
    names = sorted({name for cluster in inventory.clusters for name in cluster.topics})
    if args.include is not None:
        return included_topics(names, args.include)
    if len(names) != 1 and not args.all_topics:
        some = ", ".join(names if len(names) <= 20 else [*names[:20], "…"])
        raise SegscopeError(
            "usage", f"Name a topic with --topic, or give --all-topics. At hand: {some or 'none'}.", field="topic"
        )
    return names


def _formatter(args: argparse.Namespace, registry: Registry, export: Export) -> tuple[bytes, ToBytes]:
    """The output's heading, and what turns records into the rest."""
    properties, form = _properties(args), args.payload or ("decoded" if args.schema or args.where else "raw")
    escaper = escape_line if sys.stdout.isatty() else None
    if args.format == "jsonl":
        return b"", export.json_lines
    if args.format == "csv":
        return export.csv_heading(), (
            lambda found: _csv_for_terminal(export.csv_rows(found))
        ) if escaper else export.csv_rows
    lines: ToBytes = ConsoleText(properties, form, registry, escaper, args.encoding).lines
    if args.column:
        lines = partial(_column_lines, export)
    return b"", partial(_placed_lines, lines, args.all_copies) if args.all_topics or args.all_copies else lines


def _column_lines(export: Export, found: FoundRecords) -> Iterable[bytes]:
    for record in found.records:
        cells = ("null" if cell is None else cell for cell in export.cells(found, record))
        yield "\t".join(escape_line(cell).replace("\t", r"\x09") for cell in cells).encode(errors="replace") + b"\n"


def _placed_lines(lines: ToBytes, by_file: bool, found: FoundRecords) -> Iterable[bytes]:
    """Each record behind its file or partition, and its offset."""
    place = escape_line(shown(str(found.segment.log.path)) if by_file else found.partition.name)
    for record in found.records:
        yield f"{place}:{record.offset}\t".encode(errors="replace")
        yield from lines(found._replace(records=[record]))


def _csv_for_terminal(pieces: Iterable[bytes]) -> Iterable[bytes]:
    """Each row on one line. A piece that does not end inside quotes ends its row."""
    quotes = 0
    for piece in pieces:
        quotes += piece.count(b'"')
        yield (escape_line(piece.decode()) if quotes % 2 else escape_line(piece[:-2].decode()) + "\n").encode()


def _chosen(args: argparse.Namespace, inventory: Inventory, query: RecordQuery) -> ChosenReplicas:
    return choose_scope(inventory.one_cluster(args.topic), _topics(args, inventory), args.partition, query)


def _followed(
    args: argparse.Namespace, partitions: list[Partition], query: RecordQuery
) -> Iterable[FoundRecords | ReadProblem]:
    def choose_again() -> list[Partition]:
        return _chosen(args, options.inventory(args, notes=False), query).partitions

    def idle(seconds: float) -> bool:
        sys.stdout.flush()
        return args.timeout_ms is None or seconds * 1000 < args.timeout_ms

    try:
        yield from follow(partitions, query, choose_again, idle, args.max_read_rate)
    except KeyboardInterrupt:  # the usual way to end it
        return


def _searched(
    args: argparse.Namespace, partitions: list[Partition], query: RecordQuery
) -> Iterable[FoundRecords | ReadProblem]:
    scan = partial(search, partitions, query, threads=args.threads, max_read_rate=args.max_read_rate)
    if sys.stdout.isatty() and not query.is_selective:  # the records themselves show the progress
        yield from scan()
        return
    with output.ProgressBar("Reading") as progress:
        for item in scan(counting(progress, bytes_to_search(partitions, query))):
            if sys.stdout.isatty() or isinstance(item, ReadProblem):
                progress.clear()
            yield item


def run(args: argparse.Namespace) -> int:
    args.encoding = parse_encoding(args.encoding)
    inventory = options.inventory(args)
    if args.include is None and not args.all_topics:
        (args.topic,) = _topics(args, inventory)
    cluster = inventory.one_cluster(args.topic)
    if args.message_type and not args.schema:
        raise SegscopeError("usage", "Give --schema too. --message-type names a message in that file.")
    registry = schema_registry(cluster, args.schema, args.message_type)
    query = _query(args, options.now(args, cluster), registry)
    columns = Columns(args.column, registry, args.encoding) if args.column else None
    export = Export(registry, encoding=args.encoding, columns=columns, located=args.all_copies)
    heading, to_bytes = _formatter(args, registry, export)
    partitions, _, reasons, notes = _chosen(args, inventory, query)
    output.caveats(reasons, filter(None, [*notes, *(offset_note(partition, query) for partition in partitions)]))

    items = _followed(args, partitions, query) if args.follow else _searched(args, partitions, query)
    out, on_terminal, marks, damaged = sys.stdout.buffer, sys.stdout.isatty(), Counter[RecordMark | None](), False
    masked = 0
    out.write(heading)
    for item in at_most(items, None if args.max_messages == -1 else args.max_messages):
        if isinstance(item, FoundRecords):
            out.writelines(to_bytes(item))
            marks[item.mark] += len(item.records)
            masked += count_masked(item.records, item.partition.topic)
        if on_terminal or isinstance(item, ReadProblem):
            out.flush()
        if isinstance(item, ReadProblem):
            output.tell(f"{'damage' if item.is_damage else 'note'}: {item.message}")
            damaged |= item.is_damage
    out.flush()
    if (args.format == "text" or (columns and args.format == "csv")) and (
        marked := [f"{count:,} {mark.label}" for mark, count in marks.items() if mark]
    ):
        output.note(f"of these records, {' and '.join(marked)}. --format jsonl marks each.")
    if export.unread:
        count = units.plural(export.unread, "record")
        output.note(f"The columns could not look into {count}. To see why, add --column decode_error.")
    if masked and not args.show_secrets:
        output.note(f"Secrets are masked in {units.plural(masked, 'record')}. To see them, add --show-secrets.")
    replicas = (cluster.topic(each.topic).replicas.get(each.index, ()) for each in partitions)
    if damaged and not args.all_copies and any(len(each) > 1 for each in replicas):
        output.note("no other replica could stand in for this damage. --broker ID reads that broker's copies.")
    if args.print_total or sys.stderr.isatty():
        output.tell(f"Processed a total of {marks.total()} messages")
    return int(damaged or any(reason.code in ("end-lost", "remote-missing") for reason in reasons))
