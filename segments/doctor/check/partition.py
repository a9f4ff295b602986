"""All that one partition folder shows by itself and beside its log dir's checkpoints."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from segments.disk.inventory import Partition
from segments.doctor.check import folder, small_files
from segments.doctor.check.damage import judge_damage
from segments.doctor.check.epochs import judge_epochs
from segments.doctor.check.holes import Holes
from segments.doctor.check.indexes import judge_indexes
from segments.doctor.check.order import judge_order
from segments.doctor.check.payloads import judge_payloads, payload_doubts
from segments.doctor.check.scanned import ScannedPartition
from segments.doctor.check.transactions import judge_transactions
from segments.doctor.findings.claims import Doubt
from segments.doctor.findings.finding import Finding, finding
from segments.doctor.offsets import Cleaning
from segments.format import names
from segments.format.checkpoints import parse_partition_metadata

_ROWS = {
    names.RECOVERY_POINTS: "recovery point",
    names.HIGH_WATERMARKS: "high watermark",
    names.CLEANER_OFFSETS: "cleaner's position",
}


class EpochSpan(NamedTuple):
    epoch: int
    first_offset: int
    last_offset: int


class CheckedReplica(NamedTuple):
    """What is kept of a folder once it has been judged: enough to compare it with others."""

    partition: Partition
    findings: list[Finding]
    topic_id: str | None = None
    has_id_file: bool = False
    start_offset: int = 0
    end_offset: int | None = None  # None where it was not all read, or damage hides it
    epochs: tuple[EpochSpan, ...] = ()
    has_open_transaction: bool = False
    size: int = 0
    doubts: tuple[Doubt, ...] = ()
    read: Mapping[str, int] = {}  # how many folders, segments, batches, records and decoded ones
    cleaning: Cleaning | None = None  # None where it was not all read
    is_listed: bool = True


def judge_partition(scanned: ScannedPartition) -> CheckedReplica:
    partition = scanned.partition
    findings = [*folder.judge_names(scanned)]
    findings += folder.judge_ownership(partition.path, partition.files.values(), scanned.owner)
    id_file, blame = partition.files.get(names.PARTITION_METADATA), small_files.bad_text("bad-partition-metadata")
    topic_id = id_file and small_files.parse(id_file, parse_partition_metadata, blame, findings, partition.parse)
    history = small_files.read_history(scanned, findings)
    size = sum(file.size for file in partition.files.values())
    replica = CheckedReplica(partition, findings, topic_id, id_file is not None, partition.log_start_offset, size=size)
    if partition.stage == "delete" or partition.listing.error:  # its records are about to go, and are not read
        return replica._replace(is_listed=not partition.listing.error)

    for segment in scanned.judged.values():
        judge_order(scanned, segment)
    holes = Holes(scanned, history or [])
    findings += holes.findings()
    for segment in scanned.judged.values():
        findings += segment.order_findings
        findings += judge_damage(scanned, segment)
        findings += judge_payloads(scanned, segment)
        findings += (each for each in judge_indexes(scanned, segment) if each.path.name not in holes.explained)
    runs, of_epochs = judge_epochs(scanned, history)
    of_transactions, is_open = judge_transactions(scanned, holes.explained)
    findings += [*of_epochs, *of_transactions, *small_files.judge_snapshots(scanned)]

    active = scanned.judged.get(len(scanned.segments) - 1)
    end = active.end_offset if active else None
    # A live broker's rows are up to a minute old.
    if end is not None and not scanned.is_swapped_in(end, end + 1) and not scanned.live:
        findings += _judge_rows(scanned, end, holes.explained)
    if partition.stage == "stray":  # it is loaded, but serves nobody
        findings[:] = [each._replace(severity="warning") if each.severity == "error" else each for each in findings]
    epochs = tuple(EpochSpan(each.epoch, each.first.base_offset, each.last.last_offset) for each in runs)
    surveys = [segment.survey for segment in scanned.judged.values()]
    batches, records = sum(each.batch_count for each in surveys), sum(each.record_count for each in surveys)
    read = {"folders": 1, "segments": len(surveys), "batches": batches, "records": records}
    read["decoded"] = sum(each.scan.payloads.decoded for each in scanned.judged.values())
    return replica._replace(
        end_offset=end if scanned.is_whole else None,
        epochs=epochs,
        has_open_transaction=is_open,
        doubts=(*holes.doubts[:1], *payload_doubts(scanned)),
        read=read,
        cleaning=scanned.cleaning if scanned.is_whole and partition.only is None else None,
    )


def _judge_rows(scanned: ScannedPartition, end: int, explained: set[str]) -> Iterator[Finding]:
    """This partition's rows in the log dir's checkpoints, against where its log ends."""
    partition, log_dir = scanned.partition, scanned.partition.log_dir
    if partition.stage or scanned.is_metadata:  # the rows may be those of its namesake
        return

    def row(name: str) -> tuple[int, int] | None:
        file, key = log_dir.files.get(name), f"{partition.topic} {partition.index}".encode(errors="replace")
        return file and small_files.row_spans(file).get(key)

    for name, what in _ROWS.items():
        offset = partition.checkpointed(name) or 0
        # The cleaner's row outlives its topic, and the cleaner resets one that is out of range.
        if offset > end and name not in explained:
            message = f"The {what} of {partition.name} is {offset}, but its log ends at {end}."
            offsets = end, offset - 1
            yield finding("checkpoint-beyond-log", log_dir.path / name, message, span=row(name), offsets=offsets)

    first_base, start = scanned.segments[0].base_offset, partition.checkpointed(names.LOG_START_OFFSETS) or 0
    if start > end > first_base and names.LOG_START_OFFSETS not in explained:
        path = log_dir.path / names.LOG_START_OFFSETS
        message = (
            f"{partition.name} is said to start at {start}, but ends at {end}. The next start deletes all its segments."
        )
        yield finding("log-start-beyond-end", path, message, span=row(path.name), offsets=(first_base, end - 1))
