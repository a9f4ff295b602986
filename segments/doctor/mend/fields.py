"""The base offset and the leader epoch, which no CRC covers: restored where exactly one value fits."""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from segments.doctor.changes import Edit
from segments.doctor.mend.outline import Mend, Obstacle, Part
from segments.format.batch import LOG_OVERHEAD, MAGIC_AT, Batch
from segments.format.cursor import INT_MAX
from segments.replay.epochs import LeaderEpochs

_OVERLAP = Obstacle(
    "offsets-overlap",
    "No single wrong field explains this, and the batches on both sides are whole, so neither is cut.",
    may_cut=False,
)


class _Room(NamedTuple):
    """Where a batch's base offset could lie."""

    lowest: int
    highest: int

    @property
    def choices(self) -> int:
        return max(0, self.highest - self.lowest + 1)


class OffsetMender:
    """`suspects` were found wrong on other evidence.

    `end` is the log end offset where a clean stop recorded it, and `reached` the highest in any checkpoint.
    """

    def __init__(
        self,
        parts: Sequence[Part],
        bases: Sequence[int],
        suspects: Collection[Part],
        end: int | None,
        reached: int,
        compacted: bool,
    ) -> None:
        self.known = [part for part in parts if part.first]
        neighbours = list(pairwise(parts))
        self.after_damage = {part for before, part in neighbours if not before.first and before.segment is part.segment}
        self.before_damage = {part for part, after in neighbours if not after.first and after.segment is part.segment}
        self.bases = bases
        self.suspects = suspects
        self.reached = reached
        self.end = end
        self.compacted = compacted

    def mend(self) -> None:
        at = 0
        while at < len(self.known):
            at += self._judge(at)

    def _judge(self, at: int) -> bool:
        """False if the part was given up, so that another now stands at `at`."""
        part, (first, last) = self.known[at], self._ends(at)
        low, high = self._bounds(at)
        # A compacted segment may start in the middle of a batch.
        fits = (low <= first.base_offset or (at == 0 and low <= first.last_offset)) and last.last_offset <= high
        room = self._room(at)
        if fits and (room.choices != 1 or room.lowest == first.base_offset or not self._is_doubted(at)):
            return True
        clashes = at + 1 < len(self.known) and last.last_offset >= self._ends(at + 1)[0].base_offset
        rival = self._room(at + 1).choices if clashes else 0
        if rival > 1 and room.choices == 1 and not self.compacted:
            rival = 0  # nothing but compaction leaves gaps
        if room.choices > 1 and not rival:
            room = self._against_sound_side(at, room)
        if room.choices == 1 and not rival:
            self._restore(part, first, room.lowest)
            return True
        if rival and (not room.choices or (rival == 1 < room.choices and not self.compacted)):
            return True  # the next batch is the wrong one
        cause = f"offset {first.base_offset} does not fit between its neighbours"
        if room.choices and not rival:
            message = f"Its base offset could be any of {room.choices:,} values, from {room.lowest} to {room.highest}."
            part.give_up(cause, Obstacle("ambiguous-offset", message))
        elif clashes:
            following = self.known.pop(at + 1)
            cause = f"offset {last.last_offset} is followed by {(following.first or first).base_offset}"
            for each in (part, following):
                each.give_up(cause, _OVERLAP)
        elif part.is_single and not self._is_overflow(at):
            part.give_up(cause, _OVERLAP)
        else:
            return True
        del self.known[at]
        # Whatever lies on the two sides of an overlap cannot be judged by it.
        if part.obstacle is _OVERLAP:
            del self.known[at:]
        return False

    def _ends(self, at: int) -> tuple[Batch, Batch]:
        first, last = self.known[at].first, self.known[at].last
        assert first and last
        return first, last

    def _is_overflow(self, at: int) -> bool:
        """A segment that truly spans too many offsets is Kafka's to split."""
        return self._ends(at)[1].last_offset > self.known[at].segment.base_offset + INT_MAX

    def _is_last(self, at: int) -> bool:
        return at == len(self.known) - 1 and self.known[at].segment.base_offset == self.bases[-1]

    def _is_doubted(self, at: int) -> bool:
        return self.known[at] in self.suspects or (self._is_last(at) and self.end is not None)

    def _bounds(self, at: int) -> tuple[int, int]:
        """The lowest and the highest offset that the part may hold."""
        base = self.known[at].segment.base_offset
        later = self.bases[bisect_right(self.bases, base) :][:1]
        following = [self._ends(at + 1)[0].base_offset] if at + 1 < len(self.known) else []
        low = max(base, self._ends(at - 1)[1].last_offset + 1 if at else 0)
        return low, min([base + INT_MAX + 1, *later, *following]) - 1

    def _room(self, at: int) -> _Room:
        part, (batch, _) = self.known[at], self._ends(at)
        span, (low, high) = batch.last_offset - batch.base_offset, self._bounds(at)
        before = self._ends(at - 1)[1] if at else None
        repeats = before is not None and (before.crc, before.base_offset) == (batch.crc, batch.base_offset)
        if not part.is_single or repeats or (part.position == 0 and batch.base_offset == part.segment.base_offset):
            return _Room(0, -1)
        if self._is_last(at) and batch.last_offset + 1 == self.reached:
            return _Room(0, -1)  # a checkpoint bears it out
        if self._is_last(at) and part not in self.before_damage:
            if self.end is not None:
                base_offset = self.end - span - 1
                fits = base_offset == low or (base_offset > low and part in self.after_damage)
                return _Room(base_offset, base_offset) if fits else _Room(0, -1)
            # Nothing follows the last batch, but a broker appends without gaps.
            steady = at < 2 or self._ends(at - 2)[1].last_offset + 1 == self._ends(at - 1)[0].base_offset
            if part not in self.after_damage and (steady or self.known[at - 1].segment is not part.segment):
                return _Room(low, low)
        return _Room(low, high - span)

    def _against_sound_side(self, at: int, room: _Room) -> _Room:
        """Where damage on one side accounts for the spare offsets, the batch follows on from the other side."""
        part = self.known[at]
        follows, precedes = part in self.after_damage, part in self.before_damage
        if self.compacted or follows == precedes or (follows and self._is_last(at)):
            return room
        return _Room(room.highest, room.highest) if follows else _Room(room.lowest, room.lowest)

    @staticmethod
    def _restore(part: Part, batch: Batch, base_offset: int) -> None:
        mended = batch._replace(
            base_offset=base_offset, last_offset=batch.last_offset + base_offset - batch.base_offset
        )
        # A legacy wrapper stores its last offset.
        stated, value = (
            (batch.base_offset, base_offset) if batch.magic == 2 else (batch.last_offset, mended.last_offset)
        )
        message = f"Set the offset from {stated} to {value}, the only one that fits between its neighbours."
        part.mends.append(Mend("restore-offset", Edit(part.position, part.position + 8, (value.to_bytes(8),)), message))
        part.first = part.last = mended
        part.cause = part.cause or f"offset {stated} does not fit between its neighbours"


