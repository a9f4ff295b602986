"""Where the bytes of a new `.log` come from, and what it leaves out of the old one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

from segments.disk.files import File
from segments.doctor.changes import Patch, Piece, Slice, spliced
from segments.doctor.verify.proposal import Proposal, rejection
from segments.format.batch import HEADER_SIZE, MAGIC_AT, Batch, is_plausible, parse_header
from segments.format.resync import Resync, sound_batch_at
from segments.format.source import CHUNK, Source, Window, read_bytes

# The fields that no CRC covers, as (position, size): the offset, the length, the leader epoch and the magic.
_FIELDS = {(0, 8), (8, 4), (12, 4), (MAGIC_AT, 1)}


@dataclass
class Splice:
    """The old bytes from `position` to `end` give way to `copied`, which starts at `at` in the new file."""

    position: int
    end: int
    at: int
    copied: list[Slice] = field(default_factory=list)

    @property
    def removed(self) -> int:
        return self.end - self.position

    @property
    def added(self) -> int:
        return sum(each.length for each in self.copied)

    @property
    def seams(self) -> list[int]:
        """The positions in the new file where it starts, and where each copied slice ends."""
        return list(accumulate((each.length for each in self.copied), initial=self.at))


@dataclass
class Overwrite:
    """A few new bytes at `at` in the new file, in the place of as many old ones."""

    at: int
    old: bytes
    new: bytes

    def is_mend_of(self, batch: Batch) -> bool:
        """Whether it sets a field outside the batch's CRC, or flips one bit. The batch is known to be valid."""
        flipped = int.from_bytes(self.old) ^ int.from_bytes(self.new)
        return (self.at - batch.position, len(self.new)) in _FIELDS or flipped.bit_count() == 1


def trace(proposal: Proposal, name: str, pieces: Sequence[Piece]) -> tuple[list[Splice], list[Overwrite]]:
    """Account for every byte. Each is the old file's in its order, a replica's, or a patch."""
    path, old = proposal.partition.path / name, proposal.partition.files.get(name)
    offered = {segment.log for replica in proposal.replicas for segment in replica.segments}
    splices: list[Splice] = []
    patches: list[Overwrite] = []
    position = at = 0
    for piece in [*pieces, Slice(old, old.size, 0)] if old else pieces:
        is_copied = isinstance(piece, Slice) and piece.file != old
        if isinstance(piece, Slice) and is_copied and piece.file not in offered:
            raise rejection(path, f"it takes bytes from {piece.file.path}, which is no segment of a replica")
        if not is_copied and piece.position < position:
            raise rejection(path, f"it repeats the old bytes at {piece.position:,}")
        if is_copied or piece.position > position:
            if not splices or splices[-1].at + splices[-1].added != at:
                splices.append(Splice(position, position, at))
            if isinstance(piece, Slice) and is_copied:
                splices[-1].copied.append(piece)
            else:
                splices[-1].end = piece.position
        if isinstance(piece, Patch):
            patches.append(Overwrite(at, _read(old, piece.position, piece.length, path), piece.data))
        position, at = position if is_copied else piece.position + piece.length, at + piece.length
    return splices, patches


def require_same_bytes(path: Path, new: Source, pieces: Sequence[Piece]) -> None:
    with spliced(pieces) as expected:
        size = max(new.size, expected.size)
        ours, theirs = bytearray(min(size, CHUNK)), bytearray(min(size, CHUNK))
        for position in range(0, size, CHUNK):
            # What a short read leaves in the two buffers was equal in the round before.
            counts = new.read_into(memoryview(ours), position), expected.read_into(memoryview(theirs), position)
            if counts[0] != counts[1] or ours != theirs:
                raise rejection(path, f"from byte {position:,} on, it is not what its sources hold")


def valid_batches(old: Source, splice: Splice) -> Iterator[Batch]:
    """The valid batches among the bytes that a splice removes."""
    position = splice.position
    while position < splice.end and (batch := sound_batch_at(old, position)):
        yield batch
        position = batch.end
    if position < splice.end:
        yield from Resync(Window(old)).batches_within(position, splice.end, header_at(old, position))


def header_at(source: Source, position: int) -> Batch | None:
    """The plausible header at a position, whatever its CRC."""
    head = read_bytes(source, position, HEADER_SIZE + 1)
    header = parse_header(head, position)
    return header if header and is_plausible(header, head) else None


def is_zeros(old: Source, start: int, end: int) -> bool:
    return not any(read_bytes(old, at, min(CHUNK, end - at)).strip(b"\0") for at in range(start, end, CHUNK))


def _read(old: File | None, position: int, length: int, path: Path) -> bytes:
    if old is None or position + length > old.size:
        raise rejection(path, f"its bytes at {position:,} come from no file")
    with old.open() as source:
        return read_bytes(source, position, length)
