"""What one read of a segment and its indexes shows, without any judgement.

A `Scan` depends on those files alone, so segments are read in parallel and a scan is kept while they are unchanged.
It is small whatever the segment's size: of all the batches it holds only a few headers: those at either end and around
each break. Between two headers that are not neighbours, offsets rise and the leader epoch stays the same.
"""

from enum import IntEnum
from typing import NamedTuple

from segments.replay.survey import Survey

MAX_POISONS = 10  # of one segment


class Depth(IntEnum):
    """How far a scan looks into the batches."""

    BATCHES = 0  # as a starting broker does
    RECORDS = 1
    PAYLOADS = 2


class BatchHeader(NamedTuple):
    """The header fields of a batch with a valid CRC."""

    position: int
    size: int
    base_offset: int
    last_offset: int
    leader_epoch: int
    crc: int
    producer_id: int = -1
    base_sequence: int = -1
    is_wrapper: bool = False  # then `base_offset` is that of its last record

    @property
    def end(self) -> int:
        return self.position + self.size

    @property
    def span(self) -> int:
        return self.last_offset - self.base_offset + 1


class ScannedDamage(NamedTuple):
    """A `Damage` in a form that can be stored. The kind `bad-records` is a batch with a valid CRC and bad records."""

    position: int
    length: int
    kind: str
    cause: str
    first_offset: int | None = None  # as the first harmed batch says of itself
    last_offset: int | None = None
    single: bool = False
    intact: bool = False

    @property
    def end(self) -> int:
        return self.position + self.length


class OffsetGap(NamedTuple):
    """The first place where offsets are skipped inside a segment, and how many such places there are."""

    position: int
    first_offset: int
    last_offset: int
    places: int


class IndexScan(NamedTuple):
    """What reading an index showed. `last_key` and `last_value` are the two fields of its last entry, as stored."""

    size: int = 0
    entries: int = 0  # without the zero padding
    last_key: int = -1
    last_value: int = -1
    wrong_slot: int | None = None  # the first entry that is wrong
    wrong_key: int = 0
    wrong_value: int = 0
    wrong_at: int | None = None  # where in the log that showed; None if the entry is out of order in itself
    maybe_stale: bool = False  # all from there on could be left over from before a truncation
    unreadable: str | None = None


class TxnMarker(NamedTuple):
    """A transaction marker, where the segment alone cannot settle it, or where the `.txnindex` has it wrong."""

    producer_id: int
    offset: int
    aborted: bool
    first_offset: int | None  # of the transaction's data in this segment
    indexed_from: int | None  # the first offset in its `.txnindex` entry, if it has one
    is_first: bool  # the producer's first marker in the segment: the transaction may have begun earlier


class OpenTxn(NamedTuple):
    """A transaction that is still open at the segment's end."""

    producer_id: int
    first_offset: int
    position: int


class Poison(NamedTuple):
    """A record that does not fit its schema, with the place of its batch."""

    offset: int
    position: int
    size: int
    cause: str


class PayloadScan(NamedTuple):
    """What decoding the records showed. Unlike the rest of a scan, it depends on the cluster's schemas."""

    decoded: int = 0
    poisoned: int = 0
    poisons: tuple[Poison, ...] = ()  # the first few
    unknown: str | None = None  # about the first record that could not be judged

    def plus(self, later: "PayloadScan") -> "PayloadScan":
        """The result for two pieces of a segment together."""
        poisons = (self.poisons + later.poisons)[:MAX_POISONS]
        counts = self.decoded + later.decoded, self.poisoned + later.poisoned
        return PayloadScan(*counts, poisons, self.unknown or later.unknown)


class Scan(NamedTuple):
    """What one read of a segment and its indexes showed."""

    survey: Survey = Survey()
    headers: tuple[BatchHeader, ...] = ()
    damages: tuple[ScannedDamage, ...] = ()
    gap: OffsetGap | None = None
    cut_short_at: int | None = None  # from here on there were too many breaks to keep
    offset_index: IndexScan | None = None  # None where there is no such file
    time_index: IndexScan | None = None
    txn_index: IndexScan | None = None
    txn_markers: tuple[TxnMarker, ...] = ()
    open_txns: tuple[OpenTxn, ...] = ()
    unreadable: str | None = None  # why the `.log` would not open
    vanished: bool = False
    payloads: PayloadScan = PayloadScan()

    @property
    def is_repeatable(self) -> bool:
        """Whether reading the same files again would give the same, because nothing was refused."""
        refused = any(index and index.unreadable for index in (self.offset_index, self.time_index, self.txn_index))
        return not (refused or self.unreadable or self.vanished or any(f.kind == "unreadable" for f in self.damages))
