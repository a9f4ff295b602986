"""The files of a segment that is being written: the active one, the cleaner's output, or one under recovery."""

from pathlib import Path

from segments.disk.broker_memory import ActiveMemory
from segments.engine.context import RunContext
from segments.engine.reading import index_state, opened, segment_path
from segments.errors import SegscopeError
from segments.format.cursor import Buffer
from segments.format.indexes import OFFSET_ENTRY, TIME_ENTRY, AbortedTxn
from segments.format.names import SEGMENT_KINDS
from segments.format.source import read_bytes
from segments.replay.indexes import IndexBuilder, IndexState, NewEntries

_BUFFER = 64 << 10


class SegmentWriter:
    """Writes a segment's log and indexes. Small appends are gathered in memory until `drain`."""

    def __init__(self, context: RunContext, folder: Path, memory: ActiveMemory, suffix: str = "") -> None:
        self.context = context
        self.journal = context.journal
        self.memory = memory
        self.base_offset = memory.base_offset
        self.indexer = IndexBuilder(memory.base_offset, memory.index_interval, IndexState(**memory.index))
        self.files = [segment_path(folder, memory.base_offset, kind, suffix) for kind in SEGMENT_KINDS]
        self.log, self.index, self.time_index, self.txn_index = self.files
        self._batches, self._offset_entries, self._time_entries = bytearray(), bytearray(), bytearray()
        self._written_at = 0

    @property
    def size(self) -> int:
        return self.indexer.state.size

    @property
    def pending(self) -> int:
        return len(self._batches)

    def create(self, preallocate: int = 0) -> None:
        self.memory.preallocated = preallocate > 0
        self.journal.create(self.log, preallocate, self.context.clock)
        self.create_indexes()

    def create_indexes(self) -> None:
        self.journal.remove(self.txn_index)
        for path, entry_size, _ in self._indexes():
            self.journal.create(path, self.memory.index_bytes // entry_size * entry_size, self.context.clock)

    def regrow_indexes(self) -> None:
        for path, entry_size, used in self._indexes():
            if not path.exists():
                self.journal.create(path, 0, self.context.clock)
            size = max(self.memory.index_bytes // entry_size * entry_size, used)
            self.journal.resize(path, min(path.stat().st_size, size), size, self.context.clock)

    def adopt_outside_changes(self) -> None:
        """Go on from the files as they are now, since damage and repair change them behind the broker's back."""
        try:
            size = self.log.stat().st_size
        except FileNotFoundError:
            message = f"The active segment {self.log} is gone. Restart its broker to carry on without it."
            raise SegscopeError("missing-segment", message) from None
        state = self.indexer.state
        size = min(size, state.size) if self.memory.preallocated else size
        if self.index.exists() and self.time_index.exists() and not all(_ends_at(*each) for each in self._indexes()):
            found = index_state(self.log.parent, self.base_offset, size)
            if (found.offset_entries, found.time_entries) != (state.offset_entries, state.time_entries):
                state = found._replace(
                    max_timestamp=state.max_timestamp, offset_of_max_timestamp=state.offset_of_max_timestamp
                )
        self.indexer.state = state._replace(size=size)
        self.memory.flushed_size = min(self.memory.flushed_size, size)
        for path, entry_size, used in self._indexes():
            whole = max(self.memory.index_bytes // entry_size * entry_size, used)
            if path.exists() and (length := path.stat().st_size) < whole:
                self.journal.resize(path, length, whole, self.context.clock)

    def append(self, data: Buffer, now: int, entries: NewEntries | None = None) -> None:
        """Append batches and index them. A caller that has shown `data` to the indexer gives the `entries`."""
        self.add_entries(entries or self.indexer.add(data), now)
        if len(data) >= _BUFFER:
            position = self.size - len(data)
            if self._batches:
                self.journal.write(self.log, position - len(self._batches), self._batches, now, zeros=True)
                self._batches.clear()
            self.journal.write(self.log, position, data, now, zeros=True)
        else:
            self._batches += data
        if len(self._batches) + len(self._time_entries) + len(self._offset_entries) >= _BUFFER:
            self.drain()

    def add_entries(self, entries: NewEntries, now: int) -> None:
        self._offset_entries += entries.offset_index
        self._time_entries += entries.time_index
        self._written_at = now

    def add_aborted(self, transaction: AbortedTxn, now: int) -> None:
        self.drain()  # the marker goes first, so that no entry points past the log
        if not self.txn_index.exists():
            self.journal.create(self.txn_index, 0, now)
        self.journal.write(self.txn_index, self.txn_index.stat().st_size, transaction.encode(), now)

    def drain(self) -> None:
        ends = self.size, *(used for _, _, used in self._indexes())
        buffers = self._batches, self._offset_entries, self._time_entries
        for path, end, pending in zip((self.log, self.index, self.time_index), ends, buffers, strict=True):
            # A broker goes on writing to an index that was deleted under it, and nobody sees those entries.
            if pending and (path is self.log or path.exists()):
                self.journal.write(path, end - len(pending), pending, self._written_at, zeros=True)
            pending.clear()
        self.memory.index = self.indexer.state._asdict()

    def seal(self) -> None:
        """Add the closing time entry, and cut off what was preallocated."""
        now = self.context.clock
        self.drain()
        self.add_entries(NewEntries(b"", self.indexer.seal()), now)
        self.drain()
        for path, _, used in self._indexes():
            if path.exists():
                self.journal.resize(path, used, used, now, zeros=True)
        if self.memory.preallocated:
            self.journal.resize(self.log, self.size, self.size, now, zeros=True)
            self.memory.preallocated = False

    def fsync(self) -> None:
        self.drain()
        for path in self.files:
            if path.exists():
                self.journal.fsync(path)
        self.memory.flushed_size = self.size

    def _indexes(self) -> list[tuple[Path, int, int]]:
        """Each preallocated index, with the size of an entry and the bytes in use."""
        state = self.indexer.state
        return [
            (self.index, OFFSET_ENTRY.size, state.offset_entries * OFFSET_ENTRY.size),
            (self.time_index, TIME_ENTRY.size, state.time_entries * TIME_ENTRY.size),
        ]


def _ends_at(index: Path, entry_size: int, used: int) -> bool:
    """Whether the entries end there. Far cheaper than a search, which pages in much of a preallocated file."""
    with opened(index) as source:
        last, following = (read_bytes(source, at, entry_size) for at in (max(used - entry_size, 0), used))
    return (not used or any(last)) and not any(following)
