"""Cutting out what can be neither copied nor mended: what that loses, and when it must not be done."""

from collections.abc import Iterator

from segments.doctor.mend.ranges import is_zeros
from segments.doctor.plan.case import Case
from segments.doctor.plan.replica import Gap
from segments.doctor.plan.result import Offsets
from segments.format.build import Producer
from segments.format.control import Marker, build_marker
from segments.format.damage import DamageKind
from segments.payloads.internal import TRANSACTIONS_TOPIC

_MARKER_SIZE = len(build_marker(Marker(True, 0), Producer(0, 0), 0))


def offsets_in(gap: Gap, case: Case) -> Offsets | None:
    """The offsets that the gap may hold, or None if there is no room for any."""
    first, limit = gap.first_offset, gap.limit
    if limit is not None and limit <= first:
        return None
    if own := _own_account(gap):
        # Compaction leaves gaps beside a batch, which are no loss of ours.
        if case.compacted and limit is not None:
            return own
        if own.first_offset == first and own.last_offset is not None:
            limit = limit or own.last_offset + 1
    if gap.limit is None:
        claim = gap.parts[0].claim
        claimed = claim.last_offset + 1 if claim and claim.base_offset == first and claim.size >= gap.length else 0
        # Checkpoints lag, unless a clean stop wrote them.
        limit = (
            case.end
            if case.end and case.end > first
            else max(limit or claimed, case.reached)
            if limit or claimed
            else 0
        )
    return Offsets(first, limit - 1 if limit and limit > first else None)


def holds_no_records(gap: Gap, case: Case) -> str | None:
    """Why nothing is lost if the gap goes, where that is so."""
    if any(part.vouched for part in gap.parts):
        return None
    if gap.limit is not None:
        return "No offset is missing here." if gap.limit <= gap.first_offset else None
    if case.reached > gap.first_offset:
        return None
    if all(map(is_zeros, gap.parts)):
        return "They are zeros, and no checkpoint says that the log went further."
    damage = gap.parts[0].damage
    torn = len(gap.parts) == 1 and damage is not None and damage.kind is DamageKind.TORN_TAIL
    if torn and not case.clean and not is_vital(case):
        return "A crash left this batch half written, and a restart would drop it too."
    if case.end == gap.first_offset and (torn or not any(part.claim for part in gap.parts)):
        return "The clean stop recorded that the log ends before them."
    return None


def is_vital(case: Case) -> bool:
    return case.is_metadata or case.partition.topic == TRANSACTIONS_TOPIC


def forbids_cut(gap: Gap, case: Case, *, transactional: bool) -> tuple[str, str] | None:
    """A code and a reason."""
    if case.is_metadata:
        return "metadata-log", "Nothing is cut from the metadata log: each later record builds on the ones before."
    if is_vital(case):
        return "transaction-state", f"Nothing is cut from {TRANSACTIONS_TOPIC}: a lost decision could undo a commit."
    claims = [part.claim for part in gap.parts if part.claim]
    if any(claim.is_control and claim.size == _MARKER_SIZE for claim in claims) or (
        (transactional or any(claim.is_transactional for claim in claims)) and not _is_data_alone(gap)
    ):
        consequence = "Without it a transaction would hang, or take the outcome of the next one"
        return "may-hold-marker", f"The range may hold a transaction marker. {consequence}, so it is not cut."
    return None


def cut_warnings(gap: Gap, case: Case, lost: Offsets | None) -> Iterator[str]:
    if gap.limit is None:
        yield (
            f"The log will end at offset {gap.first_offset}, so {lost} will be used twice: "
            "a consumer that has passed them skips the new records."
        )
    if case.is_replicated is not False:
        known = "This copy" if case.is_replicated else "If the partition has other replicas, this copy"
        yield f"{known} will differ from the others: Kafka never fetches what is missing in the middle of a log."
    if any(part.claim and part.claim.is_transactional for part in gap.parts):
        yield "These records belong to a transaction, whose other records stay: it is no longer all or nothing."
    if case.compacted:
        yield "The topic is compacted: a key whose latest record is cut falls back to an older one, or has none."
    if any(part.obstacle and part.obstacle.needs == "--allow-guess" for part in gap.parts):
        yield "One flipped bit would explain this damage: --allow-guess keeps these records instead."


def _own_account(gap: Gap) -> Offsets | None:
    """The offsets by the broken batches' own headers, where those account for every byte and fit the gap."""
    next_offset = gap.first_offset
    for part in gap.parts:
        claim = part.claim
        if not claim or claim.is_wrapper or claim.size != part.end - part.position or claim.base_offset < next_offset:
            return None
        next_offset = claim.last_offset + 1
    first = gap.parts[0].claim
    return Offsets(first.base_offset, next_offset - 1) if first and next_offset <= (gap.limit or next_offset) else None


def _is_data_alone(gap: Gap) -> bool:
    """Headers can lie when the CRC fails. But a marker has one size, and batches that fill the gap leave it none."""
    claims = [part.claim for part in gap.parts if part.claim]
    if len(claims) < len(gap.parts) or any(claim.is_control for claim in claims):
        return False
    if all(part.vouched for part in gap.parts):
        return True
    spanned = sum(claim.last_offset - claim.base_offset + 1 for claim in claims)
    fills = _own_account(gap) is not None and (gap.limit is None or spanned == gap.limit - gap.first_offset)
    return fills and all(claim.size != _MARKER_SIZE for claim in claims)
