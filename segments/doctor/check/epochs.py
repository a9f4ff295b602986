"""Leader epochs: the batches against each other, and against `leader-epoch-checkpoint`. No CRC covers this field."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from segments.disk.files import File
from segments.doctor.check.scan.result import BatchHeader
from segments.doctor.check.scanned import ScannedPartition
from segments.doctor.findings.finding import Finding, finding
from segments.format import names
from segments.format.checkpoints import EpochEntry
from segments.replay.epochs import LeaderEpochs


class EpochRun(NamedTuple):
    """Batches in a row that have one leader epoch."""

    epoch: int
    first: BatchHeader
    last: BatchHeader
    log: File  # that holds `first`

    @property
    def is_one_batch(self) -> bool:
        return self.first is self.last


def judge_epochs(scanned: ScannedPartition, history: list[EpochEntry] | None) -> tuple[list[EpochRun], list[Finding]]:
    """The runs without the batches that are wrong, and the findings. `history` is None if it cannot be read."""
    if any(segment.is_disordered for segment in scanned.judged.values()):  # epochs run backwards with the offsets
        return [], []
    placed = [(segment.log, header) for segment in scanned.judged.values() for header in segment.headers]
    found = []
    for epoch, group in groupby(placed, key=lambda each: each[1].leader_epoch):
        logs, headers = zip(*group, strict=True)
        found.append(EpochRun(epoch, headers[0], headers[-1], logs[0]))
    recorded = LeaderEpochs(history or ())
    runs: list[EpochRun] = []
    findings = []
    for number, run in enumerate(found):
        before, after = runs[-1] if runs else None, found[number + 1 : number + 3]
        if run.is_one_batch and (expected := _expected(run, before, after, recorded)) is not None:
            findings.append(_bad_epoch(run, f"but it belongs to epoch {expected}"))
        elif before and before.epoch == run.epoch:
            runs[-1] = before._replace(last=run.last)
        elif run.epoch >= 0:  # batches from before magic 2 have none
            if before and run.epoch < before.epoch:
                findings.append(_bad_epoch(run, f"after batches of epoch {before.epoch}"))
            runs.append(run)
    if history is not None and not findings:
        findings += _judge_history(scanned, runs, history)
    return runs, findings


def _expected(run: EpochRun, before: EpochRun | None, after: list[EpochRun], recorded: LeaderEpochs) -> int | None:
    """The epoch that a lone batch should have, if its own is wrong."""
    said = recorded.epoch_at(run.first.base_offset)
    low, high = before.epoch if before else None, after[0].epoch if after else None
    if said == run.epoch or (run.epoch == -1 and said is None and (low is None or low != high)):
        return None
    if said is not None and (low is None or low <= said) and (high is None or said <= high):
        # The checkpoint fits where the batch stands, and must be right about the batches around it too.
        neighbours = [(before.epoch, before.last)] if before else []
        neighbours += [(each.epoch, each.first) for each in after[:1]]
        if all(recorded.epoch_at(header.base_offset) == epoch for epoch, header in neighbours):
            return said
    if low is not None and run.epoch < low:
        return low
    if high is not None and 0 <= high < run.epoch and (low is None or low <= high):
        next_is_wrong = after[0].is_one_batch and len(after) > 1 and after[1].epoch >= run.epoch
        return None if next_is_wrong and low != high else high
    return None


def _bad_epoch(run: EpochRun, clause: str) -> Finding:
    header = run.first
    message = (
        f"The batch has leader epoch {run.epoch}, {clause}. No CRC covers this field. Its records can be read, but "
        "recovery rewrites the epoch history from it, and replicas may then truncate in the wrong place."
    )
    offsets = header.base_offset, header.last_offset
    return finding("bad-epoch", run.log.path, message, span=(header.position, header.size), offsets=offsets)


def _judge_history(scanned: ScannedPartition, runs: list[EpochRun], history: list[EpochEntry]) -> Iterator[Finding]:
    partition, recorded = scanned.partition, LeaderEpochs(history)
    start = partition.log_start_offset

    def bad(message: str, offsets: tuple[int, int] | None = None) -> Finding:
        return finding("bad-epoch-history", partition.path / names.LEADER_EPOCHS, message, offsets=offsets)

    if not history:
        if runs and scanned.shutdown and runs[-1].last.last_offset >= start:
            state = "empty" if names.LEADER_EPOCHS in partition.files else "missing"
            yield bad(f"It is {state}, but the batches reach epoch {runs[-1].epoch}.")
        return
    # The history is trimmed when the log start offset rises, which is checkpointed only later.
    may_be_trimmed = scanned.shutdown != "clean" or scanned.is_metadata or not scanned.start_is_known
    for run in runs:
        for offset in (run.first.last_offset, run.last.last_offset):
            said = recorded.epoch_at(offset)
            if said != run.epoch and offset >= start and not (said is None and may_be_trimmed):
                claim = "has no epoch" if said is None else f"has epoch {said}"
                message = f"It {claim} for offset {offset}, but that batch was written in epoch {run.epoch}."
                yield bad(message, (offset, run.last.last_offset))
                return
