"""What only the whole cluster shows: replicas beside each other, and transactions beside their coordinator."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import combinations

from segments import units
from segments.disk.inventory import Cluster
from segments.disk.lookup import BatchFinder
from segments.doctor.check.partition import CheckedReplica, EpochSpan
from segments.doctor.findings.claims import Doubt, Ground
from segments.doctor.findings.codes import CODES
from segments.doctor.findings.finding import Finding, Severity, finding, offsets_text
from segments.errors import SegscopeError
from segments.format import names
from segments.format.shell import shell_line

# What `repair --from` can mend.
_LOST_RECORDS = (
    "bad-crc",
    "bad-length",
    "bad-records",
    "garbage",
    "zeroed-range",
    "torn-tail",
    "read-error",
    "missing-segment",
    "truncated-log",
)


def by_partition(replicas: Iterable[CheckedReplica]) -> Iterable[list[CheckedReplica]]:
    groups: dict[tuple[str, int], list[CheckedReplica]] = {}
    for replica in replicas:
        if not replica.partition.stage:
            groups.setdefault(replica.partition.key, []).append(replica)
    return groups.values()


def _broker(replica: CheckedReplica) -> str:
    return replica.partition.log_dir.broker.label


def advise(copies: list[CheckedReplica]) -> None:
    """Where records are lost, say which other replica has them whole."""
    for replica in copies:
        for at, found in enumerate(replica.findings):
            is_lost = found.severity == "error" and found.code in _LOST_RECORDS
            if not is_lost and (found.code, found.severity) != ("offset-gap", "warning"):
                continue
            if not is_lost and (found.last_offset or 0) < replica.start_offset:
                continue  # they may have gone to make room, and to fetch them again would fill the disk again
            whole = next((other for other in copies if other is not replica and _covers(other, replica, found)), None)
            if whole and replica.partition.is_metadata:
                advice = f"{_broker(whole)} has these records whole. {CODES['missing-metadata-log'].advice}"
            elif replica.partition.is_metadata:
                advice = CODES["missing-metadata-log"].advice
            elif whole:
                folder, source = str(replica.partition.path), str(whole.partition.path)
                command = shell_line(["segscope", "repair", folder, "--from", source])
                advice = (
                    f"{_broker(whole)} has these offsets whole. If it is in sync, stop this broker, move this folder "
                    f"out of the log dir and let the broker fetch it again. Or copy just these batches: `{command}`"
                )
            else:
                continue
            replica.findings[at] = found._replace(advice=advice)


def _covers(other: CheckedReplica, replica: CheckedReplica, found: Finding) -> bool:
    first = found.first_offset
    last = first if found.last_offset is None else found.last_offset
    if first is None or last is None or other.topic_id != replica.topic_id or _departure(replica, other):
        return False
    reached = other.end_offset or (other.epochs[-1].last_offset + 1 if other.epochs else 0)
    harmed = (each for each in other.findings if each.severity == "error" or each.code in ("unreadable", "offset-gap"))
    return (other.start_offset <= first <= last < reached) and all(
        each.first_offset is not None and (each.first_offset > last or (each.last_offset or last) < first)
        for each in harmed
    )


def _departure(one: CheckedReplica, other: CheckedReplica) -> tuple[int, EpochSpan, EpochSpan] | None:
    """The first offset that the two have from different leaders."""
    ours, theirs = list(reversed(one.epochs)), list(reversed(other.epochs))
    while ours and theirs:
        a, b = ours[-1], theirs[-1]
        first = max(a.first_offset, b.first_offset, one.start_offset, other.start_offset)
        if a.epoch != b.epoch and first <= min(a.last_offset, b.last_offset):
            return first, a, b
        (ours if a.last_offset <= b.last_offset else theirs).pop()
    return None


def judge_divergence(copies: list[CheckedReplica]) -> Iterator[tuple[CheckedReplica, Finding]]:
    """One finding for each replica that a later leader has overruled."""
    blamed = set()
    for one, other in combinations(copies, 2):
        if one.topic_id != other.topic_id or not (departure := _departure(one, other)):
            continue
        offset, old, new = departure
        stale, fresh = one, other
        if (other.epochs[-1].epoch, new) < (one.epochs[-1].epoch, old):
            stale, fresh, old, new = other, one, new, old
        if stale.partition in blamed:
            continue
        blamed.add(stale.partition)
        watermarks = [copy.partition.checkpointed(names.HIGH_WATERMARKS) or 0 for copy in (stale, fresh)]
        severity: Severity = "error" if min(watermarks) > offset else "warning"
        offsets = offset, stale.epochs[-1].last_offset
        message = (
            f"At offset {offset} this replica has a batch of epoch {old.epoch}, and {_broker(fresh).lower()} one of "
            f"epoch {new.epoch}. From there on they hold different records ({offsets_text(*offsets)} here)"
            f"{', and both have served them' if severity == 'error' else ''}."
        )
        found = finding("replicas-diverge", stale.partition.path, message, severity=severity, offsets=offsets)
        yield stale, _at_offset(BatchFinder(stale.partition), found)


def judge_hanging(
    cluster: Cluster, copies: list[CheckedReplica], now: int, doubts: list[Ground]
) -> Iterator[tuple[CheckedReplica, Finding]]:
    """A finding for each transaction that hangs. One that cannot be judged is added to `doubts`."""
    from segments.insight.transactions import describe_transactions  # slow to import, and few checks need it

    topic, number = copies[0].partition.key
    batches = {copy.partition: BatchFinder(copy.partition) for copy in copies}
    for each in describe_transactions(cluster, now, topic=topic, partition=number, threads=1).transactions:
        if each.state == "unknown":
            message = f"{topic}-{number} has one open since offset {each.first_offset}. {each.message}"
            doubts.append(Doubt("transactions", message, "Give the other brokers' log dirs too.", each.broker))
        elif each.state == "hanging":
            replica = next((copy for copy in copies if copy.partition.log_dir.broker.id == each.broker), copies[0])
            message = (
                f"Producer {each.producer_id} (epoch {each.producer_epoch}) opened a transaction at offset "
                f"{each.first_offset}, {units.duration(each.age_ms)} ago, and no marker will end it. {each.message} "
                "read_committed consumers and the cleaner are stuck there."
            )
            offsets, advice = (each.first_offset, each.log_end_offset - 1), f"Abort it: `{each.abort_command}`"
            found = finding("hanging-transaction", replica.partition.path, message, offsets=offsets, advice=advice)
            yield replica, _at_offset(batches[replica.partition], found)


def _at_offset(batches: BatchFinder, found: Finding) -> Finding:
    """The finding, pointed at the batch that holds its first offset."""
    with suppress(SegscopeError, OSError):
        if place := batches.find(found.first_offset or 0):
            segment, batch = place
            return found._replace(path=segment.log.path, position=batch.position, length=batch.size)
    return found