def mend_epochs(parts: Sequence[Part], history: LeaderEpochs, suspects: Collection[Part]) -> None:
    """Epochs never fall. Between two different ones, the checkpoint says where the change came."""
    known = [part for part in parts if part.first and part.first.magic == 2]
    epochs = [part.first.leader_epoch for part in known if part.first]

    def around(at: int) -> tuple[int, int]:
        return epochs[at - 1] if at else 0, epochs[at + 1] if at + 1 < len(known) else INT_MAX

    for at, part in enumerate(known):
        batch, (low, high) = part.first, around(at)
        assert batch
        if not part.is_single or not 0 <= low <= high or (low <= epochs[at] <= high and part not in suspects):
            continue
        recorded = history.epoch_at(batch.last_offset)
        rival = epochs[at] > high and known[at + 1].is_single and epochs[at] <= around(at + 1)[1]
        if low == high and not (rival and recorded in (None, epochs[at])):
            value = low
        elif recorded is not None and recorded != epochs[at] and low <= recorded <= high:
            value = recorded
        else:
            if part in suspects:
                message = "Neither its neighbours nor the checkpoint leave exactly one epoch. Its records can be read."
                part.obstacle = Obstacle("ambiguous-epoch", message, may_cut=False)
                part.cause = part.cause or f"leader epoch {epochs[at]} does not fit between its neighbours"
            continue
        edit = Edit(part.position + LOG_OVERHEAD, part.position + MAGIC_AT, (value.to_bytes(4),))
        message = f"Set the leader epoch from {epochs[at]} to {value}, the only one that fits."
        part.mends.append(Mend("restore-epoch", edit, message))
        part.cause = part.cause or f"leader epoch {epochs[at]} does not fit between its neighbours"
        part.first = part.last = batch._replace(leader_epoch=value)
        epochs[at] = value
