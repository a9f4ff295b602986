"""One pass over a new `.log`: its batches at every seam, and proof that the new bytes are valid and in order."""

from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path

from segments.doctor.offsets import Offsets
from segments.doctor.verify.proposal import rejection
from segments.doctor.verify.splices import Overwrite, Splice
from segments.format.batch import Batch, Trait, iter_batches
from segments.format.kernel import kernel
from segments.format.records import unwrapped_header
from segments.format.source import Source
from segments.format.walk import Run, walk
from segments.replay.producers import CompletedTxn, Producers


class NewLog:
    """A seam is a position where the source of the bytes changes. `present` is the offsets from seam to seam."""

    def __init__(self, path: Path, bounds: Offsets, splices: Sequence[Splice], patches: Sequence[Overwrite]) -> None:
        self.path = path
        self.bounds = bounds
        self.splices = splices
        self.starting: dict[int, Batch] = {}  # the batches that start at a seam
        self.ending: dict[int, Batch] = {}
        self.mended: list[Batch] = []
        self.present: list[Offsets] = []
        self.aborted: list[CompletedTxn] = []
        self.copied_data: dict[tuple[int, int], int] = {}  # an offset for each producer between two abort markers
        self._patches = list(reversed(patches))
        self._seams = sorted({position for each in splices for position in each.seams})
        self._producers = Producers()
        self._last_offset = bounds.first_offset - 1

    def read(self, source: Source) -> None:
        previous_end = -1
        for item in walk(source, base_offset=self.bounds.first_offset):
            if isinstance(item, Run):
                self._add(item, continues=item.position == previous_end)
                previous_end = item.end
            elif any(each.at < item.end and item.position < each.at + each.added for each in self.splices):
                raise rejection(self.path, f"the copied bytes at {item.position:,} are no valid batch")
        if self._patches:
            raise rejection(self.path, f"the change at byte {self._patches[-1].at:,} gives no valid batch")
        for seam in self._seams:
            if (seam > 0 and seam not in self.ending) or (seam < source.size and seam not in self.starting):
                raise rejection(self.path, f"bytes are removed or added at {seam:,}, where no batch ends or starts")

    def _add(self, run: Run, *, continues: bool) -> None:
        # Patches move nothing, so they may be applied to a file that stays out of order.
        starts_below = run.first_offset <= self._last_offset and run.position > 0
        is_outside = run.last_offset < self.bounds.first_offset or run.last_offset > self.bounds.top
        if self.splices and (run.traits & Trait.DISORDER or starts_below or is_outside):
            raise rejection(self.path, f"its offsets are out of order after byte {run.position:,}")
        self._last_offset = run.last_offset
        self.aborted += (each for each in self._producers.add_run(run) if not each.committed)
        position = run.position
        while position < run.end:
            rest, plain_end = run.data[position - run.position :], self._plain_end(run, position)
            is_inside = continues or position > run.position
            if is_inside and (plain := kernel.scan(rest[: plain_end - position], False)).size:
                self.present[-1] = self.present[-1]._replace(last_offset=plain.last_offset)
                position += plain.size
            else:
                self._add_batch(batch := next(iter_batches(rest, position)), continues=is_inside)
                position = batch.end

    def _plain_end(self, run: Run, position: int) -> int:
        """Where the batches from `position` on must end, to touch no seam, no patch and no copied transaction."""
        if run.traits & Trait.TRANSACTIONAL and self._is_copied(position):
            return position
        number = bisect_left(self._seams, position)
        marks = [*(seam - 1 for seam in self._seams[number : number + 1]), *(each.at for each in self._patches[-1:])]
        return max(position, min(marks, default=run.end))

    def _add_batch(self, batch: Batch, *, continues: bool) -> None:
        if self._is_seam(batch.position):
            self.starting[batch.position] = unwrapped_header(batch)
        if self._is_seam(batch.end):
            self.ending[batch.end] = unwrapped_header(batch)
        if continues and not self._is_seam(batch.position):
            self.present[-1] = self.present[-1]._replace(last_offset=batch.last_offset)
        else:
            self.present.append(Offsets(unwrapped_header(batch).base_offset, batch.last_offset))
        while self._patches and batch.position <= self._patches[-1].at < batch.end:
            if not (patch := self._patches.pop()).is_mend_of(batch):
                raise rejection(self.path, f"the change at byte {patch.at:,} is neither a header field nor one bit")
            self.mended.append(unwrapped_header(batch))
        if batch.is_transactional and not batch.is_control and self._is_copied(batch.position):
            self.copied_data[batch.producer_id, len(self.aborted)] = batch.base_offset

    def _is_seam(self, position: int) -> bool:
        number = bisect_left(self._seams, position)
        return number < len(self._seams) and self._seams[number] == position

    def _is_copied(self, position: int) -> bool:
        number = bisect_left(self.splices, position + 1, key=lambda each: each.at)
        return number > 0 and position < self.splices[number - 1].at + self.splices[number - 1].added
