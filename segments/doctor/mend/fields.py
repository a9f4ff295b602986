"""Mends of the base offset and the leader epoch, which no CRC covers.

That a value fits between the neighbours is not enough: a whole batch of another file can fit there too. So a value is
rewritten only on a second witness (one bit of difference, an index entry, or the producer's sequence), or as a guess.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from segments.disk.segment import Segment
from segments.doctor.changes import Patch
from segments.doctor.mend.part import SECTOR, Batches, Mend, Obstacle, Part, kept
from segments.doctor.mend.witnesses import IndexWitness
from segments.format.batch import LOG_OVERHEAD, Batch
from segments.format.cursor import INT_MAX
from segments.replay.epochs import LeaderEpochs

_GUESS = "No second witness confirms this value: it is a guess."
_ONE_BIT = "The two values differ in one bit."
# The parts on each side in which a batch of the same producer is sought.
_NEARBY = 3
# A difference of one bit is no chance if that bit is worth this many times the number of offsets that would fit.
_CHANCE = 1024


class Bounds(NamedTuple):
    """What limits the offsets of a segment. `limit` is one past the highest, or None if nothing tells."""

    limit: int | None
    is_dense: bool  # no offset is skipped between two batches


def mend_offset(
    parts: Sequence[Part],
    number: int,
    bounds: Bounds,
    index: IndexWitness,
    unconfirmed: Collection[Part],
    *,
    allow_guess: bool,
) -> None:
    """Give the rejected batch `parts[number]` its offset back, or the obstacle to that. `parts` are one segment's.

    `unconfirmed` holds the batches beside damage that may be another file's.
    """
    part = parts[number]
    assert isinstance(part, Batches)
    before, after = _touching(parts, number, -1), _touching(parts, number, 1)
    if not before and not after and len(parts) > 1:
        return  # between two damaged ranges, it is more likely another file's
    batch, segment = part.first, part.segment
    span = batch.last_offset - batch.base_offset
    earlier, later = kept(parts[:number])[-1:], kept(parts[number + 1 :])[:1]
    limit = later[0].first.base_offset if later else bounds.limit
    low = earlier[0].last.last_offset + 1 if earlier else segment.base_offset
    high = (limit or segment.base_offset + INT_MAX + 1) - span - 1
    if low > high:
        return
    anchored = {low} if before or part.position == 0 else set()
    anchored |= {high} if after or (part.end == segment.size and limit) else set()
    candidates = anchored if bounds.is_dense or low == high else set()
    # A misdirected write can put one whole batch at a sector's start, and its offset can be one bit away by chance.
    may_be_foreign = part.position % SECTOR == 0 and (len(parts) == 1 or not candidates)
    by_chance = _CHANCE * (len(candidates) or high - low + 1) if may_be_foreign else 0
    # A block of another file brings the neighbours with it, and a batch of a compacted log nearly fits between those.
    neighbours = [*before[:1], *after[:1]]
    needs_index = bool(neighbours) and all(each in unconfirmed for each in neighbours)
    witnessed, weak = {}, set()
    for value in candidates or _hinted(batch, index, low, high):
        moved = _moved(batch, value)
        one_bit = _one_bit(_stored(batch), _stored(moved))
        is_no_chance = not needs_index and abs(value - batch.base_offset) >= by_chance
        if witness := (one_bit if is_no_chance else None) or _indexed(moved, index):
            witnessed[value] = witness
        elif one_bit:
            weak.add(value)
    candidates = candidates or weak
    if len(candidates) == 1 and not witnessed:
        sequenced = None if needs_index else _sequenced(batch, before, after)
        if witness := sequenced or (_GUESS if allow_guess else None):
            witnessed = {min(candidates): witness}
        else:
            message = f"Offset {min(candidates)} would fit, but no second witness confirms it."
            part.obstacle = Obstacle("needs-guess", message, "--allow-guess")
            return
    if len(witnessed) != 1:
        message = f"Its base offset could be any of {high - low + 1:,} values, from {low} to {high}."
        part.obstacle = Obstacle("ambiguous-offset", message)
        return
    ((value, witness),) = witnessed.items()
    mended = _moved(batch, value)
    if mended != batch:
        patch = Patch(part.position, _stored(mended).to_bytes(8))
        message = f"Set the offset from {_stored(batch)} to {_stored(mended)}, which fits its neighbours. {witness}"
        part.mends.append(Mend("restore-offset", patch, message))
    part.first = part.last = mended
    part.is_rejected, part.obstacle, part.cause = False, None, part.cause if part.mends else ""


class EpochEvidence(NamedTuple):
    """What is known of a log's leader epochs, beside the batches."""

    history: LeaderEpochs
    current: int | None  # the cluster's, where its metadata is at hand
    suspects: Collection[Part]  # the batches whose epoch the check found wrong
    indexes: Mapping[Segment, IndexWitness]
    unconfirmed: Collection[Part]  # the batches beside damage that may be another file's, so that only an index counts


