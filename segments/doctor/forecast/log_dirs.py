"""What stops a broker, or takes a log dir offline, before any partition is loaded; and whether we see all of it."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from segments import units
from segments.disk.archive.places import unpacked_root
from segments.disk.files import File
from segments.disk.inventory import Broker, LogDir
from segments.disk.loading import bad_file
from segments.disk.ownership import Owner, owner_of
from segments.doctor.forecast.result import Reason, reason_for
from segments.errors import SegscopeError
from segments.format import checkpoints, names
from segments.format.limits import MIB
from segments.format.properties import parse_properties, to_integer

_UUID = re.compile(r"[A-Za-z0-9_-]{22}")
_END_MARKS = (names.RECOVERY_POINTS, names.HIGH_WATERMARKS)
_STAYS_UP = "The process stays up, but does not bring its partitions online."
_RESET = {
    names.RECOVERY_POINTS: "so after an unclean stop the broker recovers every segment",
    names.LOG_START_OFFSETS: "so records that were deleted with delete-records come back",
}


NO_ROOM = MIB  # not even for the checkpoints and indexes that a start writes


class Room(NamedTuple):
    """The space on a log dir's disk."""

    free: int
    total: int
    has_inodes: bool
    reserved: int  # free for root alone


def data_dirs(broker: Broker) -> list[LogDir]:
    """The log dirs that the broker searches for partitions: all but one that serves the metadata log alone."""

    config = broker.config
    if config and "broker" in config.listed("process.roles") and not config.listed("metadata.log.dir"):
        return broker.log_dirs

    def holds_metadata_alone(log_dir: LogDir) -> bool:
        topics = {partition.topic for partition in log_dir.partitions.values()}
        return topics == {names.METADATA_TOPIC} and log_dir.files.keys().isdisjoint(names.OFFSET_CHECKPOINTS)

    return [log_dir for log_dir in broker.log_dirs if not holds_metadata_alone(log_dir)]


def is_fragment(broker: Broker) -> bool:
    """Whether only partitions were given or copied. A bare dir beside a whole one is a new disk, not a fragment."""
    log_dirs = broker.log_dirs
    return any(log_dir.only is not None for log_dir in log_dirs) or all(log_dir.partial for log_dir in log_dirs)


