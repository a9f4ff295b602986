"""The scans of logs that have been looked at. A small file is scanned at once, and a large one by a job."""

import threading
from pathlib import Path
from typing import NamedTuple

from cachetools import LRUCache

from inspector.models import Job
from inspector.services import jobs
from segments.disk.files import File
from segments.disk.uncached import open_uncached
from segments.insight.files.scan import FileScan, first_offset, scan_file

_MAX_INLINE_BYTES = 2 << 20


class _Kept(NamedTuple):
    file: File
    scan: FileScan


_lock = threading.Lock()
_kept = LRUCache[Path, _Kept](maxsize=64)


def known(file: File) -> FileScan:
    """The scan so far, as far as it still holds for the file."""
    with _lock:
        kept = _kept.get(file.path)
    if kept is None or kept.file.inode != file.inode:
        return FileScan()
    if (kept.file.size, kept.file.ctime_ns) == (file.size, file.ctime_ns):
        return kept.scan
    # A broker only appends. Any other change, or any change at all where it is cheap, starts the scan again.
    return kept.scan.reopened() if kept.file.size < file.size > _MAX_INLINE_BYTES else FileScan()


def at_hand(file: File) -> FileScan:
    """The scan so far. If little of the file is left, that is scanned now."""
    scan = known(file)
    return _scan(file) if 0 < file.size - scan.end <= _MAX_INLINE_BYTES else scan


def start(file: File, cluster_name: str) -> Job:
    """Start a job that scans the rest of the file."""

    def work(progress: jobs.RunningJob) -> None:
        _scan(file, progress)

    return jobs.start("scan", f"Scan {file.folder.name}/{file.name} in {cluster_name}", work, key=str(file.path))


def _scan(file: File, progress: jobs.RunningJob | None = None) -> FileScan:
    scan = known(file)
    with open_uncached(file) as source:
        source.size = min(source.size, file.size)
        for scan in scan_file(source, first_offset(file), scan):  # noqa: B020
            with _lock:
                _kept[file.path] = _Kept(file, scan)
            if progress:
                progress(scan.end, file.size)
    return scan
