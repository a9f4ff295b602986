"""The one walk over a log: good batches and damaged ranges, in file order, covering every byte.

It never raises on bad bytes, or on a file that grows, shrinks or fails meanwhile. Good batches come in runs, summed up
by the kernel, so that a reader who needs only the sums, or who hands `Run.data` to another kernel function, never pays
for a Python object per batch.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from segments import parallel
from segments.format import limits
from segments.format.batch import HEADER_SIZE, Batch, iter_batches, parse_header
from segments.format.damage import Damage
from segments.format.kernel import kernel
from segments.format.kernel.results import RunSummary
from segments.format.resync import Resync
from segments.format.source import Source, Window, read_bytes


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

    def batches(self) -> Iterator[Batch]:
        """The run's batches. Unlike `data`, they may be kept after the walk moves on."""
        return iter_batches(self.data, self.position)

    def last_batch(self) -> Batch:
        return next(iter_batches(self.data[self.last_batch_at :], self.position + self.last_batch_at))


Scanner = Callable[[memoryview, int, bool], RunSummary]  # the data, where it lies, and whether to verify its CRCs
WALK_CHUNK = 1 << 20  # threads take turns at the interpreter once a chunk, which is slow
_MAX_BUFFERED_CHUNKS = 16  # a larger batch is verified before it is read, and gets memory of its own


def _scan(data: memoryview, position: int, verify: bool) -> RunSummary:
    return kernel.scan(data, verify)


def walk(
    source: Source, start: int = 0, *, base_offset: int = 0, chunk: int = WALK_CHUNK, scan: Scanner = _scan
) -> Iterator[Run | Damage]:
    """Yield the runs of good batches and the damaged ranges from `start` on.

    `start` is where a batch or a damaged range begins; `resync.first_batch` finds one near any position.
    `base_offset` is the segment's, and helps to tell real batches from stored copies after damage. A `scan` of the
    caller's own can do more in the same pass: whatever batches it accepts are the next run.
    """
    window = Window(source, chunk)
    resync = Resync(window)
    position, next_offset, needed = start, base_offset, HEADER_SIZE
    while view := window.view(position, needed):
        limit = limits.max_batch_bytes()
        summary = scan(view[:limit], position, True)
        if summary.size:
            run = Run(position, view[: summary.size], *summary)
            yield run
            position, next_offset, needed = run.end, run.last_offset + 1, HEADER_SIZE
            continue
        header = parse_header(view, position)
        if header and len(view) < header.size <= min(limit, window.size - position):
            if header.size <= min(_MAX_BUFFERED_CHUNKS * chunk, parallel.MAX_BYTES_PER_THREAD):
                needed = header.size
                continue
            # A length must not size an allocation until the CRC has vouched for it.
            if resync.is_sound(header) and (alone := _read_alone(source, header, scan)):
                yield alone
                position, next_offset, needed = alone.end, alone.last_offset + 1, HEADER_SIZE
                del alone  # before the next is read
                continue
        if damage := resync.damage_at(position, next_offset):
            yield damage
            position, needed = damage.end, HEADER_SIZE


def _read_alone(source: Source, header: Batch, scan: Scanner) -> Run | None:
    """A run of one large batch, which its `Batch` shares rather than copies. None if it cannot be read again."""
    parallel.wait_for_memory(header.size)
    with suppress(OSError):
        data = memoryview(read_bytes(source, header.position, header.size))
        if (summary := scan(data, header.position, True)).size == header.size:
            return Run(header.position, data, *summary)
    return None


def flatten(items: Iterable[Run | Damage]) -> Iterator[Batch | Damage]:
    """The same items, with each run replaced by its batches."""
    for item in items:
        if isinstance(item, Run):
            yield from item.batches()
        else:
            yield item
