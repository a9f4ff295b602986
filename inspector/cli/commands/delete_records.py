"""`segscope delete-records`: raise the log start offset, as kafka-delete-records does."""

import argparse
import json
from pathlib import Path

from inspector.cli import output, runs
from segments.disk.files import parse_file
from segments.engine.record_input import whole_number
from segments.errors import FormatError, SegscopeError
from segments.format.text import decode_text


def configure(parser: argparse.ArgumentParser) -> None:
    runs.add_common(parser)
    parser.add_argument("--topic")
    parser.add_argument("--partition", type=int, help="only this one (default: all)")
    parser.add_argument("--offset", type=int, help="the first offset to keep; -1 is the log end")
    parser.add_argument("--offset-json-file", type=Path, metavar="FILE", help="Kafka's file, in place of those three")


def run(args: argparse.Namespace) -> int:
    if args.offset_json_file and (args.topic, args.partition, args.offset) == (None, None, None):
        requests = parse_file(args.offset_json_file, _requests, follow=True)
    elif not args.offset_json_file and args.topic is not None and args.offset is not None:
        requests = [(args.topic, args.partition, args.offset)]
    else:
        raise SegscopeError("usage", "Give either --topic and --offset, or --offset-json-file.")
    with runs.sandbox(args) as box:
        result = box.delete_records(requests)
    if args.json:
        runs.show(result, args)
        return 0
    output.line("Executing records delete operation", "Records delete operation completed:")
    for event in result.events:
        output.line(f"partition: {event.topic}-{event.partition}\tlow_watermark: {event.offset}")
    return 0


def _requests(data: bytes) -> list[tuple[str, int | None, int]]:
    try:
        listed = json.loads(decode_text(data))["partitions"]
    except json.JSONDecodeError as error:
        raise FormatError(f"not JSON ({error.msg})", line=error.lineno) from None
    except (KeyError, TypeError, ValueError, RecursionError):
        listed = None
    if not listed or not isinstance(listed, list):
        raise FormatError('expected {"partitions": [{"topic": "orders", "partition": 0, "offset": 10}], "version": 1}')
    rows = [_request(row, f"partitions[{number}]") for number, row in enumerate(listed)]
    if len({(topic, partition) for topic, partition, _ in rows}) < len(rows):
        raise FormatError("a partition is listed twice")
    return rows


def _request(row: object, name: str) -> tuple[str, int | None, int]:
    if not isinstance(row, dict) or not isinstance(row.get("topic"), str):
        raise FormatError(f'{name} needs a "topic"')
    try:
        partition, offset = (whole_number(row.get(field), field) for field in ("partition", "offset"))
    except ValueError as error:
        raise FormatError(f"{name}: {error}") from None
    if partition is None or offset is None:
        raise FormatError(f'{name} needs a "partition" and an "offset"')
    return row["topic"], partition, offset
