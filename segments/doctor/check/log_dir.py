"""A log dir's own files, folders and disk."""

from collections.abc import Callable, Iterator

from segments import units
from segments.disk.files import File
from segments.disk.inventory import LogDir
from segments.disk.ownership import owner_of
from segments.disk.unfinished_repair import unfinished_repairs
from segments.doctor.check import folder, small_files
from segments.doctor.findings.finding import Finding, Severity, finding
from segments.doctor.forecast.log_dirs import NO_ROOM, room_of
from segments.errors import FormatError
from segments.format import checkpoints, names
from segments.format.limits import MIB
from segments.format.shell import shell_line
from segments.policy.recovery.files import effect_of_bad_file

_LITTLE_ROOM = 1024 * MIB


def judge_log_dir(log_dir: LogDir, running: bool) -> list[Finding]:
    findings = list(folder.judge_listing(log_dir.path, log_dir.listing))
    for repair in unfinished_repairs(log_dir):
        findings.append(finding("unfinished-repair", repair.path, repair.message, advice=repair.advice))
    if log_dir.only is not None:
        return findings
    for name in log_dir.foreign_folders:
        message = f"{name!r} is not named like a partition, so the broker refuses to start."
        findings.append(finding("foreign-folder", log_dir.path / name, message))
    for name in log_dir.listing.links:
        if names.parse_folder_name(name) and name not in log_dir.partitions:
            message, advice = "It is a link that leads to no folder.", "Is the disk that it points at mounted?"
            findings.append(finding("unreadable", log_dir.path / name, message, advice=advice))
    findings += folder.judge_ownership(log_dir.path, log_dir.files.values(), owner_of(log_dir.path))
    if not running:
        findings += folder.judge_leftovers(log_dir.path, log_dir.files.values())
    if bootstrap := log_dir.files.get(names.BOOTSTRAP_CHECKPOINT):
        findings += small_files.judge_metadata_snapshot(bootstrap, "error")
    for name in names.OFFSET_CHECKPOINTS:
        if file := log_dir.files.get(name):
            findings += _judge_checkpoint(log_dir, file)
    if (holder := log_dir.lock_holder) is not None:
        who = f"Process {holder}" if holder > 0 else "A process in another container"
        findings.append(finding("broker-running", log_dir.path / names.LOCK, f"{who} holds the lock."))
    return findings


def _judge_checkpoint(log_dir: LogDir, file: File) -> list[Finding]:
    def blame(file: File, error: FormatError) -> Finding:
        if effect := effect_of_bad_file(file.name, error):
            harm = small_files.EFFECTS[effect]
            harm += f" If it were emptied: {_without(log_dir, file.name)}" if file.name == names.RECOVERY_POINTS else ""
        else:
            harm = f"The broker ignores the whole file. {_without(log_dir, file.name)}"
        severity: Severity = "error" if effect or file.name == names.LOG_START_OFFSETS else "warning"
        message, span = f"{small_files.bad_line(error)} {harm}", small_files.line_span(file, error.line)
        return finding("bad-checkpoint", file.path, message, severity=severity, span=span)

    findings: list[Finding] = []
    if not log_dir.checkpoint(file.name):  # only a sound one has rows
        small_files.parse(file, checkpoints.parse_offset_checkpoint, blame, findings)
    if not file.size and file.name in (names.RECOVERY_POINTS, names.LOG_START_OFFSETS):
        # A new log dir starts with empty files. A minute later, or at a clean stop, they are written together.
        is_recovery_points = file.name == names.RECOVERY_POINTS
        other = log_dir.files.get(names.LOG_START_OFFSETS if is_recovery_points else names.RECOVERY_POINTS)
        if log_dir.partitions and other and other.size and (log_dir.clean_shutdown or is_recovery_points):
            findings.append(finding("empty-checkpoint", file.path, f"It is empty. {_without(log_dir, file.name)}"))
    return findings


def _without(log_dir: LogDir, name: str) -> str:
    if name == names.RECOVERY_POINTS:
        size = units.size(sum(partition.log_bytes for partition in log_dir.partitions.values()))
        return f"After an unclean stop all {size} here are recovered, and old damage then truncates its partition."
    if name == names.LOG_START_OFFSETS:
        return "Records that were removed with delete-records come back."
    return "The cleaner starts again from the beginning of each log."


def judge_space(log_dir: LogDir, expired: Callable[[], int]) -> Iterator[Finding]:
    """A finding if the disk is nearly full. `expired` tells what the first retention check would free."""
    room = room_of(log_dir)
    if room is None or (room.has_inodes and room.free >= min(_LITTLE_ROOM, room.total // 50)):
        return
    free, total, no_inodes = room.free, room.total, not room.has_inodes
    message = (
        f"{'No inodes are left' if no_inodes else f'{units.size(free)} of {units.size(total)} are free'}, and a "
        f"start must write indexes and checkpoints. Once it runs, retention frees {units.size(expired())}."
    )
    # The properties file tells the broker's own retention, and its other log dirs.
    broker, tenth = log_dir.broker, f"{max(1, total // 10 // MIB)}MiB"
    paths = [each.path for each in broker.log_dirs]
    if (config := broker.config) and not config.node:
        paths = [config.path, *(paths if any(note.code == "copied-log-dir" for note in config.notes) else ())]
    elif config and config.path.is_absolute():
        paths.append(config.path)
    command = shell_line(["segscope", "reclaim", *map(str, paths), "--bytes", tenth])
    advice = f"Never delete segments by hand. `{command}` prints a plan that makes room while the broker is stopped."
    severity: Severity = "error" if no_inodes or free < NO_ROOM else "warning"
    yield finding("disk-full", log_dir.path, message, severity=severity, advice=advice)
