"""The check from end to end: scan, judge each folder, each broker and each cluster, and forecast the restarts."""

from pathlib import Path

from segments.disk.gentle import Meter, metered
from segments.disk.site import Site
from segments.doctor.check.options import CheckOptions, Progress
from segments.doctor.check.pool import Pool, default_threads
from segments.doctor.check.result import INCOMPLETE, Checked, CheckResult, verdict_of
from segments.doctor.check.scanning import Scanning, afresh
from segments.doctor.findings import SEVERITIES, Finding, finding
from segments.doctor.forecast_result import Forecast
from segments.format.quantities import wall_clock

__all__ = ["afresh", "check_site"]


def check_site(site: Site, options: CheckOptions | None = None, progress: Progress | None = None) -> CheckResult:
    options, started_at = options or CheckOptions(), wall_clock()
    findings = [_from_note(*note) for note in site.notes]
    restart: list[Forecast] = []
    usages = []
    for partition in (each for each in site.partitions if each.stage != "delete"):
        usages.append(partition.usage)
        if progress:
            progress(0, 0, partition.name)
    total, meter = sum(usage.log_bytes for usage in usages), Meter(options.max_read_rate)
    with Pool(options.threads or default_threads(), meter.stopped) as pool, metered(meter):
        scanning = Scanning(pool, meter, options, progress, total)
        scanning.begin(site.partitions)
        # Loading the rules takes as long as reading some hundred MiB, so the two go side by side.
        from segments.doctor.check.examination import Examination

        for cluster in site.clusters:
            examination = Examination(cluster, scanning)
            findings += examination.findings()
            restart += examination.forecasts
    findings.sort(key=lambda each: (SEVERITIES.index(each.severity), each.broker or 0, each.path, each.position or 0))
    segments = sum(usage.segments for usage in usages)
    checked = Checked(len(usages), segments, total, scanning.unchanged_segments, options.deep, started_at, wall_clock())
    complete = not any(each.code in INCOMPLETE for each in findings)
    return CheckResult(complete, verdict_of(findings, restart), findings, restart, checked)


def _from_note(code: str, path: Path, message: str) -> Finding:
    message = f"{message[:1].upper()}{message[1:]}."
    if code in ("unreadable", "missing-log-dir", "not-found"):
        advice = "Give that log dir as a PATH too, if it is elsewhere." if code == "missing-log-dir" else None
        return finding("unreadable", path, message, advice=advice)
    return finding("settings", path, message)
