"""Whether the replicas at hand hold the same batches, by the comparison that `compare` makes."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence

from cachetools import LRUCache, cached

from segments.disk.inventory import Partition
from segments.doctor.check.faults import faults_in
from segments.doctor.check.partition import CheckedReplica
from segments.doctor.compare.pair import Mismatch, ReplicaCopy, mismatches
from segments.doctor.compare.summary import DamagedOffsets, ReplicaSummary, summarise
from segments.doctor.findings.codes import CLAIM_OF
from segments.doctor.findings.finding import Finding, finding, offsets_text
from segments.doctor.offsets import kept_from
from segments.errors import SegscopeError
from segments.format.shell import shell_line
from segments.insight.settings.sources import Settings
from segments.progress import OnRead

_OF_THE_LOG = ("bytes", "records", "offsets")  # claims
_CHOOSE = (
    "`segscope compare` shows both sides. Decide which copy is right. Then stop the other broker, move its folder out "
    "of the log dir, and let it fetch the partition again."
)


def judge_batches(
    copies: Sequence[CheckedReplica], on_read: OnRead, *, settings: Settings, remember: bool
) -> list[tuple[CheckedReplica, Finding]]:
    """One finding for each replica that lacks batches, or has others. Leader epochs that differ are judged elsewhere.

    With `remember`, folders that agreed in an earlier check are not read again until they change.
    """
    copies = [each for each in copies if each.cleaning]
    if len(copies) < 2:
        return []
    sides = [_as_scanned(each, settings) for each in copies]
    if not (suspects := (_remembered if remember else _suspects)(sides, on_read)):
        return []
    # A cleaner may have run since the scan, so a difference stands only if a fresh look shows it too.
    fresh = {each.path: each for each in settings.cluster.afresh().log_dirs}
    try:
        folders = [Partition(fresh[each.partition.log_dir.path], each.partition.name) for each in copies]
        sides = [ReplicaCopy(summarise(each, settings, faults_in, on_read), each) for each in folders]
    except SegscopeError:
        return []  # It has just been removed.
    found = {pair: each for pair, each in mismatches(sides, on_read)[0].items() if pair in suspects}
    return list(_findings(copies, sides, found))


def _suspects(sides: list[ReplicaCopy], on_read: OnRead) -> set[tuple[int, int]]:
    return {pair for pair, each in mismatches(sides, on_read)[0].items() if each.kind != "epoch"}


def _state(sides: list[ReplicaCopy], _: OnRead) -> int:
    return hash(tuple((each.summary, each.partition and each.partition.fingerprint()) for each in sides))


_remembered = cached(LRUCache(50_000), key=_state, lock=threading.Lock())(_suspects)


def _as_scanned(replica: CheckedReplica, settings: Settings) -> ReplicaCopy:
    """The replica as far as its first fault, which has a finding of its own."""
    assert replica.cleaning
    partition = replica.partition.afresh()
    faults = [
        each.first_offset or 0
        for each in replica.findings
        if CLAIM_OF[each.code] in _OF_THE_LOG and each.severity != "note" and each.code != "offset-gap"
    ]
    end = min([*faults, replica.epochs[-1].last_offset + 1 if replica.epochs else 0]) if faults else replica.end_offset
    summary = ReplicaSummary(
        *partition.key,
        path=str(partition.path),
        stage=partition.stage,
        broker=partition.log_dir.broker.id,
        cluster_id=None,
        topic_id=replica.topic_id,
        compacted=replica.cleaning.compacted,
        cleaned_to=replica.cleaning.cleaned_to,
        log_start_offset=replica.start_offset,
        log_end_offset=end or 0,
        epochs=(),
        damage=(DamagedOffsets(end or 0, None),) if faults else (),
        first_offset=kept_from(partition, settings),
        limit=end or 0,
    )
    return ReplicaCopy(summary, partition)


def _findings(
    copies: Sequence[CheckedReplica], sides: list[ReplicaCopy], found: dict[tuple[int, int], Mismatch]
) -> Iterator[tuple[CheckedReplica, Finding]]:
    quarrels, blamed = Counter(at for pair in found for at in pair), set()
    for pair, each in found.items():
        # The one that lacks records, or else the odd one out.
        other, at = sorted(pair, key=lambda at: (sides[at] is each.lacking, quarrels[at]))
        if at in blamed or each.kind == "epoch":
            continue
        blamed.add(at)
        folder, source = copies[at].partition, copies[other].partition
        offsets, whose = (each.first_offset, each.last_offset), source.log_dir.broker.label.lower()
        if each.lacking:
            last_value = each.kind == "last-value"
            why = "no later record has its key" if last_value else "no cleaner has been there"
            message = f"This replica lacks {offsets_text(*offsets)}, which {whose} has, and it may lack more. "
            message += f"Compaction does not explain that: {why}." if sides[at].summary.compacted else ""
            command = shell_line(["segscope", "repair", str(folder.path), "--from", str(source.path)])
            advice = (
                "Stop this broker, move this folder out of the log dir and let the broker fetch it again. "
                f"Or copy just the missing batches: `{command}`"
            )
        else:
            message = f"This replica and {whose} hold different records of one epoch at {offsets_text(*offsets)}."
            advice = _CHOOSE
        about = finding("replicas-diverge", folder.path, message.strip(), severity="error", offsets=offsets)
        yield copies[at], about._replace(advice=advice)
