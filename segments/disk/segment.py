"""A segment: one `.log` and the indexes that share its name."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import NamedTuple, TypeVar

from segments.disk.files import File
from segments.disk.uncached import open_uncached
from segments.format.batch import Batch
from segments.format.damage import Damage, DamageKind
from segments.format.indexes import OffsetIndex, TimeIndex, TransactionIndex
from segments.format.resync import PROOF_BYTES, first_batch, sound_batch_at
from segments.format.source import CHUNK, BytesSource, Source
from segments.format.walk import WALK_CHUNK, Run, flatten, walk

AnyIndex = TypeVar("AnyIndex", OffsetIndex, TimeIndex, TransactionIndex)
SMALL_CHUNK = 16 << 10  # for readers that want a batch or two


def walk_file(file: File, start: int = 0, *, chunk: int = WALK_CHUNK) -> Iterator[Run | Damage]:
    """The walk over a `.log` or a KRaft snapshot. One that has vanished is empty; one that will not open is damage."""
    try:
        source = open_uncached(file, whole=start == 0 and chunk >= CHUNK)
    except FileNotFoundError:
        return
    except OSError as error:
        cause = f"the file cannot be opened: {error.strerror}"
        yield Damage(start, max(0, file.size - start), DamageKind.UNREADABLE, cause, None, False, False, True)
        return
    with source:
        base_offset = file.base_offset if file.name.endswith(".log") else 0
        yield from walk(source, start, base_offset=base_offset or 0, chunk=chunk)


class Tail(NamedTuple):
    last_batch: Batch | None  # the last good one; its header only
    damage: Damage | None  # whatever follows it


class Segment:
    """A `.log` file and its indexes, for reading."""

    def __init__(
        self, log: File, index: File | None = None, time_index: File | None = None, txn_index: File | None = None
    ) -> None:
        self.log = log
        self.index = index
        self.time_index = time_index
        self.txn_index = txn_index
        self.base_offset = log.base_offset or 0
        self.size = log.size
        # Not `cached_property`. In Python 3.11 all instances share its lock, and a walk may wait for another thread.
        self._first: Batch | None = None
        self._has_sought_first = False
        self._tail: Tail | None = None

    def __repr__(self) -> str:
        return f"Segment({self.log.path})"

    @property
    def files(self) -> list[File]:
        return [file for file in (self.log, self.index, self.time_index, self.txn_index) if file]

    def walk(self, start: int = 0, *, chunk: int = WALK_CHUNK) -> Iterator[Run | Damage]:
        return walk_file(self.log, start, chunk=chunk)

    def batches(self, start: int = 0, *, chunk: int = WALK_CHUNK) -> Iterator[Batch | Damage]:
        return flatten(self.walk(start, chunk=chunk))

    def good_runs(self) -> Iterator[Run]:
        """The walk without its damage."""
        return (item for item in self.walk() if isinstance(item, Run))

    def good_batches(self, start: int = 0, *, chunk: int = WALK_CHUNK) -> Iterator[Batch]:
        return (item for item in self.batches(start, chunk=chunk) if isinstance(item, Batch))

    @contextmanager
    def open_index(self, kind: type[AnyIndex]) -> Iterator[AnyIndex]:
        """Open one of its indexes. One that is missing or will not open has no entries."""
        file = {OffsetIndex: self.index, TimeIndex: self.time_index, TransactionIndex: self.txn_index}[kind]
        with open_or_empty(file) as source:
            yield kind(source, self.base_offset)

    def batch_at(self, position: int) -> Batch | None:
        """The batch with a valid CRC that starts exactly here, if there is one. It never searches."""
        with open_or_empty(self.log) as source:
            return sound_batch_at(source, position)

    def header_at(self, position: int) -> Batch | None:
        """As `batch_at`, without the bytes."""
        batch = self.batch_at(position)
        return batch and batch._replace(data=b"")

    def boundary_after(self, position: int, *, proof: int = PROOF_BYTES) -> int:
        """Where the first real batch at or after any position starts; the size of the file if none does."""
        with open_or_empty(self.log) as source:
            return first_batch(source, position, base_offset=self.base_offset, proof=proof)

    @property
    def first_batch(self) -> Batch | None:
        """The header of its first good batch."""
        if not self._has_sought_first:
            self._first = next((batch._replace(data=b"") for batch in self.good_batches(chunk=SMALL_CHUNK)), None)
            self._has_sought_first = True
        return self._first

    @property
    def tail(self) -> Tail:
        """How the segment ends. Reads only near the end, whether or not the index can be trusted."""
        self._tail = self._tail or self._read_tail()
        return self._tail

    def _read_tail(self) -> Tail:
        for start in self._starts_near_end():
            last, damage = None, None
            for item in self.walk(start):
                if isinstance(item, Run):
                    last, damage = item.last_batch()._replace(data=b""), None
                else:
                    damage = item
            if last:
                break
        return Tail(last, damage)

    def _starts_near_end(self) -> Iterator[int]:
        if self.size > CHUNK:
            with suppress(OSError), self.open_index(OffsetIndex) as index:
                entry = index[-1] if len(index) else None
                if entry and self.size - entry.position < 16 * CHUNK and self.header_at(entry.position):
                    yield entry.position
            reach = CHUNK
            while reach < self.size:
                yield self.boundary_after(self.size - reach)
                reach *= 16
        yield 0

    @property
    def next_offset(self) -> int:
        """One past the last offset. A harmed last batch still holds its offsets; a torn one does not."""
        last, damage = self.tail
        end = max(self.base_offset, last.last_offset + 1 if last else 0)
        header = damage.header if damage and damage.single else None
        return header.last_offset + 1 if header and header.base_offset == end <= header.last_offset else end


def open_or_empty(file: File | None) -> AbstractContextManager[Source]:
    """Open a file. One that is missing or will not open has no bytes."""
    with suppress(OSError):
        if file:
            return file.open()
    return nullcontext(BytesSource(b""))
