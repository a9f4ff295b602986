"""Findings and the forecast, made to agree: a restart that fails always has an error to show for it."""

from functools import partial
from pathlib import Path

from segments import units
from segments.disk.inventory import Broker, LogDir
from segments.doctor.check.log_dir import judge_space
from segments.doctor.findings.finding import Finding, finding
from segments.doctor.forecast.result import Forecast, PartitionForecast, Reason, Removal

# Minutes on a spinning disk: longer than a liveness probe waits.
_LONG_RECOVERY = 16 << 30
_MAX_REMOVALS = 5000
_EXPLAIN_A_LOSS = ("checkpoint-beyond-log", "unreadable")
# Where two things clash, the forecast and the check may each name a different one of them.
_CLASHES = {
    "identity-mismatch": {"node-id-mismatch", "cluster-id-mismatch", "duplicate-directory-id"},
    "duplicate-partition": {"duplicate-partition"},
}


def with_forecast(broker: Broker, findings: list[Finding], forecast: Forecast | None) -> list[Finding]:
    """A broker's findings, with those that only its forecast can give."""
    findings = list(findings)
    for log_dir in broker.log_dirs:
        findings += judge_space(log_dir, partial(_expired, log_dir, forecast))
    if forecast is None:
        return findings

    if forecast.outcome != "unknown":
        _add_failures(findings, [each for each in forecast.reasons if each.effect in ("fatal", "offline")])
    # One fault can cost every partition its records, so this is only for a loss that no error accounts for.
    accounted_for = any(each.severity == "error" or each.code in _EXPLAIN_A_LOSS for each in findings)
    if forecast.outcome == "loses-data" and not accounted_for:
        _add_losses(findings, [each for each in forecast.reasons if each.effect == "loss"])

    if forecast.assumes.shutdown == "unclean" and forecast.recovery_bytes and not broker.partial:
        crashed = next((each for each in broker.log_dirs if not each.clean_shutdown), broker.log_dirs[0])
        size, is_long = units.size(forecast.recovery_bytes), forecast.recovery_bytes >= _LONG_RECOVERY
        message = (
            f"After an unclean stop the broker must read {size} ({forecast.recovery_bytes:,} bytes) before it serves."
        )
        if is_long:
            message += " A start that is killed before it has finished begins again."
        findings.append(finding("unclean-shutdown", crashed.path, message, severity="warning" if is_long else "note"))
    return findings


def _add_failures(findings: list[Finding], reasons: list[Reason]) -> None:
    """Give each reason an error, unless there is one at its file, in its folder or at the folder itself."""
    if not reasons:
        return
    codes, errors = {each.code for each in findings}, {each.path for each in findings if each.severity == "error"}
    folders = {path.parent for path in errors}
    warnings = {each.path: at for at, each in reversed(list(enumerate(findings))) if each.severity == "warning"}
    for reason in reasons:
        path = reason.path
        if path in errors or path in folders or path.parent in errors or codes & _CLASHES.get(reason.code, set()):
            continue
        if (at := warnings.get(path)) is not None:
            findings[at] = _as_error(findings[at], f"It stops the next start: {reason.message}")
        else:
            findings.append(finding("restart-fails", path, reason.message, span=(reason.position, None)))
        errors.add(path)
        folders.add(path.parent)


def _add_losses(findings: list[Finding], reasons: list[Reason]) -> None:
    """Make an error of the first finding in each reason's segment, or else add one."""
    firsts: dict[Path, int] = {}
    for at, each in enumerate(findings):
        for path in (each.path, each.path.with_suffix(".log")):
            firsts.setdefault(path, at)
    for reason in reasons:
        if (at := firsts.setdefault(reason.path, len(findings))) < len(findings):
            findings[at] = _as_error(findings[at], f"At the next start {reason.message}")
        else:
            findings.append(finding("restart-loses-data", reason.path, reason.message, span=(reason.position, None)))


def with_fewer_removals(forecast: Forecast) -> Forecast:
    """A broker that was down for a week loses most of its segments to retention. Then a line stands for a folder's."""

    def summed(partition: PartitionForecast) -> PartitionForecast:
        if len(partition.removals) < 2:
            return partition
        first, *others = partition.removals
        message = f"{first.message} With it: {units.plural(len(others), 'more file')}, up to {others[-1].path.name}."
        return partition._replace(removals=(Removal(first.path, message),))

    if sum(len(each.removals) for each in forecast.partitions) <= _MAX_REMOVALS:
        return forecast
    return forecast._replace(partitions=tuple(map(summed, forecast.partitions)))


def _as_error(found: Finding, consequence: str) -> Finding:
    return found._replace(severity="error", message=f"{found.message} {consequence}")


def _expired(log_dir: LogDir, forecast: Forecast | None) -> int:
    partitions = (each for each in forecast.partitions if each.log_dir == log_dir.path) if forecast else ()
    return sum(each.retention_frees for each in partitions)
