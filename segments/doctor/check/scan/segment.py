"""Reading a segment into a `Scan`, in one piece or in several side by side."""

from bisect import bisect_left
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import pairwise
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from segments.disk.files import File
from segments.disk.segment import Segment
from segments.disk.uncached import Throttler, UncachedSource
from segments.doctor.check.scan.records import damaged_records
from segments.doctor.check.scan.result import BatchHeader, Depth, IndexScan, OffsetGap, Scan, ScannedDamage
from segments.doctor.check.scan.transactions import TransactionScanner
from segments.format.audit import Audit
from segments.format.batch import CODECS, HEADER_SIZE, Batch, Trait, parse_header
from segments.format.damage import Damage
from segments.format.indexes import OFFSET_ENTRY, TIME_ENTRY, OffsetIndex, TimeIndex
from segments.format.kernel import kernel
from segments.format.kernel.results import RunSummary
from segments.format.limits import MAX_TEXT_BYTES
from segments.format.resync import first_batch
from segments.format.source import Source, read_bytes
from segments.format.walk import Run, walk
from segments.replay.survey import Survey

if TYPE_CHECKING:
    from segments.payloads.registry import Registry

MAX_HEADERS = 20_000
MAX_DAMAGES = 1000
_CUT_REACH = 8 << 20
_header_fields = attrgetter(*BatchHeader._fields)


class Cut(NamedTuple):
    """Where a piece starts: at a batch, and at a slot of each index."""

    position: int = 0
    offset_slot: int = 0
    time_slot: int = 0


class PieceScan(NamedTuple):
    """The scan of a piece, with what `join` needs to know of it."""

    scan: Scan
    first_time_entry: int | None = None
    transactional: bool = False


class _Entries:
    """The slots from `start` to `stop` of an offset or time index."""

    def __init__(self, file: File | None, timed: bool, start: int, stop: int | None, throttler: Throttler) -> None:
        self.layout = TIME_ENTRY if timed else OFFSET_ENTRY
        self.data = memoryview(b"")
        self._timed = timed
        self._scan: IndexScan | None = None
        try:
            if file:
                with UncachedSource(file.open(), throttler) as source:
                    self._read(source, start, stop)
        except FileNotFoundError:
            pass
        except OSError as error:
            self._scan = IndexScan(unreadable=error.strerror or str(error))

    def _read(self, source: UncachedSource, start: int, stop: int | None) -> None:
        used = len((TimeIndex if self._timed else OffsetIndex)(source.plain, 0))
        count = max(0, (used if stop is None else stop) - start)
        buffer = memoryview(bytearray(min(count * self.layout.size, MAX_TEXT_BYTES)))
        self.data = buffer[: source.read_into(buffer, start * self.layout.size)]
        self._scan = IndexScan(source.size, used)

    def __len__(self) -> int:
        return len(self.data) // self.layout.size

    def __getitem__(self, slot: int) -> tuple[int, ...]:
        return self.layout.unpack_from(self.data, slot * self.layout.size)

    def scan(self, slot: int, wrong_at: int, end: int) -> IndexScan | None:
        """The result for this index.

        `slot` and `wrong_at` are where the audit got to. What it never reached lies beyond the log's `end`.
        """
        if self._scan is None or not (count := len(self)):
            return self._scan
        key, value = self[count - 1]
        scan = IndexScan(self._scan.size, self._scan.entries, key, value)
        rising = kernel.rising_entries(self.data, self._timed)
        if (wrong := min(slot, rising)) == count:
            return scan
        shown_at = wrong_at if wrong_at >= 0 else end
        rest = self.data[wrong * self.layout.size :]
        return scan._replace(
            wrong_slot=wrong,
            wrong_key=self[wrong][0],
            wrong_value=self[wrong][1],
            wrong_at=None if rising <= slot else shown_at,
            maybe_stale=kernel.rising_entries(rest, self._timed) == count - wrong,
        )