def gaps_in_copy(broker: Broker) -> Iterator[Reason]:
    """Signs that the broker's own disks hold more than we were given."""
    first = broker.log_dirs[0].path
    if is_fragment(broker):
        yield Reason("partial-copy", "unknown", first, "Only part of a log dir was given.")
        return
    if broker.config and broker.config.missing:
        message = f"{broker.config.label} names log dirs that are not here: {', '.join(broker.config.missing)}."
        yield Reason("partial-copy", "unknown", broker.config.path, message)
    for log_dir in broker.log_dirs:
        if log_dir.listing.error:
            yield Reason("unreadable", "unknown", log_dir.path, log_dir.listing.error.message)

    # One partition without logs has lost them. Many are a copy that left them out, unless these are the broker's own.
    if (config := broker.config) and all(config.is_for(log_dir.path) for log_dir in broker.log_dirs):
        return
    rows = (row for log_dir in broker.log_dirs for name in _END_MARKS for row in log_dir.checkpoint(name).items())
    written = {key for key, offset in rows if offset}
    here = {partition.key for partition in broker.partitions if partition.key in written and partition.segment_count}
    if len(written - here) > max(2, len(written) // 3):
        lacking = units.plural(len(written - here), "partition")
        message = (
            f"The checkpoints list records for {lacking} whose logs are not here, so this looks like a copy. "
            "If it is the broker's own disk, a start makes those partitions empty."
        )
        yield Reason("partial-copy", "unknown", first, message)


def checkpointed_end(log_dir: LogDir, key: checkpoints.TopicPartition) -> int:
    """An offset that the partition's log is known to have reached."""
    return max(log_dir.checkpoint(name).get(key, 0) for name in _END_MARKS)


def identity_faults(broker: Broker, kraft: bool) -> Iterator[Reason]:
    """The faults of the log dirs' `meta.properties`: unusable, or at odds with each other."""
    seen: dict[str, tuple[object, str]] = {}
    if broker.config and broker.config.node_id is not None:
        seen["node id"] = broker.config.node_id, broker.config.label
    if broker.config and (node := broker.config.node) and node.cluster_id and node.checks_cluster_id:
        seen["cluster id"] = node.cluster_id, broker.config.label
    directories: dict[str, LogDir] = {}
    for log_dir in broker.log_dirs:
        path, identity = log_dir.path / names.META_PROPERTIES, log_dir.identity
        if fault := _unusable_identity(log_dir, kraft):
            yield fault
            continue
        for what, value in (("node id", identity.node_id), ("cluster id", identity.cluster_id)):
            if value is not None and value != seen.setdefault(what, (value, str(path)))[0]:
                message = f"{path} has {what} {value}, but {seen[what][1]} has {seen[what][0]}."
                yield Reason("identity-mismatch", "fatal", path, message)
        if identity.directory_id and (twin := directories.setdefault(identity.directory_id, log_dir)) is not log_dir:
            message = f"{log_dir.path} has the same directory id as {twin.path}."
            yield Reason("identity-mismatch", "fatal", path, message)


def _unusable_identity(log_dir: LogDir, kraft: bool) -> Reason | None:
    path, file = log_dir.path / names.META_PROPERTIES, log_dir.files.get(names.META_PROPERTIES)
    if file is None:
        message = f"{log_dir.path} has no meta.properties, so a KRaft node takes it for unformatted."
        return Reason("no-identity", "fatal", path, message) if kraft and not os.path.exists(path) else None
    try:
        properties = file.parse(parse_properties)
    except SegscopeError as error:
        return Reason("bad-file", "unknown" if error.code == "unreadable" else "offline", path, error.message)
    meta = properties.values_for_a_broker
    why = "".join(f": {note.message}" for note in properties.notes if note.code == "encoding")
    version = to_integer(meta.get("version", "0"))
    node_id = meta.get("node.id", "") if version == 1 else meta.get("broker.id", "0")
    if version not in (0, 1) or to_integer(node_id) is None or not _UUID.match(meta.get("directory.id", "A" * 22)):
        message = f"{path} has a version, node id or directory id that cannot be read{why}."
        return Reason("bad-file", "offline", path, message)
    if meta.get("directory.id", "").startswith("A" * 20):
        return Reason("bad-file", "fatal", path, f"{path} has a directory id that Kafka keeps for its own use.")
    if version == 1 and "cluster.id" not in meta:
        return Reason("bad-file", "offline", path, f"{path} lacks the cluster id{why}.")
    if kraft and version == 0 and not {"broker.id", "cluster.id"} <= meta.keys():
        return Reason("no-identity", "fatal", path, f"{path} lacks the version, the node id or the cluster id{why}.")
    return None


def root_faults(log_dir: LogDir, *, cleaner_runs: bool) -> Iterator[Reason]:
    """The faults in a log dir itself: foreign folders and broken checkpoints."""
    for name in log_dir.foreign_folders:
        message = f"The folder {name!r} in {log_dir.path} is not named like a partition."
        yield Reason("foreign-folder", "fatal", log_dir.path / name, message)
    unread = {names.CLEANER_OFFSETS: not cleaner_runs, names.HIGH_WATERMARKS: not log_dir.partitions}
    for name in names.OFFSET_CHECKPOINTS:
        # Only a sound one has rows.
        file = None if unread.get(name) or log_dir.checkpoint(name) else log_dir.files.get(name)
        if failure := bad_file(file, checkpoints.parse_offset_checkpoint):
            reason = reason_for(failure, log_dir.path)
            stays_up = name == names.HIGH_WATERMARKS and reason.effect == "fatal"
            yield reason._replace(message=f"{reason.message} {_STAYS_UP}") if stays_up else reason
        elif file and name in _RESET and file.size > len("0\r\n0\r\n"):
            message = f"{log_dir.path.name}/{name} has a row that is not a number and is ignored, {_RESET[name]}."
            yield Reason("checkpoint-ignored", "note", file.path, message)


def room_of(log_dir: LogDir) -> Room | None:
    """None where the disk does not tell, or is not one that the broker runs on."""
    try:
        disk = os.statvfs(log_dir.path)
    except OSError:
        return None
    if log_dir.partial or unpacked_root(log_dir.path) or disk.f_flag & os.ST_RDONLY or not disk.f_blocks:
        return None
    free, total, reserved = (n * disk.f_frsize for n in (disk.f_bavail, disk.f_blocks, disk.f_bfree - disk.f_bavail))
    return Room(free, total, not disk.f_files or disk.f_favail > 0, reserved)


def lack_of_room(log_dir: LogDir) -> Reason | None:
    """A disk that is too full for what a start writes."""
    room = room_of(log_dir)
    if room is None or (room.has_inodes and room.free >= NO_ROOM):
        return None
    if room.has_inodes and (room.free or (room.reserved and owner_of(log_dir.path) is None)):
        message = f"The disk of {log_dir.path} has {units.size(room.free)} free, which may be too little for a start."
        return Reason("disk-full", "unknown", log_dir.path, message)
    message = (
        f"The disk of {log_dir.path} has no {'byte' if room.has_inodes else 'inode'} free, and a start must write."
    )
    return Reason("disk-full", "offline", log_dir.path, message)


def barred_file(owner: Owner | None, files: Iterable[File]) -> Reason | None:
    """The first file that the log dir's owner, whom we take for the broker, must open and cannot."""
    if owner is None or (file := next(filter(owner.is_stopped_by, files), None)) is None:
        return None
    message = (
        f"{file.folder.name}/{file.name} belongs to user {file.uid}, "
        f"and user {owner.uid}, who owns the log dir, cannot open it."
    )
    return Reason("not-writable", "offline", file.path, message)
