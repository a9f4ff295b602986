"""Which valid batches of a segment belong there, as far as the segment's own folder can tell.

A chain is a row of valid batches that follow each other in bytes and in offsets. A misdirected write leaves a chain of
its own between damaged ranges. Each chain gets a level of trust, and where two cannot both be right, the better wins.
"""

from bisect import bisect_left, insort
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise

from segments.disk.segment import Segment
from segments.doctor.mend.part import Batches, Broken, Part
from segments.doctor.mend.witnesses import IndexVerdict, IndexWitness
from segments.doctor.offsets import Offsets
from segments.format.batch import Batch
from segments.format.cursor import INT_MAX
from segments.format.limits import MIB

# A longer chain is taken to be the segment's own: file systems and disks misplace smaller blocks than this.
MAX_MISPLACED_BYTES = MIB


class Trust(IntEnum):
    DISPROVED = 0  # the indexes, the epoch history or the replicas show that other batches belong here
    DOUBTED = 1  # an index contradicts it, but nothing shows that the index is right
    UNCONFIRMED = 2
    ANCHORED = 3  # it starts or ends where the file does, or the time index matches
    VOUCHED = 4  # the offset index or a replica matches, or it is long
    SOUND = 5  # nothing is wrong in its segment


@dataclass(eq=False)
class Chain:
    parts: list[Batches]
    trust: Trust = Trust.SOUND
    doubt: str = ""  # why the trust is low
    is_confirmed: bool = False  # another copy has one of its batches
    is_disputed: bool = False  # an equally good copy has other batches at its offsets

    @property
    def first(self) -> Batch:
        return self.parts[0].first

    @property
    def last(self) -> Batch:
        return self.parts[-1].last

    @property
    def offsets(self) -> Offsets:
        return Offsets(self.first.base_offset, self.last.last_offset)

    @property
    def size(self) -> int:
        return self.last.end - self.first.position

    @property
    def is_single(self) -> bool:
        return self.first.position == self.last.position

    @property
    def strength(self) -> Trust:
        """The trust, with what the other copies add to it."""
        return max(self.trust, Trust.VOUCHED) if self.is_confirmed else self.trust

    def probes(self) -> Iterator[tuple[Batches, Batch]]:
        """The batches by which it is compared: all, if it may be misplaced, and else the ends of its parts."""
        is_suspect = self.trust < Trust.SOUND and self.size <= MAX_MISPLACED_BYTES
        for part in self.parts:
            batches = part.headers() if is_suspect else dict.fromkeys((part.first, part.last))
            yield from ((part, batch) for batch in batches)


