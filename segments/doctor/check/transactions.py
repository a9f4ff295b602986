"""A partition's transaction indexes against its markers."""

from collections.abc import Iterator

from segments import units
from segments.doctor.check.scan.result import OpenTxn, TxnMarker
from segments.doctor.check.scan.transactions import is_misindexed
from segments.doctor.check.scanned import ScannedPartition, ScannedSegment
from segments.doctor.findings.finding import Finding, Severity, finding, offsets_text
from segments.format.indexes import TXN_ENTRY
from segments.format.names import FileKind
from segments.units import names_text


def judge_transactions(scanned: ScannedPartition, explained: set[str]) -> tuple[list[Finding], bool]:
    """The findings for the transaction indexes, and whether a transaction is still open at the log's end."""
    findings: list[Finding] = []
    still_open: dict[int, OpenTxn] = {}
    for segment in scanned.judged.values():
        scan, next_base = segment.scan, segment.next_base
        # A marker may lie in the damage, or in a segment that is not here.
        is_sound = segment.was_read and not (scan.damages or segment.order_findings or segment.log.name in explained)
        wrong = []
        for txn_marker in scan.txn_markers:
            earlier = still_open.pop(txn_marker.producer_id, None) if txn_marker.is_first else None
            txn_marker = txn_marker._replace(first_offset=earlier.first_offset) if earlier else txn_marker
            if not txn_marker.is_first or is_misindexed(txn_marker, txn_marker.first_offset):
                wrong.append(txn_marker)
        still_open = {each.producer_id: each for each in scan.open_txns} | still_open
        if segment.was_read and (scan.txn_index or wrong):
            findings += _judge_index(scanned, segment, wrong, is_sound)
        hole = next_base is not None and scan.survey.last_offset + 1 < next_base and not scanned.looks_compacted
        if not is_sound or hole or (next_base is not None and segment.at + 1 not in scanned.judged):
            still_open.clear()

    partition = scanned.partition
    has_snapshot = bool(partition.files_of(FileKind.PRODUCER_SNAPSHOT))
    if still_open and scanned.shutdown == "clean" and not has_snapshot and not scanned.partial:
        first = min(each.first_offset for each in still_open.values())
        message = (
            f"A transaction has been open since offset {first}. After a clean stop the broker takes a folder without "
            "snapshots to have no producers, so its records would be read as committed."
        )
        findings.append(finding("missing-snapshot", partition.path, message, offsets=(first, None)))
    return findings, bool(still_open)


def _judge_index(
    scanned: ScannedPartition, segment: ScannedSegment, wrong: list[TxnMarker], is_sound: bool
) -> Iterator[Finding]:
    index = segment.scan.txn_index
    path, start = segment.log.path.with_suffix(".txnindex"), scanned.partition.log_start_offset
    rebuilt = " The next start rebuilds it." if scanned.is_recovered(segment) else ""
    severity: Severity = "warning" if rebuilt else "error"
    if index is None:
        if unlisted := [each for each in wrong if each.aborted and each.offset >= start]:
            message = f"It is missing, so {_exposed(unlisted)}.{rebuilt}"
            severity = severity if scanned.shutdown else "warning"
            yield finding("missing-txn-index", path, message, severity=severity, offsets=_range(unlisted))
        return
    wrong = [each for each in wrong if each.offset >= start and (each.first_offset or start) >= start]
    span = (index.wrong_slot or 0) * TXN_ENTRY.size, TXN_ENTRY.size
    if index.unreadable:
        yield finding("unreadable", path, f"It cannot be read: {index.unreadable}.")
    elif index.wrong_slot is not None and index.wrong_at is None:
        message = f"Entry {index.wrong_slot + 1:,} has an unknown version, so the broker refuses to start."
        yield finding("bad-txn-index", path, message, span=span)
    elif index.wrong_slot is not None and index.wrong_value < segment.base_offset:
        message = f"Entry {index.wrong_slot + 1:,} is from before the segment. The next start rebuilds the file."
        yield finding("bad-txn-index", path, message, severity="warning", span=span)
    elif is_sound and wrong:
        hidden = [each for each in wrong if not each.aborted]
        harm = f"it hides committed records at {offsets_text(*_range(hidden))}" if hidden else _exposed(wrong)
        message = f"It disagrees with {units.plural(len(wrong), 'marker')} in the log, so {harm}.{rebuilt}"
        yield finding("bad-txn-index", path, message, severity=severity, offsets=_range(wrong))
    elif is_sound and index.wrong_slot is not None:
        entry = f"Entry {index.wrong_slot + 1:,} aborts {offsets_text(index.wrong_key, index.wrong_value)}"
        message = f"{entry}, but the log has no marker there.{rebuilt}"
        yield finding("bad-txn-index", path, message, severity="warning", span=span)
    elif spare := index.size % TXN_ENTRY.size:
        message = "Its last entry is cut short. The broker ignores that, but would append behind it."
        yield finding("bad-txn-index", path, message, severity="warning", span=(index.size - spare, spare))


def _range(txn_markers: list[TxnMarker]) -> tuple[int, int]:
    firsts = (each.offset if each.first_offset is None else each.first_offset for each in txn_markers)
    return min(firsts), max(each.offset for each in txn_markers)


def _exposed(txn_markers: list[TxnMarker]) -> str:
    listed = [f"producer {each.producer_id} at {offsets_text(*_range([each]))}" for each in txn_markers]
    count = units.plural(len(txn_markers), "aborted transaction")
    return f"read_committed consumers get the records of {count} as if committed: {names_text(listed, 4)}"
