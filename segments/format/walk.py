"""The one walk over a log: good batches and damaged ranges, in file order, covering every byte.

It never raises on bad bytes, or on a file that grows, shrinks or fails meanwhile. Good batches come in runs, summed up
by the kernel, so that a reader who needs only the sums, or who hands `Run.data` to another kernel function, never pays
for a Python object per batch.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from segments.format import large, limits
from segments.format.batch import HEADER_SIZE, Batch, Summary, iter_batches, parse_header
from segments.format.damage import Damage
from segments.format.kernel import kernel
from segments.format.source import CHUNK, Source, Window


class Run(NamedTuple):
    """Consecutive whole batches with valid CRCs. A clean file gives one run for each buffer-full."""

    position: int
    data: memoryview  # in a reused buffer: good only until the walk moves on
    size: int
    last_batch_at: int  # within `data`
    batch_count: int
    record_count: int
    first_offset: int
    last_offset: int
    min_timestamp: int  # the lowest of the batches' maximum timestamps
    max_timestamp: int
    offset_of_max_timestamp: int  # the last offset of the first batch to reach it
    first_epoch: int
    last_epoch: int
    codecs: int  # bit n: codec n
    traits: int  # `batch.Trait` bits

    @property
    def end(self) -> int:
        return self.position + self.size

    def batches(self, *, borrow: bool = False) -> Iterator[Batch]:
        """Each owns a copy of its bytes, and may be kept; with `borrow`, a large one is good only as long as `data`."""
        return iter_batches(self.data, self.position, borrow=borrow)

    def last_batch(self, *, borrow: bool = False) -> Batch:
        return next(iter_batches(self.data[self.last_batch_at :], self.position + self.last_batch_at, borrow=borrow))


Scanner = Callable[[memoryview, int, bool], Summary]  # the data, where it lies, and whether to verify its CRCs


def _scan(data: memoryview, position: int, verify: bool) -> Summary:
    return kernel.scan(data, verify)


def walk(
    source: Source,
    start: int = 0,
    *,
    base_offset: int = 0,
    chunk: int = CHUNK,
    scan: Scanner = _scan,
    headers_only: bool = False,
) -> Iterator[Run | Damage]:
    """From `start`, where a batch or a damaged range begins; `resync.first_batch` finds one near any position.

    `base_offset` is the segment's, and helps to tell real batches from stored copies after damage. A `scan` of the
    caller's own can do more in the same pass: whatever batches it accepts are the next run.
    `headers_only` is for a reader who opens nothing but control batches and legacy entries: see `large_run`.
    """
    window, resync = Window(source, chunk), None
    position, next_offset, needed = start, base_offset, HEADER_SIZE
    while view := window.view(position, needed):
        limit = limits.max_batch_bytes()
        summary = scan(view[:limit], position, True)
        if summary[0]:
            run = Run(position, view[: summary[0]], *summary)
            yield run
            position, next_offset, needed = run.end, run.last_offset + 1, HEADER_SIZE
            continue
        header = parse_header(view, position)
        unbuffered = header.size if header and len(view) < header.size <= min(limit, window.size - position) else 0
        if 0 < unbuffered <= 16 * chunk:
            needed = unbuffered
            continue
        if resync is None:
            from segments.format.resync import Resync  # sound files never need it

            resync = Resync(window)
        # A length must not size an allocation until the CRC has vouched for it.
        if header and unbuffered > needed and resync.is_sound(header):
            if unbuffered <= large.MOST_PER_THREAD:
                needed = unbuffered
                continue
            if alone := large_run(source, header, headers_only=headers_only, scan=scan):
                yield alone
                large.give_back(alone.data)
                position, next_offset, needed = alone.end, alone.last_offset + 1, HEADER_SIZE
                continue
        if damage := resync.damage_at(position, next_offset):
            yield damage
            position, needed = damage.end, HEADER_SIZE


def large_run(source: Source, header: Batch, *, headers_only: bool = False, scan: Scanner = _scan) -> Run | None:
    """A batch whose CRC has just been found to match, in a buffer of its own. None if it cannot be read again.

    With `headers_only`, the records of a magic 2 data batch are left as zeros, which take no memory.
    """
    skipped = headers_only and header.magic == 2 and not header.is_control
    data = large.untouched_buffer(header.size) if skipped else large.allocate(header.size)
    with suppress(OSError):
        source.read_into(data[:HEADER_SIZE] if skipped else data, header.position)
        if (summary := scan(data, header.position, not skipped))[0] == header.size:
            return Run(header.position, data, *summary)
    return None


def flatten(items: Iterable[Run | Damage], *, borrow: bool = False) -> Iterator[Batch | Damage]:
    for item in items:
        if isinstance(item, Run):
            yield from item.batches(borrow=borrow)
        else:
            yield item
