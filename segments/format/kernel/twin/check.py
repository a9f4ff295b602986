"""What a CRC cannot vouch for: the order of batches, the indexes, and the records inside."""

from segments.format.audit import NEIGHBOURS, Audit
from segments.format.batch import HEADER, HEADER_SIZE, NO_TIMESTAMP, Batch, iter_batches
from segments.format.cursor import Buffer, wrap64
from segments.format.indexes import OFFSET_ENTRY, TIME_ENTRY
from segments.format.kernel.results import RunSummary
from segments.format.kernel.twin.records import count_records
from segments.format.kernel.twin.walk import scan

__all__ = ["audit", "bodies_match", "doubtful_batches", "rising_entries"]


def audit(
    data: Buffer, verify: bool, position: int, base: int, offsets: Buffer, times: Buffer, state: tuple[int, ...], /
) -> tuple[RunSummary, list[int], tuple[int, ...]]:
    """Scan `data`, which lies at `position`, and follow its good batches through the entries of their two indexes.

    The result is that of `scan`, the positions of the batches around each break, some of them twice, and the next
    `Audit`. A break is damage, offsets that run backwards, or a change of leader epoch. Each index is followed up to
    its first wrong entry.
    """
    summary, marks, now = scan(data, verify), [], Audit(*state)
    owed, gaps, gap_at, gap_from = now.owed, now.gaps, now.gap_at, now.gap_from
    for batch in iter_batches(memoryview(data)[: summary.size], position):
        if now.last_at >= 0:
            if now.resumed or batch.base_offset <= now.last_offset or batch.leader_epoch != now.last_epoch:
                marks += [at for at in (now.before_last_at, now.last_at) if at >= 0]
                owed = NEIGHBOURS
            if batch.base_offset > now.last_offset + 1 and not now.resumed and not batch.is_wrapper:
                if not gaps:
                    gap_at, gap_from = batch.position, now.last_offset + 1
                gaps += 1
        if owed > 0:
            marks.append(batch.position)
            owed -= 1
        newest = max(now.max_timestamp, batch.max_timestamp, NO_TIMESTAMP)
        last = batch.position, now.last_at, batch.last_offset, batch.leader_epoch
        cursors = *_follow_offsets(offsets, now, base, batch), *_follow_times(times, now, base, batch, newest)
        now = Audit(*last, newest, owed, 0, gaps, gap_at, gap_from, *cursors)
    return summary, marks, tuple(now)


def _follow_offsets(entries: Buffer, now: Audit, base: int, batch: Batch) -> tuple[int, int]:
    """An entry points at a batch, and no earlier batch reaches its offset.

    Before Kafka 4.1 the offset may be that of a later batch, but one that comes before the next entry's.
    """
    slot, size = now.offset_slot, OFFSET_ENTRY.size
    while now.offset_fault_at < 0 <= slot < len(entries) // size:
        relative, position = OFFSET_ENTRY.unpack_from(entries, slot * size)
        if position > batch.position:
            break
        if position < batch.position:
            sound = bool(now.resumed)  # it points into the damage
        else:
            earlier = OFFSET_ENTRY.unpack_from(entries, (slot - 1) * size)[0] if slot and not now.resumed else None
            reached = earlier is None or wrap64(base + earlier) <= now.last_offset
            sound = now.last_at < 0 or (reached and wrap64(base + relative) > now.last_offset)
        if not sound:
            return slot, batch.position
        slot += 1
    return slot, now.offset_fault_at


def _follow_times(entries: Buffer, now: Audit, base: int, batch: Batch, newest: int) -> tuple[int, int]:
    """An entry holds the largest timestamp up to its offset. Kafka writes the base offset where it knows no better."""
    slot, size = now.time_slot, TIME_ENTRY.size
    while now.time_fault_at < 0 <= slot < len(entries) // size:
        timestamp, relative = TIME_ENTRY.unpack_from(entries, slot * size)
        offset = wrap64(base + relative)
        if offset > batch.last_offset:
            break
        if timestamp != newest and offset != base and not (now.resumed and offset < batch.base_offset):
            return slot, batch.position
        slot += 1
    return slot, now.time_fault_at


def rising_entries(entries: Buffer, timed: bool, /) -> int:
    """How many entries of an offset index, or with `timed` of a time index, are in order. Time entries may share an
    offset; nothing else repeats, and nothing is negative."""
    layout, last_key, last_value = TIME_ENTRY if timed else OFFSET_ENTRY, -1, -1
    count = len(entries) // layout.size
    for slot, (key, value) in enumerate(layout.iter_unpack(memoryview(entries)[: count * layout.size])):
        if key <= last_key or value < 0 or value < last_value + (not timed):
            return slot
        last_key, last_value = key, value
    return count


def doubtful_batches(data: Buffer, /) -> list[int]:
    """The positions of all but the plain data batches whose records are well-formed and agree with their header."""
    return [batch.position for batch in iter_batches(data) if not _plainly_whole(batch)]


def _plainly_whole(batch: Batch) -> bool:
    if batch.magic < 2 or batch.codec_id or batch.is_control:
        return False
    return bodies_match(batch.data[:HEADER_SIZE], memoryview(batch.data)[HEADER_SIZE:], b"")


def bodies_match(headers: Buffer, bodies: Buffer, mark: Buffer, /) -> bool:
    """Whether each of these magic 2 headers has a body of well-formed records that agree with it, in count and offsets.

    The bodies are decompressed, and `mark` lies between each two. It must not look like the start of a record.
    """
    rest, count = memoryview(bodies), len(headers) // HEADER_SIZE
    for number in range(count):
        _, _, _, _, _, _, last_offset_delta, *_, records = HEADER.unpack_from(headers, number * HEADER_SIZE)
        found = count_records(rest)
        if not (found.offsets_rise and found.records == records and found.last_offset_delta <= last_offset_delta):
            return False
        after = bytes(mark) if number < count - 1 else b""
        if rest[found.end : found.end + len(after)] != after:
            return False
        rest = rest[found.end + len(after) :]
    return not rest
