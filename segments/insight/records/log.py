"""Reads one replica's log from an offset on: its good batches, and the problems that hide the rest.

A running broker may delete or replace segments meanwhile. The folder is then listed again, and reading goes on at the
same offset.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from segments.disk.inventory import Partition
from segments.disk.lookup import names_its_batch, search_index, seek
from segments.disk.segment import Segment
from segments.disk.source import FileSource
from segments.disk.uncached import BUFFERED_PREFIX_BYTES, Throttler, UncachedSource, current_throttler
from segments.format.batch import Trait
from segments.format.damage import Damage, DamageKind
from segments.format.indexes import TimeIndex
from segments.format.source import CHUNK, Source
from segments.format.walk import Run, walk
from segments.insight.missing import is_uncleaned
from segments.progress import OnRead
from segments.replay.producers import Producers

NO_LIMIT = (1 << 63) - 1
UNFINISHED = "unfinished-batch"
_MAX_RELISTINGS = 20  # in a row, with nothing read between


class SegmentRun(NamedTuple):
    """A run of good batches, with the replica and the segment that it lies in."""

    partition: Partition
    segment: Segment
    run: Run


class ReadProblem(NamedTuple):
    """Records that could not be read, or cannot be trusted. `is_damage` is False for what a broker does by itself."""

    code: str
    message: str
    path: Path
    position: int | None = None
    is_damage: bool = True
    offsets: tuple[int, int] | None = None  # the first and the last that it hides, where those are known


OnDamage = Callable[[Segment, Source, Damage], Iterator[ReadProblem]]


def offset_before_time(segment: Segment, timestamp: int) -> int:
    """An offset below which all of the segment's records are older than `timestamp`, by the time index."""
    with suppress(OSError), segment.open_index(TimeIndex) as index:
        slot = search_index(index, timestamp - 1, lambda entry: entry.timestamp).slot
        if slot is not None and names_its_batch(segment, index[slot]):
            return index[slot].offset
    return segment.base_offset


def read_log(
    partition: Partition,
    start: int,
    since: int | None = None,
    *,
    before: int = NO_LIMIT,
    chunk: int = CHUNK,
    throttler: Throttler | None = None,
    on_damage: OnDamage | None = None,
) -> Iterator[SegmentRun | ReadProblem]:
    """Yield the runs of good batches from offset `start` on. The first run may begin before it.

    With `since`, what the time indexes show to be older is skipped. Segments that start at `before` or later are
    left out. A caller that reads much of the log gives a rate limiter. `on_damage` may look into each damaged range.
    """
    relistings = 0
    while True:
        if error := partition.listing.error:
            yield ReadProblem(error.code, error.message, partition.path, is_damage=error.code != "not-found")
        for segment in partition.segments_from(start):
            if segment.base_offset >= before:
                return
            try:
                source = _open_as_listed(segment)
            except OSError as error:
                yield _unreadable(partition, segment, error.strerror)
                continue
            if source is None and relistings < _MAX_RELISTINGS:
                break
            if source is None:
                yield _unreadable(partition, segment, "it keeps being replaced")
                continue
            first = start if since is None else max(start, offset_before_time(segment, since))
            prefix = 0 if throttler else BUFFERED_PREFIX_BYTES
            with UncachedSource(source, throttler or current_throttler(), buffered_prefix=prefix) as reader:
                for item in _read_segment(partition, segment, reader, first, chunk, on_damage):
                    yield item
                    if isinstance(item, SegmentRun):
                        relistings, reached = 0, item.run.last_offset + 1
                        start = _resume_at(partition, segment, start, reached)
        else:
            return
        partition, relistings = partition.afresh(), relistings + 1
        if partition.segments and (oldest := min(partition.segments[0].base_offset, before)) > start:
            message = f"The broker deleted offsets {start} to {oldest - 1} of {partition.name} before they were read."
            yield ReadProblem("deleted-meanwhile", message, partition.path, is_damage=False)
            start = oldest


def catch_up(
    producers: Producers, partition: Partition, start: int, on_read: OnRead | None = None, most_bytes: int = NO_LIMIT
) -> int:
    """Add the batches from offset `start` on to `producers`, and return the offset that follows them."""
    for item in read_log(partition, start):
        if isinstance(item, SegmentRun):
            run = item.run
            first = next((batch.position for batch in run.batches() if batch.last_offset >= start), run.end)
            producers.add_all(run.data[first - run.position :])
            start = run.last_offset + 1
            if on_read:
                on_read(run.size)
            if (most_bytes := most_bytes - run.size) <= 0:
                break
    return start


