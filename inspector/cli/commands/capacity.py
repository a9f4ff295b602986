"""`segscope capacity`: disk use, growth, and when the disk will be full."""

import argparse
import os
from pathlib import Path

from inspector.cli import flags, given_settings, options, output
from segments import units
from segments.disk.uncached import counting_all
from segments.insight.capacity.growth import NO_PLATEAU
from segments.insight.capacity.report import LOCAL_RETENTION, Capacity, DiskUse, ReplicaUse, TopicUse, measure_capacity
from segments.insight.capacity.service_logs import Hints
from segments.insight.settings.sources import Settings
from segments.progress import OnRead
from segments.units import DAY, size

_LARGEST = 10


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_path(parser, many=True)
    parser.add_argument("--topic", help="list this topic's replicas in place of the largest")
    explanation = "as if this topic or broker setting were in force; may be repeated"
    parser.add_argument("--config", action="append", default=[], metavar="K=V", help=explanation)
    explanation = "ask what tiered storage would take off the disks with this local retention (default: 1d)"
    parser.add_argument("--local-retention", type=flags.duration, metavar="DURATION", help=explanation)
    flags.add(parser, "--settings", "--remote", "--threads", "--max-read-rate", "--now", "--json")


def run(args: argparse.Namespace) -> int:
    with options.reading(args, "Measuring") as progress:
        report = _measure(args, counting_all(progress))
    if args.json:
        output.print_json(report, partitions=report.partitions)
        return 0
    _print_disks(report)
    _print_topics(report)
    _print_replicas(report, args.topic)
    _print_service_logs(report)
    output.caveats(report.incomplete_because, report.notes)
    return 0


def _measure(args: argparse.Namespace, on_read: OnRead) -> Capacity:
    inventory = options.inventory(args)
    cluster = inventory.one_cluster(args.topic)
    settings = Settings(cluster, given_settings.pasted(args), given_settings.pairs("--config", args.config))
    pretended = int(settings.what_if.get("local.retention.ms", -1))
    asked = pretended if args.local_retention is None else args.local_retention
    variable = os.environ.get("LOG_DIR")
    return measure_capacity(
        settings,
        options.now(args, cluster),
        local_retention_ms=LOCAL_RETENTION if asked < 0 else asked,
        hints=Hints(inventory.paths, Path(os.path.abspath(variable)) if variable else None, ask_brokers=True),
        threads=args.threads,
        on_read=on_read,
    )


def _print_disks(report: Capacity) -> None:
    heads = ["Broker", "Log dir", "Segments", "Log", "On disk", "A day", "Levels off at", "Free", "Full in"]
    rows = [
        [disk.broker, disk.log_dir, *_amounts(disk), _size(disk.levels_off_at), _size(disk.free_bytes), _full_in(disk)]
        for disk in report.disks
    ]
    output.table(heads, rows, right=heads[3:])
    if len(report.brokers) > 1:
        output.line(f"The fullest broker holds {report.broker_skew:.0%} more than the mean.")
    for broker in report.brokers:
        if broker.disk_skew:
            output.line(f"Broker {broker.broker}'s fullest log dir holds {broker.disk_skew:.0%} more than its mean.")


def _print_topics(report: Capacity) -> None:
    heads = ["Topic", "Replicas", "Segments", "Log", "On disk", "A day", "Levels off at", "Compression"]
    heads += ["Skew", "Cleaner lag", "To tier"]
    rows = [
        [
            *(use.topic, use.replicas, *_amounts(use), _level(use), _ratio(use), f"{use.skew:.0%}"),
            *(_cleaner_lag(use, report.now), _size(use.tierable_bytes or None)),
        ]
        for use in report.topics
    ]
    if report.remote_bytes is not None:
        heads.append("Remote")
        rows = [[*row, _size(use.remote_bytes or None)] for row, use in zip(rows, report.topics, strict=True)]
    output.line()
    output.table(heads, rows, right=heads[3:])
    if report.remote_bytes is not None:
        output.line(f"Remote storage holds {size(report.remote_bytes)} of these partitions' logs.")
    output.line(
        f"With tiered storage and a local retention of {units.duration(report.local_retention_ms)}, "
        f"{size(report.tierable_bytes)} would leave these disks."
    )


def _print_replicas(report: Capacity, topic: str | None) -> None:
    uses = [use for use in report.partitions if use.topic == topic]
    uses = uses or sorted(report.partitions, key=lambda use: -use.log_bytes)[:_LARGEST]
    heads = ["Partition" if topic else "Largest", "Broker", "Segments", "Log", "On disk", "A day", "Levels off at"]
    rows = [[f"{use.topic}-{use.partition}", use.broker, *_amounts(use), _level(use)] for use in uses]
    output.line()
    output.table(heads, rows, right=heads[3:])


def _print_service_logs(report: Capacity) -> None:
    for place in report.service_logs:
        disk = ", on the same disk as the data" if place.shares_disk else ""
        output.line("", f"Service logs in {place.path} ({place.found_by}{disk}): {size(place.size)}")
        if place.log4j:
            output.line(f"Settings: {place.log4j}")
        removed = {True: "yes", False: "never", None: "unknown"}
        rows = [[log.name, log.files, size(log.size), removed[log.removed], log.reason] for log in place.logs]
        output.table(["Log", "Files", "Size", "Removed", "Why"], rows, right=["Size"])
    if not report.service_logs:
        output.line("", "No service logs were found. Give the Kafka home as PATH, or set LOG_DIR.")


def _amounts(use: DiskUse | TopicUse | ReplicaUse) -> list[object]:
    return [use.segments, size(use.log_bytes), size(use.disk_bytes), _size(use.growth_per_day)]


def _size(count: int | None) -> str | None:
    return None if count is None else size(count)


def _level(use: TopicUse | ReplicaUse) -> str:
    return NO_PLATEAU[use.limited_by] if use.levels_off_at is None else f"{size(use.levels_off_at)} ({use.limited_by})"


def _cleaner_lag(use: TopicUse, now: int) -> str | None:
    if use.uncleaned_since is None:
        return None
    return f"{size(use.uncleaned_bytes)}, {units.duration(max(now - use.uncleaned_since, 0))}"


def _ratio(use: TopicUse) -> str | None:
    return None if use.compression_ratio is None else f"{use.compression_ratio:.1f}×"


def _full_in(disk: DiskUse) -> str:
    if disk.days_until_full is not None:
        return units.duration(disk.days_until_full * DAY)
    return disk.fills
