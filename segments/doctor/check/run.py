"""The check from end to end: scan, judge each folder, each broker and each cluster, and forecast the restarts."""

from collections import Counter

from segments.disk.inventory import Cluster, Inventory
from segments.disk.server_properties import Note
from segments.disk.uncached import Throttler, throttled
from segments.doctor.check.examination import ClusterCheck
from segments.doctor.check.folder import NOT_CHECKED, judge_named_files
from segments.doctor.check.grounds import of_logs, of_notes
from segments.doctor.check.options import CheckOptions
from segments.doctor.check.remote import RemoteCheck
from segments.doctor.check.result import Checked, CheckResult
from segments.doctor.check.scheduler import ScanScheduler
from segments.doctor.check.verdict import result_of
from segments.doctor.findings.claims import Ground
from segments.doctor.findings.finding import Finding, finding, sentence
from segments.progress import Progress
from segments.units import wall_clock


def check_inventory(
    inventory: Inventory, options: CheckOptions | None = None, progress: Progress | None = None
) -> CheckResult:
    options, started_at = options or CheckOptions(), wall_clock()
    findings, restart = [_from_note(note) for note in inventory.notes], []
    clusters = []
    for cluster in inventory.clusters:
        if _is_foreign(cluster):
            findings += (found for each in cluster.partitions for found in judge_named_files(each))
        else:
            clusters.append(cluster)
    partitions, total = [each for cluster in clusters for each in cluster.partitions if each.stage != "delete"], 0
    for partition in partitions:
        total += partition.log_bytes
        if progress:
            progress(0, 0, partition.name)
    remotes = [RemoteCheck(cluster, reads=not (options.quick or options.reads)) for cluster in clusters]
    total += sum(remote.size for remote in remotes)
    throttler = Throttler(options.max_read_rate)
    with throttled(throttler):
        scheduler = ScanScheduler(throttler, options, progress, total)
        grounds, read = list[Ground](), Counter[str]()
        for cluster, remote in zip(clusters, remotes, strict=True):
            examination = ClusterCheck(cluster, scheduler)
            findings += examination.findings()
            findings += remote.findings(scheduler, examination.settings, inventory.clusters)
            restart += examination.forecasts
            grounds += examination.grounds + remote.grounds
            read += examination.read + remote.read
    checked = Checked(
        partitions=len(partitions),
        segments=sum(each.segment_count for each in partitions) + sum(each.segments for each in remotes),
        bytes=total,
        unchanged_segments=scheduler.unchanged_segments,
        deep=options.deep,
        started_at=started_at,
        ended_at=wall_clock(),
        quick=options.quick,
        skipped_segments=scheduler.skipped_segments,
    )
    return result_of(findings, restart, [*of_logs(read, options), *of_notes(findings), *grounds], checked)


def _is_foreign(cluster: Cluster) -> bool:
    """Whether only single files were given, and none of them is Kafka's. Then there is no broker to judge."""
    if any(log_dir.only is None or log_dir.files for log_dir in cluster.log_dirs):
        return False
    kinds = {file.kind for each in cluster.partitions for file in each.files.values()}
    return bool(kinds) and kinds <= set(NOT_CHECKED) and all(each.only is not None for each in cluster.partitions)


def _from_note(note: Note) -> Finding:
    """The finding for what discovery remarked on."""
    code = "unreadable" if note.code in ("unreadable", "missing-log-dir", "not-found") else "settings"
    advice = "Give that log dir as a PATH too, if it is elsewhere." if note.code == "missing-log-dir" else None
    return finding(code, note.path, sentence(note.message), advice=advice)
