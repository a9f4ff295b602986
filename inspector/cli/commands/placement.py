"""`segscope placement`: the placement and assignment calculator, or with a PATH, a cluster's actual placement."""

import argparse

from inspector.cli import flags, given_settings, options, output
from segments.errors import SegscopeError
from segments.format.properties import to_list
from segments.insight.groups.report import describe_groups
from segments.insight.placement import (
    EXAMPLE,
    GroupLayout,
    ReplicaLayout,
    RuleComparison,
    actual_assignment,
    actual_placement,
    compare_rules,
)
from segments.insight.settings.sources import Settings
from segments.insight.topics import describe_topics, select_topics


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_path(parser)
    for name, default in EXAMPLE.items():
        least = flags.at_least(0 if name == "consumers" else 1)
        parser.add_argument(f"--{name.replace('_', '-')}", type=least, metavar="N", help=f"default: {default}")
    parser.add_argument("--racks", metavar="A,B", help="racks, which the brokers take in turn")
    parser.add_argument("--topic", help="with a PATH, only these topics (a regular expression)")
    parser.add_argument("--group", action="append", default=[], help="with a PATH, also this group's consumers")
    flags.add(parser, "--settings", "--json")


def run(args: argparse.Namespace) -> int:
    given = {name: getattr(args, name) for name in EXAMPLE if getattr(args, name) is not None}
    calculate, describe = bool(given or args.racks), bool(args.path or args.topic or args.group)
    if calculate and describe:
        raise SegscopeError("usage", "Give a PATH for a cluster's actual placement, or counts to calculate one.")
    if describe or (not calculate and options.default_paths()):
        comparison = _actual(args)
    else:
        comparison = compare_rules(**EXAMPLE | given, racks=to_list(args.racks))
    if args.json:
        output.print_json(comparison)
        return 0
    for layout in comparison.placements:
        _print_layout(layout)
    for group in comparison.assignments:
        _print_group(group)
    return 0


def _actual(args: argparse.Namespace) -> RuleComparison:
    settings = Settings(options.inventory(args).one_cluster(), given_settings.pasted(args))
    topics = select_topics(describe_topics(settings), args.topic)
    if any(topic.known_from == "folders" for topic in topics):
        output.note("only the folders at hand tell where replicas are; leaders are unknown.")
    groups = describe_groups(settings.cluster, args.group).groups if args.group else []
    return RuleComparison((actual_placement(settings, topics),), tuple(map(actual_assignment, groups)))


def _print_layout(layout: ReplicaLayout) -> None:
    output.line(f"Placement: {layout.rule}")
    for load in layout.brokers:
        remarks = "".join(f" ({remark})" for remark in (load.rack, load.down and "down") if remark)
        replicas = sorted(load.replicas) if layout.rule == "actual" else load.replicas
        output.line(f"  b{load.broker}{remarks}: {' '.join(replica.label for replica in replicas) or 'empty'}")
    if leaders := [f"b{load.broker} {load.leaders}" for load in layout.brokers if load.leaders]:
        output.line(f"  Leaders: {', '.join(leaders)}")
    for flag in layout.flags:
        output.line(f"  ! {flag.message}")
    output.line()


def _print_group(group: GroupLayout) -> None:
    output.line(f"Assignment: {group.rule}{'' if group.group is None else f', group {group.group}'}")
    for member in group.consumers:
        output.line(f"  {member.consumer}: {' '.join(share.label for share in member.partitions) or 'idle'}")
    if not group.consumers:
        output.line("  Nobody reads.")
    for flag in group.flags:
        output.line(f"  ! {flag.message}")
    output.line()
