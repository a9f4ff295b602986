"""A replica summed up in a few kilobytes: offsets, leader epochs, damage and checksums. No key or value is in it.

Batches are gathered into buckets by their last offset. Each bucket covers 2^shift offsets, so two digests of any sizes
line up once the finer is merged to the coarser. A bucket's checksum is the sum of those of its batch headers.
"""

import base64
import binascii
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from segments.disk.partition import Partition
from segments.disk.site import Site
from segments.disk.stored import from_stored, read_stored, to_stored
from segments.errors import FormatError, SegscopeError
from segments.format import limits, names
from segments.format.batch import CRC_FROM, HEADER_SIZE, Batch, Trait, parse_header
from segments.format.cursor import wrap64
from segments.format.damage import Damage, DamageKind
from segments.format.records import iter_records
from segments.format.walk import Run
from segments.insight.settings import Settings

VERSION = 1
FORMAT = "segscope-digest"
MOST_BUCKETS = 1024
# With many partitions each gets fewer buckets, so that the file stays a few megabytes.
_BUCKETS_IN_ALL, _FEWEST_BUCKETS = 400_000, 32
_MOST_DAMAGE = 1000
_BUCKET = struct.Struct(">QQQIB")
_MASK = (1 << 64) - 1

Progress = Callable[[float, float | None, str], object]


@dataclass(frozen=True)
class EpochRange:
    epoch: int
    first_offset: int
    last_offset: int


@dataclass(frozen=True)
class DamagedRange:
    first_offset: int
    last_offset: int | None


@dataclass(frozen=True)
class Summary:
    topic: str
    partition: int
    path: str
    stage: str
    broker: int | None
    cluster_id: str | None
    topic_id: str | None
    compacted: bool  # records may be missing for that reason
    log_start_offset: int
    log_end_offset: int
    epochs: tuple[EpochRange, ...]
    damage: tuple[DamagedRange, ...]
    # The buckets cover the batches that end from `first_offset` up to `limit`.
    first_offset: int = 0
    limit: int = 0
    shift: int = 0
    buckets: str = ""


@dataclass(frozen=True)
class Digest:
    format: str
    version: int
    replicas: tuple[Summary, ...]


class Bucket(NamedTuple):
    first_offset: int
    last_offset: int
    record_count: int
    checksum: int
    flags: int


SEVERAL, STAMPED = 1, 2  # more than one batch; a delete horizon


def summarise(partition: Partition, settings: Settings) -> Summary:
    """All but the buckets, at the speed of the walk."""
    broker, epochs, damage = partition.log_dir.broker, list[EpochRange](), list[DamagedRange]()
    start = end = partition.segments[0].base_offset if partition.segments else 0
    harmed = thinned = gaps = False
    settled = partition.log_dir.clean_shutdown

    def note(epoch: int, first: int, last: int) -> None:
        nonlocal end, harmed, gaps
        if first < end and epochs:
            damage.append(DamagedRange(min(first, epochs[-1].last_offset), last))
        elif harmed:
            damage.append(DamagedRange(end, max(end, first - 1)))
        gaps, harmed, end = gaps or (first > end and not harmed), False, last + 1
        if epochs and epochs[-1].epoch == epoch:
            first = epochs.pop().first_offset
        epochs.append(EpochRange(epoch, first, last))

    for segment in partition.segments:
        for item in segment.walk():
            if isinstance(item, Damage):
                # The end of a log that is being written, or was when its broker died, is merely behind.
                unfinished = item.at_end and item.kind in (DamageKind.TORN_TAIL, DamageKind.ZEROS)
                harmed = harmed or not (unfinished and segment is partition.segments[-1] and not settled)
                continue
            span = item.last_offset - item.first_offset + 1
            thin = item.record_count < span and not item.traits & (Trait.GAP | Trait.LEGACY | Trait.DISORDER)
            thinned, gaps = (
                thinned or thin or bool(item.traits & Trait.DELETE_HORIZON),
                gaps or bool(item.traits & Trait.GAP),
            )
            if item.traits & (Trait.EPOCHS | Trait.DISORDER):
                for batch in item.batches():
                    note(batch.leader_epoch, batch.base_offset, batch.last_offset)
            else:
                note(item.first_epoch, item.first_offset, item.last_offset)
            if len(damage) > _MOST_DAMAGE:
                damage[-2:] = [DamagedRange(damage[-2].first_offset, None)]
    log_end = max(end, partition.log_end_offset)
    if harmed:
        damage.append(DamagedRange(end, log_end - 1 if log_end > end else None))
    if partition.listing.error:
        raise partition.listing.error
    compacted = (
        thinned
        or settings.log_config(partition.topic, broker).compact
        or partition.checkpointed(names.CLEANER_OFFSETS) is not None
        or (gaps and settings.is_assumed(partition.topic, broker) and _has_keys(partition))
    )
    identity = (partition.stage, broker.id, broker.cluster.id, partition.topic_id)
    offsets = (partition.log_start_offset, log_end, tuple(epochs), tuple(damage), start, log_end)
    return Summary(*partition.key, str(partition.path), *identity, compacted, *offsets)


