"""What the engine reads back from a partition folder that it is writing."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from segments.disk.files import describe_file
from segments.disk.segment import Segment
from segments.disk.source import FileSource
from segments.format.batch import HEADER_SIZE, parse_header
from segments.format.damage import Damage
from segments.format.indexes import AbortedTxn, OffsetIndex, TimeIndex, TransactionIndex
from segments.format.names import SEGMENT_KINDS, FileKind, parse_file_name, segment_file_name
from segments.format.source import BytesSource, Source, read_bytes
from segments.format.walk import Run, walk
from segments.policy.compaction import CleanerSegment
from segments.policy.recovery.rules import loaded_max_timestamp
from segments.policy.retention import largest_timestamp
from segments.replay.indexes import IndexState, reopened


def segment_path(folder: Path, base_offset: int, kind: FileKind = FileKind.LOG, suffix: str = "") -> Path:
    return folder / (segment_file_name(base_offset, kind) + suffix)


def opened(path: Path) -> AbstractContextManager[Source]:
    """The file as a source of bytes. A missing file reads as empty."""
    try:
        return FileSource(path)
    except FileNotFoundError:
        return nullcontext(BytesSource(b""))


def base_offsets(folder: Path, kind: FileKind) -> list[int]:
    if not folder.is_dir():
        return []
    parsed = (parse_file_name(name) for name in os.listdir(folder) if name.endswith(kind))
    return sorted(name.base_offset for name in parsed if name.kind is kind and name.base_offset is not None)


def walk_segment(folder: Path, base_offset: int, start: int = 0) -> Iterator[Run | Damage]:
    with opened(segment_path(folder, base_offset)) as source:
        yield from walk(source, start, base_offset=base_offset)


def disk_segment(folder: Path, base_offset: int) -> Segment:
    paths = (segment_path(folder, base_offset, kind) for kind in SEGMENT_KINDS)
    log, *indexes = (describe_file(folder, path.name, path.lstat()) if path.exists() else None for path in paths)
    if log is None:
        raise FileNotFoundError(2, "No such file", str(segment_path(folder, base_offset)))
    return Segment(log, *indexes)


def index_state(folder: Path, base_offset: int, size: int) -> IndexState:
    with (
        opened(segment_path(folder, base_offset, FileKind.INDEX)) as offsets,
        opened(segment_path(folder, base_offset, FileKind.TIME_INDEX)) as times,
    ):
        return reopened(size, OffsetIndex(offsets, base_offset), TimeIndex(times, base_offset))


def first_timestamp(folder: Path, base_offset: int) -> int | None:
    with opened(segment_path(folder, base_offset)) as log:
        header = parse_header(read_bytes(log, 0, HEADER_SIZE))
    return header.max_timestamp if header else None


def closed_segment(folder: Path, base_offset: int) -> CleanerSegment:
    """The sizes and times of a closed segment, as a broker that has loaded it believes them."""
    status = segment_path(folder, base_offset).lstat()
    with (
        opened(segment_path(folder, base_offset, FileKind.INDEX)) as offsets,
        opened(segment_path(folder, base_offset, FileKind.TIME_INDEX)) as times,
    ):
        indexed = loaded_max_timestamp(TimeIndex(times, base_offset))
        largest = largest_timestamp(indexed, status.st_mtime_ns // 1_000_000)
        first = first_timestamp(folder, base_offset)
        return CleanerSegment(base_offset, status.st_size, largest, first, offsets.size, times.size)


def aborted_transactions(folder: Path, base_offset: int) -> list[AbortedTxn]:
    with opened(segment_path(folder, base_offset, FileKind.TXN_INDEX)) as source:
        return list(TransactionIndex(source, base_offset))
