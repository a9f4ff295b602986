"""`segscope topics`: kafka-topics.sh. It describes any PATH, and changes only a sandbox."""

import argparse
import re
from collections.abc import Iterator
from typing import Any

from inspector.cli import flags, given_settings, options, output, runs
from segments.disk.metadata import NO_TOPIC
from segments.disk.sandbox import SandboxRun
from segments.engine.sandbox import Sandbox
from segments.errors import SegscopeError
from segments.insight.settings import text as settings_text
from segments.insight.settings.sources import Settings
from segments.insight.topics import (
    PartitionInfo,
    TopicInfo,
    describe_topics,
    matching,
    no_such_topic,
    partition_line,
    select_topics,
    topic_line,
)

_TROUBLES = ("under-replicated", "unavailable", "under-min-isr", "at-min-isr")
# Each of these flags is refused with any other action, as Kafka refuses it.
_ONLY_WITH = {
    "partitions": ("create", "alter"),
    "replication_factor": ("create",),
    "replica_assignment": ("create",),
    "config": ("create", "alter"),
    "delete_config": ("alter",),
    "if_not_exists": ("create",),
    "if_exists": ("describe", "alter", "delete"),
    "topic_id": ("describe",),
}
_COLLISION_WARNING = (
    "WARNING: Due to limitations in metric names, topics with a period ('.') or underscore ('_') could collide. "
    "To avoid issues it is best to use either, but not both."
)


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_path(parser)
    actions = parser.add_mutually_exclusive_group(required=True)
    for action in ("list", "describe", "create", "alter", "delete"):
        explanation = f"{action} topics" + ("" if action in ("list", "describe") else ", in a sandbox")
        actions.add_argument(f"--{action}", dest="action", action="store_const", const=action, help=explanation)
    parser.add_argument("--topic", help="a name; except with --create, a regular expression")
    parser.add_argument("--topic-id", metavar="ID", help="describe the topic with this id")
    parser.add_argument("--partitions", type=flags.at_least(1), metavar="N", help="with --alter, the new total")
    parser.add_argument("--replication-factor", type=flags.at_least(1), metavar="N")
    parser.add_argument("--replica-assignment", metavar="1:2,2:3", help="each partition's brokers")
    parser.add_argument("--config", action="append", metavar="K=V", help="a topic setting; may be repeated")
    parser.add_argument("--delete-config", action="append", metavar="K", help="remove a topic setting")
    parser.add_argument("--if-exists", action="store_true", help="a missing topic is no error")
    parser.add_argument("--if-not-exists", action="store_true", help="an existing topic is no error")
    parser.add_argument("--exclude-internal", action="store_true", help="leave out Kafka's own topics")
    parser.add_argument("--topics-with-overrides", action="store_true", help="only topics with settings, in one line")
    for trouble in _TROUBLES:
        flag, explanation = f"--{trouble}-partitions", "describe only such partitions"
        parser.add_argument(flag, dest="troubles", action="append_const", const=trouble, help=explanation)
    flags.add(parser, "--settings", "--json")


def run(args: argparse.Namespace) -> int:
    for name, actions in _ONLY_WITH.items():
        if getattr(args, name) and args.action not in actions:
            allowed = " or ".join(f"--{action}" for action in actions)
            raise SegscopeError("usage", f"--{name.replace('_', '-')} goes only with {allowed}.")
    if args.action in ("list", "describe"):
        _report(args)
    elif args.topic is None:
        raise SegscopeError("usage", f"--{args.action} needs --topic.")
    else:
        _change(args)
    return 0