def _has_keys(partition: Partition) -> bool:
    """A compacted topic takes no record without a key."""
    for batch in (item for segment in partition.segments for item in segment.batches()):
        if isinstance(batch, Batch) and batch.record_count and not batch.is_control:
            try:
                return all(record.key is not None for record in iter_records(batch))
            except FormatError:
                continue
    return True


def gather(partition: Partition, first_offset: int, limit: int, most: int, shift: int = 0) -> tuple[int, list[Bucket]]:
    """The buckets of the batches that end in the range, at the finest shift from `shift` on that keeps to `most`."""
    buckets: list[Bucket] = []
    for segment in partition.segments_from(first_offset):
        for run in segment.walk() if segment.base_offset < limit else ():
            if isinstance(run, Run) and run.last_offset >= first_offset:
                fresh = (each for each in _singles(run) if first_offset <= each.last_offset < limit)
                buckets[-1:] = merge([*buckets[-1:], *fresh], shift)
                while len(buckets) > most and shift < 64:
                    shift += 1
                    buckets = merge(buckets, shift)
    return shift, buckets


def _singles(run: Run) -> Iterator[Bucket]:
    at = 0
    while at < run.size and (batch := parse_header(run.data[at : at + HEADER_SIZE])):
        # These bytes end with the batch's own CRC, which speaks for the rest.
        checksum, stamped = zlib.crc32(run.data[at : at + CRC_FROM]), batch.attributes & Trait.DELETE_HORIZON
        yield Bucket(batch.base_offset, batch.last_offset, batch.record_count, checksum, STAMPED if stamped else 0)
        at += batch.size


def merge(buckets: Iterable[Bucket], shift: int) -> list[Bucket]:
    merged: list[Bucket] = []
    for each in buckets:
        if merged and merged[-1].last_offset >> shift == each.last_offset >> shift:
            first, _, count, checksum, flags = merged.pop()
            checksum, flags = (checksum + each.checksum) & 0xFFFFFFFF, flags | each.flags | SEVERAL
            each = Bucket(first, each.last_offset, count + each.record_count, checksum, flags)
        merged.append(each)
    return merged


def make_digest(
    site: Site, topic: str | None = None, offsets: tuple[int, int] | None = None, progress: Progress | None = None
) -> Digest:
    """With `offsets` (first and last), the buckets cover those alone, and so are finer."""
    if topic is not None:
        site.one_cluster(topic)
    chosen = [each for each in site.partitions if topic in (None, each.topic)]
    most = max(_FEWEST_BUCKETS, min(MOST_BUCKETS, _BUCKETS_IN_ALL // max(1, len(chosen))))
    settings, replicas = {cluster: Settings(cluster) for cluster in site.clusters}, []
    for done, partition in enumerate(chosen):
        if progress:
            progress(done, len(chosen), partition.name)
        summary = summarise(partition, settings[partition.log_dir.broker.cluster])
        first, last = offsets or (0, summary.limit)
        first, limit = max(first, summary.first_offset), min(last + 1, summary.limit)
        shift, buckets = gather(partition, first, limit, most)
        replicas.append(replace(summary, first_offset=first, limit=limit, shift=shift, buckets=_pack(buckets)))
        partition.forget()
    return Digest(FORMAT, VERSION, tuple(replicas))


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
    if path.stat().st_size > limits.MAX_TEXT_BYTES:
        raise SegscopeError("too-large", f"{path}: is over the limit of {limits.MAX_TEXT_BYTES:,} bytes for a digest.")
    digest = from_stored(Digest, read_stored(path, VERSION), path)
    for replica in digest.replicas:
        try:
            unpack(replica)
        except FormatError as error:
            raise error.in_file(path) from None
    return digest


def _pack(buckets: Iterable[Bucket]) -> str:
    """As differences, which are mostly zero or all alike, and so compress to little more than the checksums."""
    rows, end = [], 0
    for first, last, count, checksum, flags in buckets:
        differences = (first - end, last - first, last - first + 1 - count)
        rows.append(_BUCKET.pack(*(each & _MASK for each in differences), checksum, flags))
        end = last + 1
    return base64.b64encode(zlib.compress(b"".join(rows), 9)).decode()


def unpack(summary: Summary) -> list[Bucket]:
    try:
        inflater = zlib.decompressobj()
        data = inflater.decompress(base64.b64decode(summary.buckets, validate=True), 64 * MOST_BUCKETS * _BUCKET.size)
        rows = list(_BUCKET.iter_unpack(data))
    except (ValueError, binascii.Error, zlib.error, struct.error):
        rows, inflater = [], zlib.decompressobj()
    if not inflater.eof or not 0 <= summary.shift <= 64:
        raise FormatError(f"the checksums of {summary.topic}-{summary.partition} are damaged")
    buckets, end = [], 0
    for skipped, span, lacking, checksum, flags in rows:
        first = wrap64(end + skipped)
        last = wrap64(first + span)
        buckets.append(Bucket(first, last, wrap64(span + 1 - lacking), checksum, flags))
        end = last + 1
    return buckets
