"""Approves or rejects the new files of one partition, and says which offsets they lose.

1. Every byte of a new `.log` is the old file's, a replica's, or a mend of a header field or of one bit.
2. The new bytes are valid batches, in order.
3. No replica contradicts a batch at a seam.
4. Every offset is present, proved absent, or reported. A loss needs `--allow-loss`, and so does the removal of a valid
   batch for which no replica's comes in.
5. Every transaction that was aborted is in a transaction index.
6. The leader epochs below the first local offset survive: on a tiered partition they describe the remote part.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from segments.disk.inventory import Partition
from segments.disk.segment import open_or_empty
from segments.disk.source import FileSource
from segments.doctor.changes import Change
from segments.doctor.offsets import Offsets, merged, ranges_text, without
from segments.doctor.verify.proposal import Approval, Proposal, SpliceLoss, rejection
from segments.doctor.verify.reading import NewLog
from segments.doctor.verify.splices import Splice, header_at, is_zeros, require_same_bytes, trace, valid_batches
from segments.doctor.verify.testimony import Testimony
from segments.errors import SegscopeError
from segments.format import checkpoints, names
from segments.format.batch import HEADER_SIZE
from segments.format.indexes import AbortedTxn, TransactionIndex
from segments.format.names import FileKind
from segments.format.source import Source, read_bytes
from segments.replay.epochs import LeaderEpochs
from segments.replay.producers import AbortedRanges


def verify(proposal: Proposal, staged: Mapping[Path, Path] | None = None) -> Approval:
    """Judge the content that a plan describes, or the files as they were written. Raises if it would do harm.

    `staged` maps the path that each written file will have to the path that it has now.
    """
    return _Verifier(proposal, staged).run()


class _Verifier:
    def __init__(self, proposal: Proposal, staged: Mapping[Path, Path] | None) -> None:
        self.proposal = proposal
        self.partition = partition = proposal.partition
        self.staged = staged
        self.deleted = Offsets(-1, (partition.checkpointed(names.LOG_START_OFFSETS) or 0) - 1)
        self.old = {segment.base_offset: segment for segment in partition.segments}
        changed = {base: change for change in proposal.changes.values() if (base := _log_base(change)) is not None}
        self.bases = sorted({*self.old, *changed})
        self.logs: dict[int, NewLog] = {}
        self.present: list[Offsets] = []
        for base, limit in zip(self.bases, [*self.bases[1:], None], strict=False):
            bounds = Offsets(base, None if limit is None else limit - 1)
            if base in changed:
                self.logs[base] = self._read(changed[base], bounds)
                self.present += self.logs[base].present
            elif (first := self.old[base].first_batch) and (last := self.old[base].tail.last_batch):
                within = Offsets(base if first.is_wrapper else first.base_offset, last.last_offset)
                self.present += without([within], without([Offsets(-1, None)], [bounds]))
        self.end = max(
            [*(each.last_offset + 1 for each in self.present if each.last_offset is not None), *self.bases, 0]
        )

    def run(self) -> Approval:
        self._check_epochs()
        if not self.logs:
            return Approval((), ())
        self._check_transactions()
        expected = Offsets(self.bases[0], max(self.end, self.proposal.reached) - 1)
        lacking = without([expected], [*self.present, self.deleted])
        seams = [
            batch for log in self.logs.values() for batch in (*log.starting.values(), *log.ending.values(), *log.mended)
        ]
        testimony = Testimony(seams, lacking, compacted=self.proposal.compacted)
        for replica in self.proposal.replicas:
            testimony.hear(replica)
        for batch, replica in testimony.contradictions:
            raise rejection(self.partition.path, f"{replica.path} has other records at offset {batch.base_offset}")
        lacking = without(lacking, testimony.skipped)
        losses = [
            loss for log in self.logs.values() for each in log.splices for loss in self._losses(log, each, lacking)
        ]
        cleaned = Offsets(-1, (self.partition.checkpointed(names.CLEANER_OFFSETS) or 0) - 1)
        missing = without(lacking, [*(each.offsets for each in losses), cleaned, *testimony.maybe_skipped])
        return Approval(losses, () if self.proposal.compacted and cleaned.top < 0 else missing)

    def _open(self, name: str) -> AbstractContextManager[Source]:
        """A file as it will be. One that will not exist is empty."""
        change = self.proposal.changes.get(name)
        if change is None or change.content is None:
            return open_or_empty(None if change else self.partition.files.get(name))
        return change.content() if self.staged is None else FileSource(self.staged[self.partition.path / name])

    def _read(self, change: Change, bounds: Offsets) -> NewLog:
        path = self.partition.path / change.name
        if change.pieces is None:
            raise rejection(path, "it does not say where its bytes come from")
        log = NewLog(path, bounds, *trace(self.proposal, change.name, change.pieces))
        with self._open(change.name) as source:
            if self.staged is not None:
                require_same_bytes(path, source, change.pieces)
            log.read(source)
        return log

    def _losses(self, log: NewLog, splice: Splice, lacking: tuple[Offsets, ...]) -> Iterator[SpliceLoss]:
        """The offsets that go with the bytes which a splice removes. Raises if that is not allowed."""
        if not splice.removed:
            return
        with self.old[log.bounds.first_offset].log.open() as old:
            lost = self._lost(log, splice, lacking, old)
            if lost and not self.proposal.allow_loss:
                raise rejection(log.path, f"it loses {ranges_text(lost)}, and --allow-loss is not given")
            if not splice.added and not self.proposal.allow_loss:
                for batch in valid_batches(old, splice):
                    raise rejection(log.path, f"it drops the valid batch at byte {batch.position:,}")
        yield from (SpliceLoss(log.path, splice.position, each) for each in lost)

    def _lost(self, log: NewLog, splice: Splice, lacking: tuple[Offsets, ...], old: Source) -> tuple[Offsets, ...]:
        before, after = log.ending.get(splice.at), log.starting.get(splice.at + splice.added)
        first = before.last_offset + 1 if before else log.bounds.first_offset
        span = Offsets(first, after.base_offset - 1 if after else log.bounds.last_offset)
        nearby = lacking[bisect_left(lacking, first, key=_top) : bisect_left(lacking, span.top, key=_top) + 1]
        lost = merged(Offsets(max(first, a), min(span.top, b)) for a, b in nearby if b is not None)
        # The copied bytes up to the first offset that lacks. As many as were removed leave no room for a loss.
        seams = [seam for seam in splice.seams[1:] if not lost or log.ending[seam].last_offset < lost[0].first_offset]
        unbroken = max(seams, default=splice.at) - splice.at
        is_exact = splice.added == splice.removed and self.proposal.compacted
        if is_exact or unbroken == splice.removed or (not after and unbroken > splice.removed):
            return ()
        if span.last_offset is None and self.proposal.clean_end != max(self.end, self.proposal.reached):
            return merged([*lost, *self._lost_at_end(splice, old)])
        return lost

    def _lost_at_end(self, splice: Splice, old: Source) -> Iterator[Offsets]:
        """What the last bytes of the log held, where no clean stop recorded its end."""
        start = min(splice.position + splice.added, splice.end)
        header, length = header_at(old, start), splice.end - start
        is_torn = length < HEADER_SIZE or (header is not None and header.size > length)
        if self.proposal.reached <= self.end and (is_torn or is_zeros(old, start, splice.end)):
            return  # preallocated space, or a batch that was never acknowledged
        is_one_batch = header is not None and header.size == length and header.base_offset == self.end
        is_known = header and is_one_batch and header.last_offset >= self.proposal.reached - 1
        yield Offsets(self.end, header.last_offset if header and is_known else None)

    def _check_transactions(self) -> None:
        if not any(log.aborted or log.copied_data for log in self.logs.values()):
            return
        listed = AbortedRanges()
        for base in self.bases:
            with self._open(names.segment_file_name(base, FileKind.TXN_INDEX)) as source:
                for entry in _entries(source, base):
                    listed.add(entry)
        # One whose marker lies beyond the end of this log is still open here, and hidden for that reason.
        elsewhere = (entry for replica in self.proposal.replicas for entry in _aborted_in(replica))
        known = AbortedRanges(entry for entry in elsewhere if entry.last_offset < self.end)
        for log in self.logs.values():
            aborted = [(each.producer_id, each.last_offset) for each in log.aborted]
            copied = ((producer, offset) for (producer, _), offset in log.copied_data.items())
            for producer, offset in [*aborted, *(each for each in copied if known.covers(*each))]:
                if not listed.covers(producer, offset):
                    raise rejection(log.path, f"the aborted transaction at offset {offset} would be in no index")

    def _check_epochs(self) -> None:
        if names.LEADER_EPOCHS not in self.proposal.changes or not self.old:
            return
        with self._open(names.LEADER_EPOCHS) as source:
            new = LeaderEpochs(checkpoints.parse_leader_epochs(read_bytes(source, 0, source.size)))
        old, start, first_local = LeaderEpochs(self.partition.leader_epochs), self.deleted.top + 1, self.bases[0]
        local_epoch = new.epoch_at(first_local)
        for offset in {max(start, entry.start_offset) for entry in old.entries}:
            epoch = old.epoch_at(offset)
            # A row with a higher epoch than the local batches have is itself the damage.
            is_possible = epoch is not None and (local_epoch is None or epoch <= local_epoch)
            if offset < first_local and is_possible and new.epoch_at(offset) != epoch:
                path = self.partition.path / names.LEADER_EPOCHS
                raise rejection(path, f"it forgets that offset {offset} was written in epoch {epoch}")


def _top(offsets: Offsets) -> int:
    return offsets.top


def _log_base(change: Change) -> int | None:
    """The base offset, if the change is to a segment in service."""
    name = names.parse_file_name(change.name)
    is_segment = name.kind is FileKind.LOG and not name.stage and name.base_offset is not None
    return name.base_offset if is_segment and change.name == names.segment_file_name(name.base_offset or 0) else None


def _entries(source: Source, base_offset: int) -> Iterator[AbortedTxn]:
    with suppress(SegscopeError):  # an entry that cannot be read lists nothing
        yield from TransactionIndex(source, base_offset)


def _aborted_in(replica: Partition) -> Iterator[AbortedTxn]:
    for file in replica.files_of(FileKind.TXN_INDEX):
        with open_or_empty(file) as source:
            yield from _entries(source, file.base_offset or 0)