def _resume_at(partition: Partition, segment: Segment, start: int, reached: int) -> int:
    """The offset to go on from. It stops at the next segment's base, since a damaged offset may be far too high."""
    return max(start, min(reached, _next_base(partition, segment)))


def _next_base(partition: Partition, segment: Segment) -> int:
    following = partition.segments_from(segment.base_offset)[1:2]
    return following[0].base_offset if following else NO_LIMIT


def _to_end(partition: Partition, segment: Segment, first: int) -> tuple[int, int] | None:
    """The offsets from `first` to the end of a segment, as far as that is known."""
    end = _next_base(partition, segment)
    end = segment.next_offset if end == NO_LIMIT else end
    return (first, end - 1) if end > first else None


def _unreadable(partition: Partition, segment: Segment, reason: str | None) -> ReadProblem:
    path, offsets = segment.log.path, _to_end(partition, segment, segment.base_offset)
    return ReadProblem("unreadable", f"{path}: cannot be read: {reason}.", path, offsets=offsets)


def _open_as_listed(segment: Segment) -> FileSource | None:
    """Open the segment's log. Returns None if it has gone, or if the cleaner has replaced it."""
    try:
        source = segment.log.open()
    except FileNotFoundError:
        return None
    if os.fstat(source.fd).st_ino == segment.log.inode:
        return source
    source.close()
    return None


def _read_segment(
    partition: Partition, segment: Segment, source: Source, start: int, chunk: int, on_damage: OnDamage | None
) -> Iterator[SegmentRun | ReadProblem]:
    position = seek(segment, start).position if start > segment.base_offset else 0
    if position and not _is_still_there(segment):
        position = 0
    # Damage waits for the next good batch, which tells what was lost, and whether that was asked for.
    held: Damage | None = None
    expected, end = segment.base_offset, _next_base(partition, segment)
    for item in walk(source, position, base_offset=segment.base_offset, chunk=chunk):
        if isinstance(item, Damage):
            yield from on_damage(segment, source, item) if on_damage else ()
            held = held._replace(length=item.end - held.position, at_end=item.at_end) if held else item
            continue
        if held and item.first_offset > start:
            offsets = expected, item.first_offset - 1
            yield _damaged(segment, held, f"Offsets {offsets[0]} to {offsets[1]} may be lost.", offsets)
        if item.traits & Trait.DISORDER or item.first_offset < expected:
            yield _disorder(segment, item, expected)
        held, expected = None, item.last_offset + 1
        if item.last_offset >= start or item.traits & Trait.DISORDER:
            yield SegmentRun(partition, segment, item)
    if held and not partition.is_unfinished_write(segment, held):
        loss = f"Offsets from {expected} to the end of the segment may be lost."
        yield _damaged(segment, held, loss, _to_end(partition, segment, expected))
    elif held and not partition.log_dir.broker.live:
        unfinished = _damaged(segment, held, f"The log ends at offset {expected}.")
        yield unfinished._replace(code=UNFINISHED, is_damage=held.kind is not DamageKind.ZEROS)
    elif not held and max(start, expected) < end < NO_LIMIT and is_uncleaned(partition, end):
        message = f"No segment of {partition.path} holds offsets {expected} to {end - 1}."
        yield ReadProblem("offset-gap", message, segment.log.path, segment.size, offsets=(expected, end - 1))


def _is_still_there(segment: Segment) -> bool:
    try:
        return os.stat(segment.log.path).st_ino == segment.log.inode
    except OSError:
        return False


def _damaged(segment: Segment, damage: Damage, loss: str, offsets: tuple[int, int] | None = None) -> ReadProblem:
    where = f"{segment.log.path}, position {damage.position}"
    message = f"{where}: {damage.length:,} damaged bytes were skipped: {damage.cause}. {loss}"
    return ReadProblem(damage.kind.value, message, segment.log.path, damage.position, offsets=offsets)


def _disorder(segment: Segment, run: Run, expected: int) -> ReadProblem:
    for batch in run.batches():
        if batch.base_offset < expected:
            break
        expected = batch.last_offset + 1
    message = (
        f"{segment.log.path}, position {batch.position}: offset {batch.base_offset} follows {expected - 1}. "
        "The offsets of this batch or of the one before it are wrong."
    )
    return ReadProblem("offset-order", message, segment.log.path, batch.position)
