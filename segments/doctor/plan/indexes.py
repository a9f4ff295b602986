"""A repaired segment with its three indexes, and the producer snapshots that go with the log as it will be."""

from collections.abc import Iterator
from contextlib import nullcontext, suppress
from functools import lru_cache
from pathlib import Path

from segments.disk.files import File
from segments.doctor.changes import Change, Piece, spliced, write_bytes, write_pieces
from segments.doctor.offsets import ENDLESS
from segments.doctor.plan.context import RepairContext
from segments.doctor.plan.log.draft import Draft
from segments.doctor.plan.log.repair import LogRepair
from segments.doctor.plan.result import Step, Work
from segments.errors import SegscopeError
from segments.format.indexes import TIME_ENTRY, TXN_ENTRY, AbortedTxn, TransactionIndex
from segments.format.names import FileKind, segment_file_name
from segments.format.snapshot import ProducerEntry, encode_snapshot, parse_snapshot
from segments.format.source import BytesSource
from segments.format.walk import Run, walk
from segments.parallel import MAX_THREADS
from segments.replay.indexes import IndexBuilder, IndexRefusal
from segments.replay.producers import CompletedTxn, Producers, from_newest_snapshot

# `.index` comes last: while it is missing, a broker that starts rebuilds all three itself.
_KINDS = (FileKind.TXN_INDEX, FileKind.TIME_INDEX, FileKind.INDEX)
_TITLES = {FileKind.INDEX: "offset", FileKind.TIME_INDEX: "time", FileKind.TXN_INDEX: "transaction"}


def plan_segments(context: RepairContext, log: LogRepair) -> None:
    """One commit for each rewritten log with its indexes, and one for each index that is rebuilt alone."""
    drafts, work = list(log.drafts.values()), log.work
    replay, may_end_transactions = _Replay(context, drafts), log.has_seen_transactions
    for number, draft in enumerate(drafts):
        names = {kind: segment_file_name(draft.base_offset, kind) for kind in _KINDS}
        flagged = {kind for kind, name in names.items() if context.is_flagged(name) or _has_lone_swap(context, name)}
        # Giving a segment its `.index` back also takes away the recovery that would have rebuilt the others.
        whole = draft.touched or (FileKind.INDEX in flagged and names[FileKind.INDEX] not in context.partition.files)
        if draft.disordered or (draft.damaged and not draft.is_rewritten):
            flagged, whole = set(), False
        changes: list[Change] = []
        if whole or FileKind.TXN_INDEX in flagged:
            completed = replay.completed_in(number) if may_end_transactions else []
            changes += _txn_index(context, draft, completed, FileKind.TXN_INDEX in flagged)
        for kind in _KINDS[1:]:
            if whole or kind in flagged:
                changes += _index(context, draft, kind, active=draft is drafts[-1])
        for change in changes:
            title = _TITLES[FileKind(change.name.rpartition(".")[2])]
            verb = "Rebuild" if change.content else "Remove, as no transaction was aborted here,"
            message = f"{verb} the {title} index{' from the log' if change.content else ''}."
            work.steps.append(Step("rebuild-index", context.partition.path / change.name, message))
        if draft.is_rewritten:
            batches = write_pieces(segment_file_name(draft.base_offset), draft.pieces, _model(context, draft))
            work.commits.append(context.commit(batches, *changes))
        else:
            work.commits += map(context.commit, changes)
    _snapshots(context, replay, log.end, work)


def _has_lone_swap(context: RepairContext, name: str) -> bool:
    """Whether a new index was about to be put in place, so that the one in service may be older than its log."""
    files = context.partition.files
    return f"{name}.swap" in files and not any(each.endswith((".log.swap", ".cleaned")) for each in files)


def _model(context: RepairContext, draft: Draft) -> Path | None:
    """The file whose owner, mode and time the segment's new files take."""
    nearest = [draft.segment] if draft.segment else context.partition.segments_from(draft.base_offset)
    files = [*(segment.log for segment in nearest), *context.partition.files.values()]
    return files[0].path if files else None


def _index(context: RepairContext, draft: Draft, kind: FileKind, *, active: bool) -> Iterator[Change]:
    recipe = (draft.pieces, draft.base_offset, context.config.index_interval_bytes)
    name = segment_file_name(draft.base_offset, kind)
    try:
        data = _build(*recipe)[kind]
    except IndexRefusal as refusal:
        message = f"The indexes of segment {draft.base_offset} cannot be rebuilt: {refusal.message}."
        raise SegscopeError(refusal.code, message) from None
    if (file := context.partition.files.get(name)) and not context.is_flagged(name):
        with suppress(SegscopeError):
            old = file.parse(bytes)
            unsealed = data[: -TIME_ENTRY.size] if kind is FileKind.TIME_INDEX else data
            # A broker that is running, or was killed, keeps the active indexes padded and has not sealed them.
            if old == data or (active and not context.clean and old.rstrip(b"\0") in _stripped(data, unsealed)):
                return
    yield Change(name, lambda: nullcontext(BytesSource(_build(*recipe)[kind])), len(data), _model(context, draft))


def _stripped(*versions: bytes) -> list[bytes]:
    return [version.rstrip(b"\0") for version in versions]


