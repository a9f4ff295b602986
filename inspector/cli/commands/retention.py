"""`segscope retention`: run a sandbox's retention check now, or with `--dry-run` explain it on any PATH."""

import argparse
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import groupby

from inspector.cli import flags, given_settings, options, output
from segments import units
from segments.disk.uncached import counting_all
from segments.errors import SegscopeError
from segments.insight.retention.blockers import Blocker
from segments.insight.retention.explainer import RetentionExplainer
from segments.insight.retention.facts import READ_BUDGET
from segments.insight.retention.report import ReplicaRetention, RetentionReport, SegmentVerdict
from segments.insight.settings.sources import Settings


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_path(parser)
    parser.add_argument("--topic", help="only this topic")
    parser.add_argument("--dry-run", action="store_true", help="say what keeps each segment, and change nothing")
    explanation = "with --dry-run: as if this topic or broker setting were in force; may be repeated"
    parser.add_argument("--config", action="append", default=[], metavar="K=V", help=explanation)
    parser.add_argument("--deep", action="store_true", help="with --dry-run: read as many segments as it takes")
    flags.add(parser, "--settings", "--remote", "--threads", "--max-read-rate", "--now", "--json")


def run(args: argparse.Namespace) -> int:
    if not args.dry_run:
        return _check_now(args)
    report = RetentionReport()
    with options.reading(args, "Reading") as progress, closing(_explain(args, report, progress)) as explained:
        replicas = _with_remote_once(explained, report)
        if args.json:
            output.print_json(report, segments=(row for replica in replicas for row in replica.segments))
        else:
            _print_text(replicas, report)
    return 0


def _explain(
    args: argparse.Namespace, report: RetentionReport, bar: output.ProgressBar
) -> Generator[ReplicaRetention, None, None]:
    """Each replica with its verdicts. Bad arguments raise at once, before the first line is printed."""
    inventory, pasted, on_read = options.inventory(args), given_settings.pasted(args), counting_all(bar)
    what_if, budget = given_settings.pairs("--config", args.config), None if args.deep else READ_BUDGET
    clusters = [cluster for cluster in inventory.clusters if args.topic is None or args.topic in cluster.topics]
    explainers = [
        RetentionExplainer(Settings(each, pasted, what_if), options.now(args, each), budget, on_read, args.threads)
        for each in clusters or [inventory.one_cluster(args.topic)]
    ]

    def replicas() -> Generator[ReplicaRetention, None, None]:
        for replica in (each for explainer in explainers for each in explainer.replicas(args.topic, report)):
            bar.clear()
            yield replica

    return replicas()


def _with_remote_once(replicas: Iterator[ReplicaRetention], report: RetentionReport) -> Iterator[ReplicaRetention]:
    """The replicas of a partition share its remote segments, so only the first keeps them. `report` gets them too."""
    shown = None
    for replica in replicas:
        if replica.remote_segments and shown != replica.partition.key:
            shown = replica.partition.key
            report.remote_segments += replica.remote_segments
            yield replica
        else:
            yield replace(replica, remote_segments=())


def _check_now(args: argparse.Namespace) -> int:
    from inspector.cli import runs  # here, since the engine is slow to import

    if args.config or args.now is not None or args.deep or args.settings or args.remote or args.max_read_rate:
        flags_given = "--config, --now, --deep, --settings, --remote and --max-read-rate"
        raise SegscopeError("usage", f"{flags_given} go with --dry-run.")
    if args.broker is not None:
        raise SegscopeError("usage", "A check runs on every running broker; --broker goes with --dry-run.")
    try:
        with runs.sandbox(args) as box:
            report = RetentionReport()
            if args.json and box.state.topics:
                # Blockers and leftovers are explained before the run. The segments come from the run itself.
                with options.reading(args, "Reading") as bar:
                    for _ in _explain(argparse.Namespace(**vars(args) | {"path": box.root}), report, bar):
                        pass
            done = box.retention(args.topic, report.segments.append if args.json else None)
    except SegscopeError as error:
        if error.code == "not-a-sandbox":
            advice = "With --dry-run, retention is explained on any PATH."
            raise SegscopeError(error.code, f"{error.message} {advice}", field=error.field) from None
        raise
    if args.json:
        output.print_json(vars(report) | {"run": runs.as_json(done, box.root)})
    else:
        runs.print_run(done)
    return 0


def _print_text(replicas: Iterator[ReplicaRetention], report: RetentionReport) -> None:
    total = doomed = doomed_bytes = 0
    for replica in filter(lambda each: each.segments, replicas):
        first, partition = replica.segments[0], replica.partition
        output.line(
            f"{partition.name} on {partition.log_dir.broker.label.lower()}: "
            f"{units.plural(len(replica.segments), 'segment')}, {units.size(replica.size)}"
            f"{' (settings assumed)' if first.assumed else ''}"
        )
        _print_rows(replica.segments)
        if replica.compaction:
            output.line(
                f"  Compaction is {'due' if replica.compaction.due else 'not due'}. {replica.compaction.reason}"
            )
        if remote := replica.remote_segments:
            amounts = f"{units.plural(len(remote), 'segment')}, {units.size(sum(row.size for row in remote))}"
            output.line(f"{partition.name} in remote storage: {amounts}")
            _print_rows(remote)
        output.line()
        total += len(replica.segments)
        doomed += sum(row.action == "delete" for row in replica.segments)
        doomed_bytes += replica.overdue_bytes
    for leftover in report.leftovers:
        output.line(f"{leftover.path}: {units.size(leftover.size)}. {leftover.reason}")
    # Replicas mostly share a blocker, which is then said once.
    ordered = sorted(report.blockers, key=_identity)
    for _, same in groupby(ordered, key=_identity):
        blocker, *others = same
        brokers = [each.broker for each in (blocker, *others) if each.broker is not None]
        place = blocker.log_dir if blocker.topic is None else f"{blocker.topic}-{blocker.partition}"
        on = f" on {units.brokers_text(brokers)}" if brokers else ""
        output.line(f"Blocker [{blocker.code}] {place}{on}: {blocker.message}")
    output.line(
        f"As at {units.date(report.now)}, a check would delete {doomed:,} of {units.plural(total, 'segment')} "
        f"({units.size(doomed_bytes)}). Nothing was changed."
    )
    if remote_rows := report.remote_segments:
        going = [row.size for row in remote_rows if row.action == "delete"]
        of_all = units.plural(len(remote_rows), "remote segment")
        output.line(f"The leaders would delete {len(going):,} of {of_all} ({units.size(sum(going))}).")
    output.caveats(report.incomplete_because, report.notes)
    if report.unanswered:
        questions = units.plural(report.unanswered, "question")
        output.note(f"{questions} about damage, transactions or groups went unanswered. --deep reads enough.")


def _print_rows(rows: tuple[SegmentVerdict, ...]) -> None:
    width = len(str(rows[-1].base_offset))
    for row in rows:
        output.line(f"  {row.base_offset:>{width}}  {units.size(row.size):>11}  {_fate(row):<34}  {row.reason}")


def _fate(row: SegmentVerdict) -> str:
    if row.action == "delete":
        return "delete at the next check"
    return "keep" if row.deletable_at is None else f"keep until {units.date(row.deletable_at)}"


def _identity(blocker: Blocker) -> tuple[str, int, str, str]:
    return blocker.topic or "", blocker.partition or 0, blocker.code, blocker.message