def scan_piece(
    segment: Segment,
    depth: Depth,
    throttler: Throttler,
    start: Cut,
    stop: Cut | None = None,
    registry: "Registry | None" = None,
    on_item: Callable[[Run | Damage], None] = lambda item: None,
) -> PieceScan:
    """Scan a segment from one cut to the next. `Depth.PAYLOADS` goes by the schemas in `registry`."""
    payloads = None
    if depth is Depth.PAYLOADS:
        from segments.doctor.check.scan.payloads import PayloadScanner  # only a deep check loads the decoders

        payloads = PayloadScanner(segment, registry)
    # The indexes first: a live broker writes a batch before its entries, so they cannot then point beyond the log.
    offsets = _Entries(segment.index, False, start.offset_slot, stop and stop.offset_slot, throttler)
    times = _Entries(segment.time_index, True, start.time_slot, stop and stop.time_slot, throttler)
    with ExitStack() as stack:
        transactions = TransactionScanner(segment.txn_index, stack)
        try:
            log = stack.enter_context(UncachedSource(segment.log.open(), throttler))
        except FileNotFoundError:
            return PieceScan(Scan(vanished=True))
        except OSError as error:
            return PieceScan(Scan(unreadable=error.strerror or str(error)))
        log.size = min(log.size, stop.position) if stop else log.size
        scanner = _Scanner(segment.base_offset, log.plain, offsets, times)
        for item in walk(log, start.position, base_offset=segment.base_offset, scan=scanner.scan):
            on_item(item)
            if isinstance(item, Damage):
                scanner.add_damage(item)
                if stop or start.position:  # `join` will have the whole file read again
                    break
                continue
            scanner.survey = scanner.survey.plus(item)
            if item.traits & Trait.TRANSACTIONAL:
                transactions.add(item)
            if depth >= Depth.RECORDS or item.codecs >> len(CODECS):
                for damage in damaged_records(item):
                    scanner.keep_damage(damage)
            if payloads:
                payloads.add(item)
        scan = transactions.finish(scanner.finish())
        scan = scan._replace(payloads=payloads.finish()) if payloads else scan
    return PieceScan(scan, times[0][0] if len(times) else None, transactions.met_any)


class _Scanner:
    """Collects a `Scan` during one walk. Its `scan` has the kernel audit the indexes in the same pass."""

    def __init__(self, base_offset: int, log: Source, offsets: _Entries, times: _Entries) -> None:
        self.base_offset = base_offset
        self.log = log
        self.offsets = offsets
        self.times = times
        self.survey = Survey()
        self.state: tuple[int, ...] = Audit()
        self.headers: dict[int, BatchHeader] = {}
        self.damages: list[ScannedDamage] = []
        self.cut_short_at: int | None = None
        self._after_damage = False

    def scan(self, data: memoryview, position: int, verify: bool) -> RunSummary:
        if self._after_damage and (run := Run(position, data, *kernel.scan(data, verify))).size:
            self._resume(run.first_offset)
        summary, marked, self.state = kernel.audit(
            data, verify, position, self.base_offset, self.offsets.data, self.times.data, self.state
        )
        if marked and self.cut_short_at is None:
            self._keep_headers(marked)
            if len(self.headers) > MAX_HEADERS:
                self.cut_short_at = position + summary.size
        return summary

    def add_damage(self, damage: Damage) -> None:
        self.survey = self.survey.plus(damage)
        self._after_damage = True
        first, last = (damage.header.base_offset, damage.header.last_offset) if damage.header else (None, None)
        kept = ScannedDamage(damage.position, damage.length, damage.kind.value, damage.cause, first, last)
        self.keep_damage(kept._replace(single=damage.single, intact=damage.intact))

    def keep_damage(self, damage: ScannedDamage) -> None:
        if self.cut_short_at is not None:
            return
        if len(self.damages) < MAX_DAMAGES:
            self.damages.append(damage)
        else:
            self.cut_short_at = damage.position

    def _resume(self, first_offset: int) -> None:
        """Go on after damage. The harmed batches' timestamps are lost, so their time entries are taken on trust."""
        state = Audit(*self.state)
        slot = bisect_left(self.times, first_offset - self.base_offset, state.time_slot, key=lambda entry: entry[1])
        newest = max(state.max_timestamp, self.times[slot - 1][0] if slot > state.time_slot else -1)
        self.state, self._after_damage = state._replace(resumed=1, max_timestamp=newest), False

    def _header(self, position: int) -> Batch | None:
        try:
            return parse_header(read_bytes(self.log, position, HEADER_SIZE), position)
        except OSError:
            return None

    def _keep_headers(self, positions: list[int]) -> None:
        for position in positions:
            if position >= 0 and position not in self.headers and (batch := self._header(position)):
                self.headers[position] = BatchHeader(*_header_fields(batch))

    def finish(self) -> Scan:
        state, end = Audit(*self.state), self.survey.size
        self._keep_headers([state.before_last_at, state.last_at])
        after_gap = self._header(state.gap_at) if state.gaps else None
        offset_slot = state.offset_slot
        if state.offset_fault_at < 0 < offset_slot and state.last_at >= 0:
            relative, position = self.offsets[offset_slot - 1]
            if position <= state.last_at and self.base_offset + relative > state.last_offset:
                offset_slot -= 1  # no later batch has its offset either
        offset_index = self.offsets.scan(offset_slot, state.offset_fault_at, end)
        if offset_index and offset_index.maybe_stale and (last := self._header(max(offset_index.last_value, 0))):
            is_live = last.last_offset == self.base_offset + offset_index.last_key
            offset_index = offset_index._replace(maybe_stale=not is_live)
        return Scan(
            self.survey,
            tuple(sorted(self.headers.values())),
            tuple(self.damages),
            after_gap and OffsetGap(state.gap_at, state.gap_from, after_gap.base_offset - 1, state.gaps),
            self.cut_short_at,
            offset_index,
            self.times.scan(state.time_slot, state.time_fault_at, end),
        )