def _report(args: argparse.Namespace) -> None:
    settings = Settings(options.inventory(args).one_cluster(), given_settings.pasted(args))
    known = describe_topics(settings, NO_TOPIC)
    if args.topic_id:
        topics = [topic for topic in known.values() if topic.id == args.topic_id]
        if not topics and not args.if_exists:
            raise SegscopeError("unknown-topic", f"No topic has the id {args.topic_id}.")
    elif args.action == "list" or args.if_exists:
        topics = [known[name] for name in matching(known, args.topic)]
    else:
        topics = select_topics(known, args.topic)
    topics = [topic for topic in topics if not (args.exclude_internal and topic.internal)]
    if topics and (args.json or args.action == "describe"):
        known = describe_topics(settings, None if topics[1:] else topics[0].name)
        topics = [known[topic.name] for topic in topics if topic.name in known]

    if args.json:
        output.print_json({"topics": [_as_json(*each) for each in _described(args, settings, topics)]})
    elif args.action == "list":
        for topic in topics:
            output.line(topic.name)
    else:
        for topic, configs, partitions in _described(args, settings, topics):
            if not args.troubles:
                output.line(topic_line(topic, configs))
            for partition in partitions:
                output.line(partition_line(topic, partition))
    if args.action == "describe":
        if any(topic.known_from == "folders" for topic in topics):
            output.note("only the partitions and replicas whose folders are at hand are counted.")
        output.note(*dict.fromkeys(filter(None, (settings.caveat(topic.name) for topic in topics))))


def _described(
    args: argparse.Namespace, settings: Settings, topics: list[TopicInfo]
) -> Iterator[tuple[TopicInfo, dict[str, str | None], list[PartitionInfo]]]:
    for topic in topics:
        configs = settings_text.listed_configs(settings.of_topic(topic.name))
        partitions = list(topic.partitions)
        if args.troubles:
            least = settings.log_config(topic.name).min_insync_replicas
            partitions = [each for each in partitions if any(each.has_trouble(t, least) for t in args.troubles)]
        if (configs or not args.topics_with_overrides) and (partitions or not args.troubles):
            yield topic, configs, [] if args.topics_with_overrides else partitions


def _as_json(topic: TopicInfo, configs: dict[str, str | None], partitions: list[PartitionInfo]) -> dict[str, Any]:
    return {
        "topic": topic.name,
        "topic_id": topic.id,
        "known_from": topic.known_from,
        "partition_count": topic.partition_count,
        "replication_factor": topic.replication_factor,
        "configs": configs,
        "partitions": partitions,
    }


def _change(args: argparse.Namespace) -> None:
    configs = given_settings.pairs("--config", args.config or ())
    removed = given_settings.keys(args.delete_config or ())
    if args.action == "alter" and not (configs or removed or args.partitions):
        raise SegscopeError("usage", "--alter needs --partitions, --config or --delete-config.")
    with runs.sandbox(args) as box:
        existing = [topic.name for topic in box.state.topics]
        if args.action == "create":
            done = [] if args.if_not_exists and args.topic in existing else [_create(box, args, configs)]
        elif not (names := matching(existing, args.topic)) and not args.if_exists:
            raise no_such_topic(args.topic, existing)
        elif args.action == "delete":
            done = [box.delete_topic(name) for name in names]
        else:
            done = [box.alter_topic(name, configs, removed, args.partitions) for name in names]
    if args.json:
        runs.print_json(done, box.root)
    elif args.action != "create":
        for each in done:
            output.tell(each.summary)  # Kafka prints nothing
    elif done:
        if re.search(r"[._]", args.topic):
            output.line(_COLLISION_WARNING)
        output.line(f"Created topic {args.topic}.")


def _create(box: Sandbox, args: argparse.Namespace, configs: dict[str, str]) -> SandboxRun:
    assignment = None
    if args.replica_assignment:
        text = "".join(args.replica_assignment.split())
        if args.partitions or args.replication_factor:
            raise SegscopeError("usage", "--replica-assignment replaces --partitions and --replication-factor.")
        if not re.fullmatch(r"[0-9]{1,9}([:,][0-9]{1,9})*", text):
            raise SegscopeError("usage", "--replica-assignment takes broker ids such as 1:2,2:3.")
        assignment = [[int(broker) for broker in replicas.split(":")] for replicas in text.split(",")]
    return box.create_topic(args.topic, args.partitions, args.replication_factor, configs, assignment)
