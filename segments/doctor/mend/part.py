"""A part of a segment: valid batches in a row, or a damaged range. A log is planned part by part."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from segments.disk.segment import Segment
from segments.doctor.changes import Patch
from segments.doctor.offsets import Offsets
from segments.errors import FormatError
from segments.format.batch import Batch, Trait, iter_batches, parse_header
from segments.format.damage import Damage
from segments.format.records import unwrapped_header
from segments.format.source import CHUNK
from segments.format.walk import Run

SECTOR = 512  # the smallest block that a disk can write to the wrong place


class Mend(NamedTuple):
    """A change of a few bytes that makes a batch what it was."""

    code: str
    patch: Patch
    message: str
    odds: float | None = None


class Obstacle(NamedTuple):
    """Why a part is not mended. `needs` is the flag that would allow it."""

    code: str
    message: str
    needs: str | None = None
    may_cut: bool = True


@dataclass(eq=False)
class Part:
    """A range of bytes in a segment. `cause` says what is wrong with it, and is empty if nothing is."""

    segment: Segment
    position: int
    end: int
    cause: str = field(default="", kw_only=True)
    obstacle: Obstacle | None = field(default=None, kw_only=True)

    @property
    def size(self) -> int:
        return self.end - self.position

    def touches(self, following: "Part") -> bool:
        return self.segment is following.segment and self.end == following.position


@dataclass(eq=False)
class Broken(Part):
    """Bytes that hold no valid batch. `claim` is the header that they start with, where it is plausible."""

    damage: Damage
    claim: Batch | None = None


class Seeks:
    """The offset and position of a batch in every few hundred KiB of a long part, for random access."""

    def __init__(self) -> None:
        self.offsets, self.positions = array("q"), array("q")

    def add(self, batch: Batch) -> None:
        if not self.positions or batch.position - self.positions[-1] >= CHUNK // 2:
            self.offsets.append(batch.last_offset)
            self.positions.append(batch.position)


@dataclass(eq=False)
class Batches(Part):
    """Valid batches of one leader epoch, in order. `first` and `last` are their headers, as they are once mended."""

    first: Batch
    last: Batch
    traits: int = 0
    seeks: Seeks = field(default_factory=Seeks)
    mends: list[Mend] = field(default_factory=list)
    is_rejected: bool = False  # it cannot stay as it is
    is_unreadable: bool = False  # it is the log's own, but its records cannot be read

    @property
    def is_single(self) -> bool:
        return self.first.position == self.last.position

    @property
    def offsets(self) -> Offsets:
        return Offsets(self.first.base_offset, self.last.last_offset)

    @property
    def is_transactional(self) -> bool:
        """Whether it may hold a batch of a transaction."""
        return bool(self.traits & Trait.TRANSACTIONAL)

    def reject(self, cause: str, obstacle: Obstacle | None) -> None:
        self.cause, self.obstacle, self.is_rejected = cause, obstacle, True

    def runs(self) -> Iterator[Run]:
        """The walk over the part. The last run may go on beyond it."""
        return _runs(self.segment, self.position, self.end)

    def headers(self) -> Iterator[Batch]:
        if self.is_single:
            return iter([self.first])
        return _headers(self.segment, self.position, self.end)

    def first_headers(self) -> Sequence[Batch]:
        """The headers of up to a few hundred KiB at the part's start."""
        return [self.first] if self.is_single else self._around(self.first.last_offset)

    def last_headers(self) -> Sequence[Batch]:
        """The headers of up to a few hundred KiB at the part's end."""
        return [self.last] if self.is_single else self._around(self.last.last_offset)

    def first_reaching(self, offset: int) -> Batch | None:
        """The first batch whose last offset is `offset` or more."""
        if offset <= self.first.last_offset:
            return self.first
        if offset >= self.last.base_offset:
            return self.last if offset <= self.last.last_offset else None
        nearby = self._around(offset)
        return nearby[bisect_left(nearby, offset, key=lambda batch: batch.last_offset)]

    def last_ending_by(self, offset: int) -> Batch | None:
        """The last batch whose last offset is `offset` or less."""
        if offset >= self.last.last_offset:
            return self.last
        if offset < self.first.last_offset:
            return None
        nearby = self._around(offset)
        return nearby[bisect_right(nearby, offset, key=lambda batch: batch.last_offset) - 1]

    def narrowed(self, first: Batch, last: Batch) -> "Batches":
        return Batches(self.segment, first.position, last.end, first, last, self.traits, self.seeks)

    def _around(self, offset: int) -> Sequence[Batch]:
        """The headers from the seek point before `offset` up to and including the one after it."""
        number, positions = bisect_right(self.seeks.offsets, offset), self.seeks.positions
        start = max(self.position, positions[number - 1]) if number else self.position
        stop = min(self.end, positions[number] + 1) if number < len(positions) else self.end
        return _listed_headers(self.segment, start, stop)


def kept(parts: Sequence[Part]) -> list[Batches]:
    """The parts that stay in the log, mended or as they are."""
    return [part for part in parts if isinstance(part, Batches) and not part.is_rejected]


def _runs(segment: Segment, start: int, stop: int) -> Iterator[Run]:
    for item in segment.walk(start, chunk=min(CHUNK, max(4096, stop - start))):
        if not isinstance(item, Run):
            raise FormatError("it has changed while it was read", path=str(segment.log.path), position=item.position)
        yield item
        if item.end >= stop:
            return


def _headers(segment: Segment, start: int, stop: int) -> Iterator[Batch]:
    for run in _runs(segment, start, stop):
        at = 0
        while run.position + at < stop and (header := parse_header(run.data[at:], run.position + at)):
            # Only a legacy wrapper's records are needed, for its first offset.
            yield unwrapped_header(next(iter_batches(run.data[at:], header.position))) if header.is_wrapper else header
            at += header.size


@lru_cache(maxsize=8)
def _listed_headers(segment: Segment, start: int, stop: int) -> list[Batch]:
    """Look-ups come in rising order, in a few replicas at a time, so most find their headers here."""
    return list(_headers(segment, start, stop))