def plan_cuts(segment: Segment, pieces: int) -> list[Cut]:
    """Where the offset index says that batches start. `join` finds out if it lied."""
    cuts = [Cut()]
    if pieces < 2 or segment.txn_index:
        return cuts
    with suppress(OSError), segment.open_index(OffsetIndex) as offsets, segment.open_index(TimeIndex) as times:
        for number in range(1, pieces):
            wanted = segment.size * number // pieces
            slot = bisect_left(offsets, wanted, key=lambda entry: entry.position)
            position = offsets[slot].position if slot < len(offsets) else _boundary_near(segment, wanted)
            if position > cuts[-1].position and (batch := segment.header_at(position)):
                cuts.append(Cut(position, slot, bisect_left(times, batch.base_offset, key=lambda entry: entry.offset)))
    return cuts


def _boundary_near(segment: Segment, position: int) -> int:
    """The start of the next batch within `_CUT_REACH`, or 0. The bound keeps a file of garbage quick to cut."""
    with segment.log.open() as log:
        log.size = min(log.size, position + _CUT_REACH)
        found = first_batch(log, position, base_offset=segment.base_offset)
        return found if found < log.size else 0


def join(pieces: list[PieceScan]) -> Scan | None:
    """The scan of the whole segment, if the pieces are faultless and fit together.

    Otherwise None, and it takes one read from the start: only that tells real batches from stored copies, and one
    cause from its consequences.
    """
    scans = [piece.scan for piece in pieces]
    if len(scans) == 1:
        return scans[0]
    indexes = [index for scan in scans for index in (scan.offset_index, scan.time_index) if index]
    if (
        any(piece.transactional for piece in pieces)
        or any(scan.damages or scan.cut_short_at or not scan.survey.flawless or not scan.headers for scan in scans)
        or any(index.wrong_slot is not None or index.unreadable for index in indexes)
    ):
        return None
    whole = scans[0]
    for before, piece in pairwise(pieces):
        scan, last, first = piece.scan, before.scan.headers[-1], piece.scan.headers[0]
        newer = piece.first_time_entry is None or piece.first_time_entry > whole.survey.max_timestamp
        if last.end != first.position or first.base_offset <= last.last_offset or not newer:
            return None
        gaps = [whole.gap, scan.gap]
        if first.base_offset > last.last_offset + 1 and not first.is_wrapper:
            gaps.insert(1, OffsetGap(first.position, last.last_offset + 1, first.base_offset - 1, 1))
        found = [gap for gap in gaps if gap]
        whole = Scan(
            _sum(whole.survey, scan.survey),
            whole.headers + scan.headers,
            gap=found[0]._replace(places=sum(gap.places for gap in found)) if found else None,
            offset_index=_later(whole.offset_index, scan.offset_index),
            time_index=_later(whole.time_index, scan.time_index),
            payloads=whole.payloads.plus(scan.payloads),
        )
    return whole


def _sum(first: Survey, second: Survey) -> Survey:
    return second._replace(
        batch_count=first.batch_count + second.batch_count,
        record_count=first.record_count + second.record_count,
        first_offset=first.first_offset,
        max_timestamp=max(first.max_timestamp, second.max_timestamp),
    )


def _later(first: IndexScan | None, second: IndexScan | None) -> IndexScan | None:
    return second if second and second.last_key >= 0 else first