def mend_epochs(parts: Sequence[Part], evidence: EpochEvidence, *, allow_guess: bool) -> None:
    """Restore the epochs of single batches. Epochs never fall; between two different ones, the history decides."""
    known = [part for part in kept(parts) if part.first.magic == 2]
    for number, part in enumerate(known):
        if not part.is_single:
            continue
        batch, value = part.first, _fitting_epoch(known, number, evidence)
        if value == batch.leader_epoch:
            continue
        part.cause = part.cause or f"leader epoch {batch.leader_epoch} does not fit between its neighbours"
        if value is None:
            message = "Neither its neighbours nor the checkpoint leave exactly one epoch. Its records can be read."
            part.obstacle = Obstacle("ambiguous-epoch", message, may_cut=False)
            continue
        witness = (
            _one_bit(batch.leader_epoch, value)
            or _indexed(batch, evidence.indexes[part.segment])
            or _sequenced(batch, _touching(known, number, -1), _touching(known, number, 1))
        )
        if part in evidence.unconfirmed:
            witness = _indexed(batch, evidence.indexes[part.segment])
        if not witness and not allow_guess:
            message = f"Only epoch {value} would fit, but no second witness confirms it. Its records can be read."
            part.obstacle = Obstacle("needs-guess", message, "--allow-guess", may_cut=False)
            continue
        patch = Patch(part.position + LOG_OVERHEAD, value.to_bytes(4))
        message = f"Set the leader epoch from {batch.leader_epoch} to {value}, which alone fits. {witness or _GUESS}"
        part.mends.append(Mend("restore-epoch", patch, message))
        part.first = part.last = batch._replace(leader_epoch=value)


def _fitting_epoch(known: Sequence[Batches], number: int, evidence: EpochEvidence) -> int | None:
    """The epoch that a batch should have: its own unless that is wrong, and None if no single value fits."""

    def epoch_of(at: int) -> int:
        if at < 0:
            return 0
        return known[at].first.leader_epoch if at < len(known) else INT_MAX

    low, own, high = epoch_of(number - 1), epoch_of(number), epoch_of(number + 1)
    is_suspect = known[number] in evidence.suspects
    if not 0 <= low <= high or (low <= own <= high and not is_suspect):
        return own
    # A checkpoint that lacks its newest row looks the same as a wrong epoch in the last batch.
    if number == len(known) - 1 and max(low, evidence.history.latest_epoch) < own <= (evidence.current or -1):
        return own
    recorded = evidence.history.epoch_at(known[number].first.last_offset)
    next_may_be_wrong = high < own <= epoch_of(number + 2) and known[number + 1].is_single
    if low == high and not (next_may_be_wrong and recorded in (None, own)):
        return low
    if recorded is not None and recorded != own and low <= recorded <= high:
        return recorded
    return None if is_suspect else own


def _touching(parts: Sequence[Part], number: int, step: int) -> list[Batches]:
    """The nearest kept parts on one side of `parts[number]`, as far as no other bytes lie between."""
    found: list[Batches] = []
    while len(found) < _NEARBY and 0 <= (neighbour := number + step) < len(parts):
        if not kept([parts[neighbour]]) or not parts[min(number, neighbour)].touches(parts[max(number, neighbour)]):
            break
        found += kept([parts[neighbour]])
        number = neighbour
    return found


def _moved(batch: Batch, base_offset: int) -> Batch:
    return batch._replace(base_offset=base_offset, last_offset=batch.last_offset + base_offset - batch.base_offset)


def _stored(batch: Batch) -> int:
    """The offset in the file. A legacy wrapper stores its last one."""
    return batch.base_offset if batch.magic == 2 else batch.last_offset


def _hinted(batch: Batch, index: IndexWitness, low: int, high: int) -> set[int]:
    """The base offsets from `low` to `high` that one flipped bit, or the batch's index entry, would give."""
    shift = _stored(batch) - batch.base_offset
    values = {((_stored(batch) ^ 1 << bit) % (1 << 64)) - shift for bit in range(64)}
    if (last_offset := index.offset_at(batch.position)) is not None:
        values.add(last_offset - (batch.last_offset - batch.base_offset))
    return {value for value in values if low <= value <= high}


def _one_bit(stated: int, value: int) -> str | None:
    # A flipped sign bit makes the number negative, which sets all higher bits too.
    difference = stated ^ value
    return _ONE_BIT if difference in (-1 << 31, -1 << 63) or (difference > 0 and difference.bit_count() == 1) else None


def _indexed(batch: Batch, index: IndexWitness) -> str | None:
    verdict = index.judge([batch])
    return "An index entry confirms the batch here." if True in verdict and False not in verdict else None


def _sequenced(batch: Batch, before: Sequence[Batches], after: Sequence[Batches]) -> str | None:
    """The witness that the producer's nearest other batch is the one just before or just after this one."""
    if batch.base_sequence < 0:
        return None
    earlier = (each for part in before for each in reversed(part.last_headers()))
    later = (each for part in after for each in part.first_headers())
    previous, following = _of_producer(earlier, batch), _of_producer(later, batch)
    follows = previous is not None and previous.sequence_of(previous.last_offset + 1) == batch.base_sequence
    precedes = following is not None and batch.sequence_of(batch.last_offset + 1) == following.base_sequence
    return "The producer's sequence confirms the batch here." if follows or precedes else None


def _of_producer(batches: Iterator[Batch], batch: Batch) -> Batch | None:
    producer = batch.producer_id, batch.producer_epoch
    return next((b for b in batches if (b.producer_id, b.producer_epoch) == producer and not b.is_control), None)
