"""`segscope groups`: kafka-consumer-groups and kafka-share-groups, from the files."""

import argparse

from inspector.cli import options, output
from inspector.cli.counting import counting
from segments.insight.groups import GroupsReport, bytes_to_read, describe_groups
from segments.insight.groups_positions import WARNINGS
from segments.policy import wording


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_path(parser, many=True)
    parser.add_argument("--group", action="append", default=[], help="only this group; may be repeated")
    parser.add_argument("--topic", help="only offsets in this topic")
    parser.add_argument("--describe", "--offsets", action="store_true", help="committed offsets and lag (the default)")
    parser.add_argument("--all-groups", action="store_true", help="every group (the default)")
    parser.add_argument("--list", action="store_true", help="only the groups' names")
    parser.add_argument("--members", action="store_true", help="members and their assignments")
    parser.add_argument("--state", "--type", action="store_true", help="each group's type, state and coordinator")
    parser.add_argument("--usage", action="store_true", help="which groups fill __consumer_offsets")
    parser.add_argument("--verbose", action="store_true", help="also the log start, and the age of each commit")
    options.add_now(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    cluster = options.site(args).one_cluster()
    with output.Progress("Reading the coordinators' logs") as progress:
        report = describe_groups(cluster, args.group, args.topic, counting(progress, bytes_to_read(cluster)))
    if args.json:
        output.print_json(report)
        return 0
    chosen = [
        show for show, wanted in ((_states, args.state), (_members, args.members), (_usage, args.usage)) if wanted
    ]
    for number, show in enumerate(chosen):
        print(end="\n" * bool(number))
        show(report)
    if args.list and not chosen:
        for group in report.groups:
            output.line(group.group)
    elif not chosen:
        _offsets(report, options.now(args, cluster) if args.verbose else None)
    if not report.groups:
        output.note("No groups were found.")
    for note in report.notes:
        output.note(f"note: {note.message}")
    return 0


def _offsets(report: GroupsReport, now: int | None) -> None:
    members = {(group.group, member.member_id): member for group in report.groups for member in group.members}
    positions = sorted(report.offsets + report.uncommitted, key=lambda row: row[:3])
    heads = "GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG CONSUMER-ID HOST CLIENT-ID"
    rows = []
    for row in positions:
        member = members.get((row.group, row.member_id or ""))
        cells = [*row[:6], row.member_id, member and member.host, member and member.client_id]
        if now is not None:
            cells += [row.log_start_offset, row.committed_at and wording.duration(max(0, now - row.committed_at))]
        rows.append(cells)
    if report.groups:
        output.table((heads if now is None else f"{heads} LOG-START-OFFSET COMMIT-AGE").split(), rows)
    for row in positions:
        where = f"{row.group}, {row.topic}-{row.partition}"
        if row.warning and row.warning != "partition-not-here":
            start = f" (log start: {row.log_start_offset})" if row.warning == "below-log-start" else ""
            output.note(f"warning: {where}: {WARNINGS[row.warning]}{start}")
        if row.pending_offset is not None:
            output.note(
                f"note: {where}: a commit of {row.pending_offset} is in an open transaction, and does not count."
            )


def _states(report: GroupsReport) -> None:
    output.table(
        ["GROUP", "TYPE", "COORDINATOR (ID)", "ASSIGNMENT-STRATEGY", "STATE", "#MEMBERS", "LAG"],
        ([g.group, g.type.title(), g.coordinator, g.assignor, g.state, len(g.members), g.lag] for g in report.groups),
    )


def _members(report: GroupsReport) -> None:
    output.table(
        ["GROUP", "CONSUMER-ID", "GROUP-INSTANCE-ID", "HOST", "CLIENT-ID", "#PARTITIONS", "ASSIGNMENT"],
        (
            [
                *(group.group, member.member_id, member.instance_id, member.host, member.client_id),
                sum(len(each.partitions) for each in member.assignment),
                ";".join(f"{each.topic}:{','.join(map(str, each.partitions))}" for each in member.assignment) or None,
            ]
            for group in report.groups
            for member in group.members
        ),
    )


def _usage(report: GroupsReport) -> None:
    output.table(
        ["GROUP", "OFFSETS-PARTITION", "RECORDS", "SIZE", "COMPACTION-FREES", "DELETED"],
        (
            [*each[:3], wording.size(each.bytes), wording.size(each.compactable_bytes), "yes" if each.deleted else None]
            for each in report.usage
        ),
        right=["SIZE", "COMPACTION-FREES"],
    )
