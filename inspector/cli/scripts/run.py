"""Runs a command as Kafka's script would: with its other flags, and with its defaults where they differ."""

import argparse
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from inspector.cli import flags, options, output, runs
from inspector.cli.parser import Parser
from inspector.cli.scripts import place
from segments.disk.sandbox import read_state
from segments.disk.sandbox_root import enclosing_sandbox
from segments.engine.lines import read_lines
from segments.engine.record_input import READER_PROPERTIES
from segments.engine.sandbox import open_sandbox

# Flags of Kafka's tools, from 0.8 on, that concern only the network. They leave no trace on a disk.
_NETWORK = {
    "topics": "--command-config --partition-size-limit-per-response",
    "configs": "--command-config --zk-tls-config-file",
    "groups": "--command-config --timeout",
    "delete-records": "--command-config",
    "offsets": "--command-config --max-wait-ms",
    "produce": "--timeout --max-block-ms --max-memory-bytes --message-send-max-retries --metadata-expiry-ms "
    "--request-timeout-ms --retry-backoff-ms --socket-buffer-size",
}


def run_script(name: str, command: ModuleType, parser: Parser, arguments: list[str]) -> int:
    """`command` is the module of the command `name`, and has given `parser` its flags."""
    _add_flags(name, parser)
    # Kafka's tools take a flag with one dash too.
    args = parser.parse([f"-{word}" if parser.has_flag(f"-{word}") else word for word in arguments])
    if name == "dump":
        args.files = place.files_in_sandbox(args.files)
        return int(command.run(args))

    in_tutorial = not args.path and not options.default_paths()
    if in_tutorial:
        place.prepare_tutorial()
        args.path = place.tutorial()
    what = "the tutorial sandbox, " if in_tutorial else ""
    output.note(f"Segscope connects to nothing. This line acts on {what}{', '.join(map(str, options.paths(args)))}")
    if name == "produce":
        return _console_producer(command, args)
    if name == "perf" and args.warmup_records:
        output.note("--warmup-records is ignored: the summary covers all records, and there is no second one.")
    if name == "read":
        _as_console_consumer(args)
    return place.patiently(lambda: int(command.run(args)))


def _add_flags(name: str, parser: Parser) -> None:
    def add(*names: str, **details: object) -> None:
        parser.add_argument(*names, help=argparse.SUPPRESS, **details)  # type: ignore[arg-type]

    if name != "dump":
        add(*flags.SERVERS, *_NETWORK.get(name, "").split(), dest="ignored")
    if name in ("topics", "configs"):
        add("--force", "--disable-rack-aware", action="store_true")
    if name == "topics":
        add("--partition", dest="partitions", type=flags.at_least(1))  # these two are from the quickstart of 0.8
        add("--replica", dest="replication_factor", type=flags.at_least(1))
    elif name == "perf":
        add("--warmup-records", type=flags.at_least(0))
    elif name == "offsets":
        add("--offsets", choices=["1"])
    elif name == "produce":
        add("--reader-config", type=Path)
    elif name == "read":
        add("--consumer.config", "--command-config", dest="consumer_config", type=Path)
        add("--formatter-config", type=Path)
        for part in ("key", "value"):
            add(f"--{part}-deserializer", dest="property", action="append", type=f"{part}.deserializer={{}}".format)


def _words(properties: dict[str, str]) -> list[str]:
    return [f"{name}={value}" for name, value in properties.items()]


def _console_producer(produce: ModuleType, args: argparse.Namespace) -> int:
    """Kafka's console producer is idempotent, passes over properties that it does not know, and prints nothing."""
    reader = runs.properties(args.reader_config, args.property, "--property")
    for name in sorted(reader.keys() - READER_PROPERTIES):
        output.note(f"the property {name} is ignored. These are known: {', '.join(READER_PROPERTIES)}.")
        del reader[name]
    args.property = _words(reader)
    args.idempotent |= args.request_required_acks in ("all", "-1")
    if args.input or args.json or args.abort_hanging is not None:
        return place.patiently(lambda: int(produce.run(args)))
    if not sys.stdin.isatty():
        done = place.patiently(lambda: produce.write(args, read_lines(sys.stdin.fileno()), "standard input"))
        output.tell(done.summary)
        return 0
    # Each typed line is a run of its own, so that the sandbox is free for other terminals in between.
    lines = (line for line in read_lines(sys.stdin.fileno()) if line is not None)
    with suppress(KeyboardInterrupt, StopIteration):
        while True:
            print(">", end="", flush=True)
            typed = [next(lines)]
            if args.path == place.tutorial():
                place.prepare_tutorial()
            place.patiently(lambda: produce.write(args, typed, None))  # noqa: B023
    print()
    return 0


def _as_console_consumer(args: argparse.Namespace) -> None:
    """Kafka's console consumer starts at the log end, waits for more, and may create its topic."""
    consumer = runs.properties(args.consumer_config, args.consumer_property, "--consumer-property")
    args.consumer_property = _words(consumer)
    args.property = _words(runs.properties(args.formatter_config, args.property, "--property"))
    args.print_total = True
    from_start = args.from_beginning or consumer.get("auto.offset.reset") in ("earliest", "smallest")
    if not from_start and args.offset is None and args.since is None:
        args.offset = "latest"
    # `--from-beginning > file` would never end, so there the log end is the end.
    has_limit = args.timeout_ms is not None or args.max_messages not in (None, -1)
    args.follow |= has_limit or args.offset == "latest" or sys.stdout.isatty()

    root = enclosing_sandbox(options.paths(args)[0])
    if root and args.topic and consumer.get("allow.auto.create.topics") != "false":
        place.patiently(lambda: _auto_create(root, args.topic))


def _auto_create(root: Path, topic: str) -> None:
    state = read_state(root)
    if not state.topic(topic) and state.static_configs.get("auto.create.topics.enable") == "true":
        with open_sandbox(root) as box:
            if not box.state.topic(topic):
                output.note(box.create_topic(topic).summary)
