"""`segscope configs`: kafka-configs.sh, for topics and brokers. It describes any PATH, and changes only a sandbox."""

import argparse
from collections.abc import Iterator
from typing import NamedTuple

from inspector.cli import flags, given_settings, options, output, runs
from segments.disk.metadata import NO_TOPIC
from segments.errors import FormatError, SegscopeError
from segments.format.properties import parse_properties
from segments.insight.settings.sources import Settings
from segments.insight.settings.text import setting_line, settings_json
from segments.insight.topics import describe_topics, no_such_topic
from segments.policy.config.effective import Setting


class Entity(NamedTuple):
    """A topic or a broker. With neither a name nor `default`, it stands for all of its type."""

    type: str
    name: str | None = None
    default: bool = False


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_path(parser, narrow=False)
    flags.add(parser, "--cluster")
    actions = parser.add_mutually_exclusive_group(required=True)
    actions.add_argument("--describe", action="store_true", help="show settings, their sources and what they override")
    actions.add_argument("--alter", action="store_true", help="change settings, in a sandbox")
    parser.add_argument("--entity-type", metavar="topics|brokers")
    parser.add_argument("--entity-name", metavar="NAME", help="a topic's name or a broker's id")
    parser.add_argument("--entity-default", action="store_true", help="the dynamic default of all brokers")
    parser.add_argument("--topic", help="short for --entity-type topics --entity-name")
    explanation = "short for --entity-type brokers --entity-name; beside a topic, whose view to describe"
    parser.add_argument("--broker", dest="broker_id", metavar="ID", help=explanation)
    parser.add_argument(
        "--broker-defaults", action="store_true", help="short for --entity-type brokers --entity-default"
    )
    parser.add_argument("--all", action="store_true", help="also the settings that are inherited or at their default")
    parser.add_argument("--add-config", action="append", default=[], metavar="K=V,K=[V,V]")
    parser.add_argument("--add-config-file", metavar="FILE", help="settings to add, as a properties file")
    parser.add_argument("--delete-config", action="append", default=[], metavar="K,K")
    parser.add_argument("--static", action="store_true", help="change the server.properties of a sandbox's brokers")
    flags.add(parser, "--settings", "--show-secrets", "--json")


def run(args: argparse.Namespace) -> int:
    entity = _entity(args)
    if args.alter:
        _alter(args, entity)
    elif args.add_config or args.add_config_file or args.delete_config or args.static:
        raise SegscopeError("usage", "--add-config, --add-config-file, --delete-config and --static go with --alter.")
    else:
        _describe(args, entity)
    return 0


def _entity(args: argparse.Namespace) -> Entity:
    if args.entity_type is not None:
        kind = args.entity_type.removesuffix("s") + "s"
        if kind not in ("topics", "brokers"):
            raise SegscopeError("usage", f"--entity-type is topics or brokers; {args.entity_type!r} is not storage.")
    elif args.topic is not None or args.broker_id is not None or args.broker_defaults or args.static:
        kind = "brokers" if args.topic is None else "topics"
    else:
        raise SegscopeError("usage", "Say whose settings: --entity-type topics or brokers, or --topic or --broker.")
    short_name = args.topic if kind == "topics" else args.broker_id
    name = short_name if args.entity_name is None else args.entity_name
    default = args.entity_default or args.broker_defaults
    if default and (kind == "topics" or name is not None):
        raise SegscopeError("usage", "--entity-default goes with --entity-type brokers, and with no --entity-name.")
    return Entity(kind, name, default)


def _broker_id(name: str | None) -> int | None:
    if name is not None and not (name.isascii() and name.isdigit() and len(name) < 11):
        raise SegscopeError("usage", f"A broker's entity name is its id, a whole number, not {name!r}.")
    return None if name is None else int(name)


def _describe(args: argparse.Namespace, entity: Entity) -> None:
    inventory = options.inventory(args)
    several = entity.type == "topics" and len(inventory.clusters) > 1
    cluster = inventory.one_cluster(entity.name if several else None)
    settings = Settings(cluster, given_settings.pasted(args), show_secrets=args.show_secrets)
    found = list(_topics(settings, entity, args) if entity.type == "topics" else _brokers(settings, entity))
    if args.json:
        described = [
            {"entity_type": each.type, "entity_name": each.name, "configs": settings_json(values)}
            for each, values, _ in found
        ]
        output.print_json(described[0] if entity.name is not None or entity.default else {"entities": described})
    else:
        for each, values, _ in found:
            _print_settings(each, values, inherited_too=args.all)
    output.note(*dict.fromkeys(filter(None, (caveat for _, _, caveat in found))))


def _print_settings(entity: Entity, values: dict[str, Setting], *, inherited_too: bool) -> None:
    if entity.default:
        heading, own = "Default configs for brokers in the cluster are:", "cluster"
    else:
        own = entity.type.removesuffix("s")
        heading = f"{'All' if inherited_too else 'Dynamic'} configs for {own} {entity.name} are:"
    output.line(heading)
    for setting in values.values():
        if inherited_too or (setting.origins and setting.origins[0].source == own):
            output.line(setting_line(setting))


Described = Iterator[tuple[Entity, dict[str, Setting], str | None]]


def _topics(settings: Settings, entity: Entity, args: argparse.Namespace) -> Described:
    known = sorted({*describe_topics(settings, NO_TOPIC), *settings.pasted.topics})
    if entity.name is not None and entity.name not in known:
        raise no_such_topic(entity.name, known)
    broker = _known_broker(settings, args.broker_id)
    for name in known if entity.name is None else [entity.name]:
        yield Entity("topics", name), settings.of_topic(name, broker), settings.caveat(name, broker)


def _brokers(settings: Settings, entity: Entity) -> Described:
    if not entity.default:
        for broker in settings.broker_ids if entity.name is None else [_known_broker(settings, entity.name)]:
            yield Entity("brokers", str(broker)), settings.of_broker(broker), settings.caveat(None, broker)
    if entity.name is None:
        yield Entity("brokers", default=True), settings.cluster_defaults(), settings.caveat()


def _known_broker(settings: Settings, name: str | None) -> int | None:
    broker = _broker_id(name)
    return None if broker is None else settings.check_broker(broker)


def _alter(args: argparse.Namespace, entity: Entity) -> None:
    values = _from_file(args.add_config_file) | given_settings.pairs("--add-config", args.add_config)
    removed = given_settings.keys(args.delete_config)
    if not values and not removed:
        raise SegscopeError("usage", "--alter needs --add-config, --add-config-file or --delete-config.")
    if args.static and entity.type == "topics":
        raise SegscopeError("usage", "--static changes the brokers' server.properties, not a topic.")
    if entity.name is None and not entity.default and not args.static:
        raise SegscopeError("usage", "--alter needs --entity-name, or for all brokers --entity-default.")
    with runs.sandbox(args) as box:
        if entity.type == "topics" and entity.name is not None:
            done, what = box.alter_topic(entity.name, values, removed), f"config for topic {entity.name}"
        elif args.static:
            done, what = box.alter_broker(None, values, removed, static=True), "server.properties of every broker"
        else:
            done = box.alter_broker(_broker_id(entity.name), values, removed)
            what = "default config for brokers in the cluster" if entity.default else f"config for broker {entity.name}"
    if args.json:
        runs.print_json([done], box.root)
    else:
        output.line(f"Completed updating {what}.")
        output.note(*(event.message for event in done.events if event.kind == "no-effect"))


def _from_file(name: str | None) -> dict[str, str]:
    try:
        return {} if name is None else parse_properties(given_settings.read_text_file(name)).values
    except FormatError as error:
        raise error.in_file(name) from None
