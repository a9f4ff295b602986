"""`segscope groups`: kafka-consumer-groups and kafka-share-groups, from the files."""

import argparse
from collections.abc import Iterable, Iterator, Mapping, Sequence
from heapq import merge
from itertools import groupby
from operator import attrgetter

from inspector.cli import flags, options, output
from inspector.serialize import pick
from segments import units
from segments.insight.groups.positions import WARNINGS, Position
from segments.insight.groups.report import GroupInfo, GroupsReport, bytes_to_read, describe_groups
from segments.progress import counting


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_path(parser, many=True)
    parser.add_argument("--group", action="append", default=[], help="only this group; may be repeated")
    parser.add_argument("--topic", help="only offsets in this topic")
    parser.add_argument("--describe", action="store_true", help="describe the groups (the default)")
    parser.add_argument("--offsets", action="store_true", help="committed offsets and lag (the default)")
    parser.add_argument("--all-groups", action="store_true", help="every group (the default)")
    parser.add_argument("--list", action="store_true", help="only the groups' names")
    parser.add_argument("--members", action="store_true", help="members and their assignments")
    parser.add_argument("--state", action="store_true", help="each group's state and coordinator")
    parser.add_argument("--type", action="store_true", help="each group's type: classic, consumer, share or streams")
    parser.add_argument("--usage", action="store_true", help="which groups fill __consumer_offsets")
    parser.add_argument("--verbose", action="store_true", help="also the log start, and the age of each commit")
    flags.add(parser, "--threads", "--max-read-rate", "--now", "--json")


def run(args: argparse.Namespace) -> int:
    with options.reading(args, "Reading the coordinators' logs") as progress:
        cluster = options.inventory(args).one_cluster()
        now, on_read = options.now(args, cluster), counting(progress, bytes_to_read(cluster, args.group))
        report = describe_groups(cluster, args.group, args.topic, on_read, now, args.threads)
    if args.json:
        lists = pick(report, "offsets", "uncommitted", "groups", "usage")
        output.print_json(report, **{name: rows for name, rows in lists.items() if rows})
        return 0
    if args.list:
        _list(report, args)
    else:
        if args.offsets or not (args.members or args.state or args.type or args.usage):
            _offsets(report, now if args.verbose else None)
        if args.members:
            _members(report)
        if args.state or args.type:
            _states(report)
    if args.usage:
        _usage(report)
    for each in report.stuck:
        where = f"offset {each.committed_offset} of {each.topic}-{each.partition}"
        output.tell(f"warning: {each.group} is stuck at {where}. {each.message}")
        if each.command:
            output.tell(f"  {each.command}")
    if not report.groups:
        output.tell("No groups were found." if report.complete else "No groups were found in what could be read.")
    if doubtful := [group.group for group in report.groups if not group.complete]:
        output.tell(f"warning: {units.names_text(doubtful)}: newer commits may lie in damage, so the lag may be lower.")
    output.caveats(report.incomplete_because, report.notes)
    return 0


def _table(columns: Mapping[str, int | None], rows: Iterable[Sequence[object]]) -> None:
    """Print a table as Kafka does: flush left, and each column at least as wide as `columns` says.

    A column whose width is None is left out.
    """
    cells, needed = output.measure(columns, rows)
    widths = enumerate(zip(columns.values(), needed, strict=True))
    line = " ".join(f"{{{at}:<{max(least, need)}}}" for at, (least, need) in widths if least is not None)
    print("\n".join([line.format(*row).rstrip() for row in cells]))


def _list(report: GroupsReport, args: argparse.Namespace) -> None:
    if not (args.type or args.state):
        for group in report.groups:
            output.line(group.group)
        return
    shown = {"GROUP": 25, "TYPE": 20 if args.type else None, "STATE": 20 if args.state else None}
    _table(shown, ([group.group, group.type.title(), group.state] for group in report.groups))


def _offsets(report: GroupsReport, now: int | None) -> None:
    members = {(group.group, member.member_id): member for group in report.groups for member in group.members}
    heads = "GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG CONSUMER-ID HOST CLIENT-ID"
    heads += "" if now is None else " LOG-START-OFFSET COMMIT-AGE"
    columns = dict.fromkeys(heads.split(), 15) | {"PARTITION": 10}

    def positions() -> Iterator[Position]:
        return iter(merge(report.offsets, report.uncommitted, key=attrgetter("group", "topic", "partition")))

    def cells(row: Position) -> Sequence[object]:
        member = members.get((row.group, row.member_id or ""))
        found = (*row[:6], row.member_id, member and member.host, member and member.client_id)
        if now is None:
            return found
        return *found, row.log_start_offset, row.committed_at and units.duration(max(0, now - row.committed_at))

    has_remarks = False
    for _, of_group in groupby(positions(), key=attrgetter("group")):
        rows = list(of_group)
        has_remarks = has_remarks or any(map(_has_remark, rows))
        print()
        _table(columns, map(cells, rows))
    for row in filter(_has_remark, positions()) if has_remarks else ():
        where = f"{row.group}, {row.topic}-{row.partition}"
        if row.warning and row.warning != "partition-not-here":
            start = f" (log start: {row.log_start_offset})" if row.warning == "below-log-start" else ""
            output.tell(f"warning: {where}: {WARNINGS[row.warning]}{start}")
        if row.pending_offset is not None:
            output.note(f"{where}: a commit of {row.pending_offset} is in an open transaction, and does not count.")


def _has_remark(row: Position) -> bool:
    return row.has_warning or row.pending_offset is not None


def _states(report: GroupsReport) -> None:
    def coordinator(group: GroupInfo) -> str | None:
        return None if group.coordinator is None else f"{group.coordinator_address or '-'}  ({group.coordinator})"

    columns = {"GROUP": 15, "COORDINATOR (ID)": 25, "ASSIGNMENT-STRATEGY": 20, "STATE": 20, "#MEMBERS": 10, "TYPE": 10}
    print()
    _table(
        columns | {"LAG": 0},
        ([g.group, coordinator(g), g.assignor, g.state, len(g.members), g.type.title(), g.lag] for g in report.groups),
    )


def _members(report: GroupsReport) -> None:
    members = [(group.group, member) for group in report.groups for member in group.members]
    static = any(member.instance_id for _, member in members)
    heads = ["GROUP", "CONSUMER-ID", "GROUP-INSTANCE-ID", "HOST", "CLIENT-ID", "#PARTITIONS", "ASSIGNMENT"]
    print()
    _table(
        dict.fromkeys(heads, 15) | {"GROUP-INSTANCE-ID": 15 if static else None},
        (
            [
                *(group, member.member_id, member.instance_id, member.host, member.client_id),
                sum(len(each.partitions) for each in member.assignment),
                ";".join(f"{each.topic}:{','.join(map(str, each.partitions))}" for each in member.assignment) or None,
            ]
            for group, member in members
        ),
    )


def _usage(report: GroupsReport) -> None:
    print()
    output.table(
        ["GROUP", "OFFSETS-PARTITION", "RECORDS", "SIZE", "COMPACTION-FREES", "DELETED"],
        (
            [
                *(each.group, each.partition, each.records),
                *(units.size(each.bytes), units.size(each.compactable_bytes), "yes" if each.deleted else None),
            ]
            for each in report.usage
        ),
        right=["SIZE", "COMPACTION-FREES"],
    )
