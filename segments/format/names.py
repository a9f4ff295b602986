"""What the name of a file or folder in a log dir says about it."""

import re
import sys
from enum import StrEnum
from typing import NamedTuple

from segments.format.cursor import INT_MAX, LONG_MAX

METADATA_TOPIC = "__cluster_metadata"
METADATA_FOLDER = f"{METADATA_TOPIC}-0"
REMOTE_INDEX_CACHE = "remote-log-index-cache"
LOCK = ".lock"
CLEAN_SHUTDOWN = ".kafka_cleanshutdown"
META_PROPERTIES = "meta.properties"
BOOTSTRAP_CHECKPOINT = "bootstrap.checkpoint"
PARTITION_METADATA = "partition.metadata"
LEADER_EPOCHS = "leader-epoch-checkpoint"
QUORUM_STATE = "quorum-state"
RECOVERY_POINTS = "recovery-point-offset-checkpoint"
LOG_START_OFFSETS = "log-start-offset-checkpoint"
HIGH_WATERMARKS = "replication-offset-checkpoint"
CLEANER_OFFSETS = "cleaner-offset-checkpoint"
OFFSET_CHECKPOINTS = (RECOVERY_POINTS, LOG_START_OFFSETS, HIGH_WATERMARKS, CLEANER_OFFSETS)
MAX_FOLDER_NAME = 255


class FileKind(StrEnum):
    """The kinds of file in a log dir."""

    LOG = "log"
    INDEX = "index"
    TIME_INDEX = "timeindex"
    TXN_INDEX = "txnindex"
    PRODUCER_SNAPSHOT = "snapshot"
    KRAFT_SNAPSHOT = "checkpoint"
    OFFSET_CHECKPOINT = "offset-checkpoint"
    LEADER_EPOCHS = "leader-epochs"
    PARTITION_METADATA = "partition-metadata"
    META_PROPERTIES = "meta-properties"
    QUORUM_STATE = "quorum-state"
    CLEAN_SHUTDOWN = "clean-shutdown"
    LOCK = "lock"
    SERVICE_LOG = "service-log"
    OTHER = "other"


INDEX_KINDS = (FileKind.INDEX, FileKind.TIME_INDEX, FileKind.TXN_INDEX)
SEGMENT_KINDS = (FileKind.LOG, *INDEX_KINDS)


class FileName(NamedTuple):
    """The parts of a file's name."""

    kind: FileKind
    base_offset: int | None = None  # for a KRaft snapshot, its end offset
    stage: str = ""  # deleted, cleaned, swap, part or tmp; empty for a file in service
    epoch: int | None = None  # of a KRaft snapshot


class FolderName(NamedTuple):
    """The parts of a partition folder's name."""

    topic: str
    partition: int
    stage: str = ""  # delete, future or stray; empty for a partition in service


_FIXED = {
    LOCK: FileKind.LOCK,
    CLEAN_SHUTDOWN: FileKind.CLEAN_SHUTDOWN,
    META_PROPERTIES: FileKind.META_PROPERTIES,
    BOOTSTRAP_CHECKPOINT: FileKind.KRAFT_SNAPSHOT,
    PARTITION_METADATA: FileKind.PARTITION_METADATA,
    LEADER_EPOCHS: FileKind.LEADER_EPOCHS,
    QUORUM_STATE: FileKind.QUORUM_STATE,
    **dict.fromkeys(OFFSET_CHECKPOINTS, FileKind.OFFSET_CHECKPOINT),
}
_BY_SUFFIX = {kind.value: kind for kind in FileKind}
_SEGMENT_FILE = re.compile(
    r"([0-9]{1,20})(?:_[\w-]{22})?\.(log|index|timeindex|txnindex|snapshot)(?:\.(deleted|cleaned|swap))*"
)
_FOLDER = re.compile(r"(.+)-([0-9]{1,10})(?:\.[^.\s]+-(delete|future|stray))?", re.DOTALL)
# Few files get as far as these, so they are compiled on first use.
_KRAFT_SNAPSHOT = r"([0-9]{20})-([0-9]{10})[0-9]*\.checkpoint(?:\.(part|deleted))?"
_SERVICE_LOG = r"[A-Za-z].*\.(?:log|out)(?:[.-][0-9][0-9._-]*)?(?:\.current|\.gz|\.zip)?"


def parse_file_name(name: str) -> FileName:
    """What a file's name says. A name whose digits are too large for an offset is no segment's."""
    if (match := _SEGMENT_FILE.fullmatch(name)) and int(match[1]) <= LONG_MAX:
        return FileName(_BY_SUFFIX[match[2]], int(match[1]), match[3] or "")
    if kind := _FIXED.get(name.removesuffix(".tmp")):
        return FileName(kind, stage="tmp" if name.endswith(".tmp") else "")
    if (match := re.fullmatch(_KRAFT_SNAPSHOT, name)) and int(match[1]) <= LONG_MAX:
        return FileName(FileKind.KRAFT_SNAPSHOT, int(match[1]), match[3] or "", int(match[2]))
    return FileName(FileKind.SERVICE_LOG if re.fullmatch(_SERVICE_LOG, name) else FileKind.OTHER)


def parse_folder_name(name: str) -> FolderName | None:
    """What a partition folder's name says, or None for a name at which a broker refuses to start."""
    match = _FOLDER.fullmatch(name)
    if not match or int(match[2]) > INT_MAX:
        return None
    return FolderName(sys.intern(match[1]), int(match[2]), match[3] or "")


def set_aside_name(topic: str, partition: int, stage: str, tag: str) -> str:
    """The name of a `-delete` or `-stray` folder. Kafka cuts the topic's name where the whole would be too long."""
    ending = f"-{partition}.{tag}-{stage}"
    return topic[: MAX_FOLDER_NAME - len(ending)] + ending


def segment_file_name(base_offset: int, kind: FileKind = FileKind.LOG) -> str:
    return f"{base_offset:020d}." + kind