@lru_cache(maxsize=MAX_THREADS)
def _build(pieces: tuple[Piece, ...], base_offset: int, interval: int) -> dict[FileKind, bytes]:
    """The offset and time index of a log.

    They are built again when they are written, so that a plan for many segments does not hold all their indexes.

    A piece names its file with its inode and change time, so a file that has changed is never taken for the old one.
    """
    builder, offsets, times = IndexBuilder(base_offset, interval), bytearray(), bytearray()
    for run in _runs(pieces, base_offset):
        if skipped := run.position - builder.state.size:  # damage that stays
            since = builder.state.bytes_since_entry + skipped
            builder.state = builder.state._replace(size=run.position, bytes_since_entry=since)
        entries = builder.add(run.data)
        offsets += entries.offset_index
        times += entries.time_index
    return {FileKind.INDEX: bytes(offsets), FileKind.TIME_INDEX: bytes(times + builder.seal())}


def _runs(pieces: tuple[Piece, ...], base_offset: int) -> Iterator[Run]:
    with spliced(pieces) as source:
        yield from (item for item in walk(source, base_offset=base_offset) if isinstance(item, Run))


def _txn_index(
    context: RepairContext, draft: Draft, completed: list[CompletedTxn] | None, flagged: bool
) -> Iterator[Change]:
    name = segment_file_name(draft.base_offset, FileKind.TXN_INDEX)
    file = context.partition.files.get(name)
    if completed is None:
        return
    aborted = [each.index_entry for each in completed if not each.committed]
    if not flagged and _lists_all(file, draft.base_offset, aborted):
        return
    if aborted:
        yield write_bytes(name, b"".join(each.encode() for each in aborted), _model(context, draft))
    elif file:
        yield Change(name)


def _lists_all(file: File | None, base_offset: int, aborted: list[AbortedTxn]) -> bool:
    """Whether the index has every abort. An entry may start earlier: retention takes a transaction's first batches."""
    try:
        data = file.parse(bytes) if file else b""
        entries = list(TransactionIndex(BytesSource(data), base_offset))
    except SegscopeError:
        return False
    starts = {(entry.producer_id, entry.last_offset): entry.first_offset for entry in entries}
    sound = len(data) % TXN_ENTRY.size == 0 and all(entry.last_offset >= base_offset for entry in entries)
    return sound and all(starts.get((t.producer_id, t.last_offset), 1 << 63) <= t.first_offset for t in aborted)


class _Replay:
    """Producer state along the repaired log, from the nearest snapshot as a broker has it. Ask in rising order."""

    def __init__(self, context: RepairContext, drafts: list[Draft]) -> None:
        self.drafts = drafts
        self._snapshots = {
            file.base_offset or 0: file for file in context.partition.files_of(FileKind.PRODUCER_SNAPSHOT)
        }
        self.producers = Producers()
        self._next = 0
        self._trusted = True  # no damage since the snapshot may hide the marker of an open transaction

    def completed_in(self, number: int) -> list[CompletedTxn] | None:
        """The transactions that end in a segment. None where a marker may have been missed."""
        completed: list[CompletedTxn] = []
        numbers = {self.drafts[at].base_offset: at for at in range(self._next, number + 1)}
        seed, start = from_newest_snapshot(numbers.keys() & self._snapshots.keys(), -1, ENDLESS, self._read)
        if start in numbers:
            self.producers, self._next, self._trusted = seed, numbers[start], True
        for draft in self.drafts[self._next : number + 1]:
            completed = []
            with spliced(draft.pieces) as source:
                for item in walk(source, base_offset=draft.base_offset):
                    if isinstance(item, Run):
                        completed += self.producers.add_run(item)
                    elif self.producers.open_transactions():
                        self._trusted = False
        self._next = number + 1
        return completed if self._trusted else None

    def _read(self, offset: int) -> list[ProducerEntry]:
        return self._snapshots[offset].parse(parse_snapshot)


def _snapshots(context: RepairContext, replay: _Replay, log_end: int, work: Work) -> None:
    """Remove the corrupt snapshots, and those beyond a shortened log. All others hold what producers were told."""
    snapshots, drafts = context.partition.files_of(FileKind.PRODUCER_SNAPSHOT), replay.drafts
    shortened = any(step.code in ("cut", "trim") for step in work.steps) and not drafts[-1].damaged
    corrupt = {each.path for each in context.flagged("bad-snapshot")}
    going = [file for file in snapshots if file.path in corrupt or (shortened and (file.base_offset or 0) > log_end)]
    name, changes = segment_file_name(log_end, FileKind.PRODUCER_SNAPSHOT), []
    # After a clean stop, a broker that finds no snapshot at all replays nothing, and forgets open transactions.
    if len(going) == len(snapshots) and (going or context.flagged("missing-snapshot")):
        if replay.completed_in(len(drafts) - 1) is None:
            return
        changes.append(write_bytes(name, encode_snapshot(replay.producers.entries()), _model(context, drafts[-1])))
        work.steps.append(
            Step("rebuild-snapshot", context.partition.path / name, "Write the producers' state from the log.")
        )
        going = [file for file in going if file.name != name]
    for file in going:
        why = "It is corrupt" if file.path in corrupt else "It lies beyond the log's new end"
        work.steps.append(
            Step("move-away", file.path, f"Move this producer snapshot away. {why}; the broker replays the log.")
        )
    work.commits += map(context.commit, [*changes, *(Change(file.name) for file in going)])
