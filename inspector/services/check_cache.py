"""What earlier checks read of each segment, so that the next one reads only the files that have changed."""

import json
import logging
import os
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from django.db import DatabaseError, connection, transaction
from django.db.models import Sum, Window
from django.db.models.functions import Length

from inspector import __version__
from inspector.models import CachedScan
from segments.disk.segment import Segment
from segments.disk.stored import from_stored
from segments.doctor.check.scan.result import Depth, Scan
from segments.errors import FormatError
from segments.format import limits

MAX_BYTES = 64 << 20
MAX_AGE_SECONDS = 7 * 86_400  # bit rot changes no timestamp, so nothing is taken on trust for longer
_ROWS_PER_WRITE = 500
# Plain SQL, since making a model's objects and queries takes a third of a check of small segments.
_WRITE = "REPLACE INTO inspector_cachedscan (path, folder, stamp, read_at, scan) VALUES (%s, %s, %s, %s, %s)"
_READ = "SELECT path, stamp, scan FROM inspector_cachedscan WHERE folder = %s AND read_at > %s"
_RULES = "2"  # raise it whenever a scan of the same files would find more

log = logging.getLogger(__name__)


class ScanCache:
    """A `ScanStore` in the server's database, for one thread. With `afresh` it stores scans and returns none."""

    # After a write has failed, older rows could hide damage that a check has found since.
    _distrust_before = 0.0

    def __init__(self, afresh: bool) -> None:
        self._afresh = afresh
        self._unwritten: list[tuple[bytes, bytes, str, float, bytes]] = []
        self._rows_in = lru_cache(maxsize=4)(self._load_folder)

    def get(self, segment: Segment) -> Scan | None:
        path = os.fsencode(segment.log.path)
        stamp, packed = ("", b"") if self._afresh else self._rows_in(os.path.dirname(path)).get(path, ("", b""))
        if stamp and stamp == _stamp(segment):
            with suppress(zlib.error, ValueError, FormatError):
                return from_stored(Scan, json.loads(zlib.decompress(packed)))
        return None

    def put(self, segment: Segment, depth: Depth, scan: Scan) -> None:
        # A scan that cannot be reused still replaces the one before it.
        stamp = _stamp(segment) if depth >= Depth.RECORDS and scan.is_repeatable and _has_settled(segment) else ""
        path, packed = os.fsencode(segment.log.path), zlib.compress(json.dumps(scan).encode(), 1)
        self._unwritten.append((path, os.path.dirname(path), stamp, time.time(), packed))
        if len(self._unwritten) >= _ROWS_PER_WRITE:
            self.flush()

    def flush(self) -> None:
        rows, self._unwritten = self._unwritten, []
        try:
            with transaction.atomic(), connection.cursor() as cursor:
                cursor.executemany(_WRITE, rows)
        except DatabaseError as error:
            log.error("What the check has read could not be saved: %s", error)
            ScanCache._distrust_before = time.time()
            with suppress(DatabaseError):
                CachedScan.objects.all().delete()

    def _load_folder(self, folder: bytes) -> dict[bytes, tuple[str, bytes]]:
        oldest = max(time.time() - MAX_AGE_SECONDS, self._distrust_before)
        with connection.cursor() as cursor:
            return {path: (stamp, packed) for path, stamp, packed in cursor.execute(_READ, (folder, oldest)).fetchall()}


@contextmanager
def scan_cache(afresh: bool = False) -> Iterator[ScanCache]:
    """The cache, for one check. At the end, the oldest rows beyond `MAX_BYTES` are deleted."""
    cache = ScanCache(afresh)
    try:
        yield cache
    finally:
        cache.flush()
        row_bytes = Length("path") + Length("folder") + Length("stamp") + Length("scan")
        newest_first = CachedScan.objects.annotate(bytes_so_far=Window(Sum(row_bytes), order_by="-read_at"))
        with suppress(DatabaseError):
            CachedScan.objects.filter(pk__in=newest_first.filter(bytes_so_far__gt=MAX_BYTES).values("pk")).delete()


def forget(folders: Iterable[Path]) -> None:
    """Have the next check read these folders again, though their files seem unchanged."""
    with suppress(DatabaseError):
        for folder in folders:
            CachedScan.objects.filter(folder=os.fsencode(folder)).delete()


def _stamp(segment: Segment) -> str:
    """Text that changes whenever the segment's files do. It has the change time, since a repair keeps the other."""
    files = (f"{file.inode}:{file.size}:{file.ctime_ns}" for file in segment.files)
    return " ".join((__version__, _RULES, str(limits.max_batch_bytes()), *files))


def _has_settled(segment: Segment) -> bool:
    """Whether the file system's clock has ticked since the last change, so that the next gets another time."""
    changed = max(file.ctime_ns for file in segment.files)
    return time.time_ns() - changed > (20_000_000 if changed % 1_000_000_000 else 2_000_000_000)
