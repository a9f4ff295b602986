"""A segment as a short list of parts that cover every byte: long rows of valid batches, and whatever breaks them.

The batches at both ends of a row are parts of their own, since they are the neighbours or the culprits of the break.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import islice

from segments.disk.segment import Segment
from segments.doctor.mend.part import Batches, Broken, Part, Seeks
from segments.doctor.mend.ranges import OUT_OF_REACH
from segments.format.batch import Batch, Trait, iter_batches
from segments.format.damage import Damage
from segments.format.kernel import kernel
from segments.format.records import unwrapped_header
from segments.format.resync import Resync, sound_batch_at
from segments.format.source import Source, Window
from segments.format.walk import Run

# A segment that skips offsets more often than this was compacted, whatever the settings say today.
_MAX_GAPS = 100

Mender = Callable[[Segment, Damage], Iterable[Batches | Broken]]


def unmended(segment: Segment, damage: Damage) -> Iterator[Broken]:
    obstacle = OUT_OF_REACH.get(damage.kind)
    yield Broken(segment, damage.position, damage.end, damage, damage.header, cause=damage.cause, obstacle=obstacle)


def outline(segment: Segment, mend: Mender, alone: Collection[int] = (), *, at_gaps: bool) -> Iterator[Part]:
    """The parts in file order. The batches at the positions in `alone` are parts of their own.

    A row ends at damage, disorder or a new leader epoch, and with `at_gaps` at a skipped offset too.
    """
    with segment.log.open() as source:
        rows, resync = _Rows(segment, source, alone, _MAX_GAPS if at_gaps else 0), Resync(Window(source))
        for item in segment.walk():
            if isinstance(item, Run):
                yield from rows.add_run(item)
                continue
            yield from rows.close()
            for part in mend(segment, item):
                if isinstance(part, Batches) or part.obstacle:
                    yield part
                else:
                    yield from _around_valid_batches(part, resync, rows)
        yield from rows.close()


def _around_valid_batches(part: Broken, resync: Resync, rows: "_Rows") -> Iterator[Part]:
    """Split a damaged range at the valid batches that the walk took for part of the damage."""
    position, claim = part.position, part.claim
    for batch in resync.batches_within(part.position, part.end, part.claim):
        if batch.position > position:
            yield from rows.close()
            yield replace(part, position=position, end=batch.position, claim=claim)
        yield from rows.add(batch, batch, batch.position, batch.attributes)
        position, claim = batch.end, None
    yield from rows.close()
    if position < part.end:
        yield replace(part, position=position, claim=claim)


class _Rows:
    """Collects valid batches into a row, and yields the row's parts when something ends it."""

    def __init__(self, segment: Segment, source: Source, alone: Collection[int], max_gaps: int) -> None:
        self._segment = segment
        self._source = source
        self._alone = alone
        self._gaps_left = max_gaps
        self._row: Batches | None = None
        self._before_last = 0  # where the row's last batch but one starts

    def add_run(self, run: Run) -> Iterator[Batches]:
        uneven = Trait.DISORDER | Trait.EPOCHS | (Trait.GAP if self._gaps_left else 0)
        if run.traits & uneven or run.batch_count == 1 or any(run.position <= at < run.end for at in self._alone):
            for batch in run.batches():
                yield from self.add(batch, batch, batch.position, batch.attributes)
        else:
            before_last = run.position + kernel.scan(run.data[: run.last_batch_at], False).last_batch_at
            (first,) = islice(iter_batches(run.data, run.position), 1)
            yield from self.add(first, run.last_batch(), before_last, run.traits)

    def add(self, first: Batch, last: Batch, before_last: int, traits: int) -> Iterator[Batches]:
        if self._row and not self._continues(self._row.last, first):
            yield from self.close()
        if self._row:
            if first.base_offset > self._row.last.last_offset + 1:
                traits |= Trait.GAP
            self._before_last = self._row.last.position if first is last else before_last
            self._row.last, self._row.end, self._row.traits = last, last.end, self._row.traits | traits
        else:
            self._before_last = before_last
            self._row = Batches(self._segment, first.position, last.end, first, last, traits, Seeks())
        self._row.seeks.add(first)

    def close(self) -> Iterator[Batches]:
        row, self._row = self._row, None
        if row is None:
            return
        first, last = unwrapped_header(row.first), unwrapped_header(row.last)
        yield replace(row.narrowed(first, first), traits=first.attributes)
        if first.end < last.position:
            second, before_last = (sound_batch_at(self._source, at) for at in (first.end, self._before_last))
            if second and before_last:  # unless a live broker has just cut the file
                yield row.narrowed(unwrapped_header(second), unwrapped_header(before_last))
        if not row.is_single:
            yield replace(row.narrowed(last, last), traits=last.attributes)

    def _continues(self, last: Batch, batch: Batch) -> bool:
        skipped = batch.base_offset - last.last_offset - 1
        stands_alone = batch.position in self._alone or last.position in self._alone
        if skipped < 0 or batch.leader_epoch != last.leader_epoch or stands_alone:
            return False
        if skipped and self._gaps_left and not batch.is_wrapper:
            self._gaps_left -= 1
            return False
        return True