class SegmentChains:
    """One segment's parts and chains. `limit` is the next segment's base offset, and None for the last segment."""

    def __init__(
        self, segment: Segment, parts: list[Part], limit: int | None, suspects: Collection[int], *, compacted: bool
    ) -> None:
        """`suspects` holds the positions of the batches whose offset the check found wrong."""
        self.segment = segment
        self.parts = parts
        self.limit = limit
        self.compacted = compacted
        self.index = IndexWitness(segment)
        self.is_damaged = any(isinstance(part, Broken) for part in parts)
        self.chains = _chains([part for part in parts if isinstance(part, Batches)], suspects, compacted)
        in_order = all(a.last.last_offset < b.first.base_offset for a, b in pairwise(self.chains))
        self.is_sound = not self.is_damaged and not suspects and in_order and all(map(self.holds, self.chains))
        if not self.is_sound:
            self._weigh()
            self._disprove_lone_batches(suspects)

    @property
    def bounds(self) -> Offsets:
        # A segment that truly spans too many offsets is Kafka's to split.
        return Offsets(self.segment.base_offset, None if self.limit is None else self.limit - 1)

    def holds(self, chain: Chain) -> bool:
        """Whether the chain's offsets lie within the segment's. A compacted one may start in the middle of a batch."""
        first = chain.first.last_offset if self.compacted and chain.first.position == 0 else chain.first.base_offset
        overflows = self.is_damaged and chain.last.last_offset > self.segment.base_offset + INT_MAX
        return self.segment.base_offset <= first and chain.last.last_offset <= self.bounds.top and not overflows

    def chains_beside(self, position: int, end: int) -> list[Chain]:
        """The chains that end where this range of bytes starts, or start where it ends."""
        before, after = (bisect_left(self.chains, each, key=_position) for each in (position, end))
        nearest = (*self.chains[max(0, before - 1) : before], *self.chains[after : after + 1])
        return [each for each in nearest if each.last.end == position or each.first.position == end]

    def room_of(self, chosen: Sequence[Chain], number: int) -> Offsets:
        """The offsets that the bytes of one of the chosen chains may have held: all between its neighbours."""
        first = chosen[number - 1].last.last_offset + 1 if number else self.segment.base_offset
        last = chosen[number + 1].first.base_offset - 1 if number + 1 < len(chosen) else self.bounds.last_offset
        return Offsets(min(first, chosen[number].first.base_offset), last)

    def select(self) -> tuple[list[Chain], dict[Chain, Chain | None]]:
        """The chains that stay, in order; and each other chain with the rival that beat it, if one did."""
        chosen: list[Chain] = []
        losers: dict[Chain, Chain | None] = {}
        for chain in sorted(self.chains, key=lambda each: (each.strength, each.trust, each.size), reverse=True):
            number = bisect_left(chosen, chain.first.position, key=_position)
            rivals = [each for each in chosen[max(0, number - 1) : number] if not _precedes(each, chain)]
            rivals += [each for each in chosen[number : number + 1] if not _precedes(chain, each)]
            if chain.strength is Trust.DISPROVED or not self.holds(chain):
                losers[chain] = None
            elif rivals:
                losers[chain] = max(rivals, key=lambda each: each.strength)
            else:
                insort(chosen, chain, key=_position)
        return chosen, losers

    def share_trust(self, chosen: Sequence[Chain]) -> None:
        """In a compacted log, give the batch at the edge of a chain the trust of the rest, once it is seen to fit."""
        pairs = [(a, b) for a, b in pairwise(chosen) if self.compacted and a.parts[-1].touches(b.parts[0])]
        for giver, taker in (*pairs, *((b, a) for a, b in reversed(pairs))):
            if taker.trust >= Trust.UNCONFIRMED:
                taker.trust = max(taker.trust, giver.strength)

    def _weigh(self) -> None:
        verdicts = [self._verdict(chain) for chain in self.chains]
        last_placed = max((number for number, each in enumerate(verdicts) if each.by_position), default=-1)
        times_are_right = any(each.by_time for each in verdicts)
        for number, (chain, verdict) in enumerate(zip(self.chains, verdicts, strict=True)):
            ends_file = chain.last.end == self.segment.size
            starts_file = chain.first.position == 0 and 0 < chain.first.base_offset == self.segment.base_offset
            if verdict.by_time is False:
                chain.trust = Trust.DISPROVED if times_are_right and self.is_damaged else Trust.DOUBTED
                chain.doubt = "is not what the time index has there"
            elif verdict.by_position is False:
                # Bytes that were lost or added move all later batches, which are still the segment's own.
                chain.trust = Trust.DISPROVED if number < last_placed and self.is_damaged else Trust.DOUBTED
                chain.doubt = "is not what the offset index has there"
            elif verdict.by_position or (ends_file and chain.last.last_offset + 1 == self.limit):
                chain.trust = Trust.VOUCHED
            else:
                chain.trust = Trust.ANCHORED if verdict.by_time or starts_file or ends_file else Trust.UNCONFIRMED

    def _disprove_lone_batches(self, suspects: Collection[int]) -> None:
        """Take the trust from single batches whose offset, which no CRC covers, shows signs of damage."""
        starts, ends = {each.first.position for each in self.chains}, {each.last.end for each in self.chains}
        for chain in self.chains:
            batch = chain.first
            # Across damage, it may be the neighbours that are in the wrong place.
            has_neighbour = batch.position in ends or batch.end in starts or not self.is_damaged
            if batch.position in suspects and has_neighbour:
                chain.trust, chain.doubt = Trust.DISPROVED, "does not fit between its neighbours"
            elif chain.is_single and batch.base_offset == 0 < batch.position and batch.end < self.segment.size:
                chain.trust, chain.doubt = Trust.DISPROVED, "may have had its offset zeroed with the bytes before it"
            elif chain.is_single and self._may_be_overwritten(chain):
                chain.trust, chain.doubt = Trust.DISPROVED, "may have had its offset overwritten, as its length was"

    def _may_be_overwritten(self, chain: Chain) -> bool:
        """Whether damage reaches from before a batch into its length, and nothing confirms the offset in between."""
        (part,) = chain.parts
        if chain.trust >= Trust.VOUCHED or not any(mend.code == "restore-length" for mend in part.mends):
            return False
        number = bisect_left(self.parts, part.position, key=lambda each: each.position)
        if not number or not isinstance(before := self.parts[number - 1], Broken):
            return False
        follows = before.claim is not None and before.claim.last_offset + 1 == part.first.base_offset
        return not follows and not self._verdict(chain).by_time

    def _verdict(self, chain: Chain) -> IndexVerdict:
        if chain.size > MAX_MISPLACED_BYTES:
            return IndexVerdict(True, None)
        return self.index.judge([batch for part in chain.parts for batch in part.headers()])


def _chains(parts: Sequence[Batches], suspects: Collection[int], compacted: bool) -> list[Chain]:
    rows: list[list[Batches]] = []
    for part in parts:
        if rows and _continues(rows[-1][-1], part, suspects, compacted):
            rows[-1].append(part)
        else:
            rows.append([part])
    return [Chain(piece) for row in rows for piece in _without_loose_ends(row) if piece]


def _continues(part: Batches, following: Batches, suspects: Collection[int], compacted: bool) -> bool:
    skipped = following.first.base_offset - part.last.last_offset - 1
    is_suspect = part.position in suspects or following.position in suspects
    return part.touches(following) and (skipped == 0 or (skipped > 0 and compacted)) and not is_suspect


def _without_loose_ends(row: list[Batches]) -> list[list[Batches]]:
    """Split off a first or last batch beyond a gap: damage may have changed its offset, and no CRC would show it."""

    def skips(number: int) -> bool:
        return len(row) > 1 and row[number + 1].first.base_offset > row[number].last.last_offset + 1

    start = 1 if skips(0) else 0
    stop = max(start, len(row) - 1 if skips(len(row) - 2) else len(row))
    return [row[:start], row[start:stop], row[stop:]]


def _position(chain: Chain) -> int:
    return chain.first.position


def _precedes(chain: Chain, following: Chain) -> bool:
    return chain.last.last_offset < following.first.base_offset
