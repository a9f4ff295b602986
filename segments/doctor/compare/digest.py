"""A digest: a file that stands in for a PATH in a comparison. It holds no key or value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from segments.disk.inventory import Cluster, Partition
from segments.disk.stored import from_stored, read_stored, to_stored
from segments.doctor.compare.buckets import MAX_BUCKETS, FinestBuckets, pack, runs_of, stored_rows
from segments.doctor.compare.summary import FaultFinder, ReplicaSummary, UnreadCopy, summarise
from segments.doctor.offsets import ENDLESS, kept_from
from segments.errors import FormatError, SegscopeError
from segments.format import names
from segments.insight.settings.sources import Settings
from segments.parallel import ordered_map
from segments.progress import OnRead

VERSION = 2
FORMAT = "segscope-digest"
# With many partitions each gets fewer buckets, so that the file stays a few megabytes.
_BUCKETS_IN_ALL, _FEWEST_BUCKETS = 400_000, 32

SettingsOf = Callable[[Cluster], Settings]


@dataclass(frozen=True)
class Digest:
    """The content of a digest file: a few kilobytes for each replica."""

    format: str
    version: int
    replicas: tuple[ReplicaSummary, ...]


def make_digest(
    partitions: Sequence[Partition],
    offsets: tuple[int, int] | None,
    settings: SettingsOf,
    faults_in: FaultFinder,
    on_read: OnRead,
    threads: int = 1,
) -> tuple[Digest, list[UnreadCopy]]:
    """Summarise the partitions, and list those that could not be read. A sound log is read once.

    With `offsets` (first and last), the buckets cover only those, and so are finer.
    """
    most = max(_FEWEST_BUCKETS, min(MAX_BUCKETS, _BUCKETS_IN_ALL // max(1, len(partitions))))
    settings = cache(settings)

    def sum_up(partition: Partition, on_read: OnRead) -> ReplicaSummary | UnreadCopy:
        known, (first, last) = settings(partition.log_dir.broker.cluster), offsets or (0, ENDLESS)
        try:
            first = max(first, kept_from(partition, known))
            finest = FinestBuckets(first, last + 1, most)
            summary = summarise(partition, known, faults_in, on_read, finest.add)
        except SegscopeError as error:
            return UnreadCopy(partition.path, error.message)
        limit = min(last + 1, summary.limit)
        if summary.damage or summary.faults:  # A wrong offset may lie beyond the end, which is known only now.
            finest = FinestBuckets(first, limit, most)
            for run in runs_of(partition, first, limit, on_read):
                finest.add(run)
        partition.forget()
        return replace(summary, first_offset=first, limit=limit, shift=finest.shift, buckets=pack(finest.buckets))

    found = list(ordered_map(sum_up, partitions, threads, on_read, lambda each: each.log_bytes))
    replicas = tuple(each for each in found if isinstance(each, ReplicaSummary))
    return Digest(FORMAT, VERSION, replicas), [each for each in found if isinstance(each, UnreadCopy)]


def encode_digest(digest: Digest) -> bytes:
    return to_stored(digest).encode() + b"\n"


def is_digest(path: Path) -> bool:
    try:
        if not path.is_file() or path.name == names.LOCK:
            return False
        with open(path, "rb") as file:
            return FORMAT.encode() in file.read(200).replace(b"\0", b"") and not path.name.endswith(".log")
    except OSError:
        return False


def read_digest(path: Path) -> Digest:
    stored = read_stored(path, VERSION)
    if stored["version"] == 1 and isinstance(stored.get("replicas"), list):
        for each in stored["replicas"]:
            if isinstance(each, dict):  # It does not say how far the cleaner had come.
                each["cleaned_to"] = each.get("log_end_offset") if each.get("compacted") else 0
    digest = from_stored(Digest, stored, path)
    for replica in digest.replicas:
        try:
            stored_rows(replica)
        except FormatError as error:
            raise error.in_file(path) from None
    return digest
