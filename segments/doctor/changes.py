"""What a plan would do to the files. New content is described, not held: a segment may be 2 GiB."""

import hashlib
import os
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from segments.disk.files import File
from segments.disk.uncached import UncachedSource, open_uncached
from segments.errors import SegscopeError
from segments.format.source import BytesSource, Source


class Slice(NamedTuple):
    """A range of bytes in a file."""

    file: File
    position: int
    length: int


class Patch(NamedTuple):
    """A few bytes that take the place of as many at `position`."""

    position: int
    data: bytes

    @property
    def length(self) -> int:
        return len(self.data)

    @property
    def edit(self) -> "Edit":
        return Edit(self.position, self.position + self.length, (self,))


Piece = Slice | Patch
Content = Callable[[], AbstractContextManager[Source]]


class Edit(NamedTuple):
    """The bytes from `position` to `end` give way to `pieces`."""

    position: int
    end: int
    pieces: tuple[Piece, ...] = ()


class Change(NamedTuple):
    """A file's new content. Without `content` or `renamed_to`, the file or folder is moved to the backup.

    In a commit on a log dir, `name` may be `FOLDER/FILE`, and then the folder is made if it is missing. Every path is
    named as it is before the plan, so a folder's rename must follow the commits inside it.
    """

    name: str
    content: Content | None = None
    size: int = 0  # of the content, at most
    like: Path | None = None  # whose owner, mode and time a file takes that did not exist
    pieces: tuple[Piece, ...] | None = None  # where the content comes from, for a file of batches
    renamed_to: str | None = None  # a name in the same folder, which is free by then


class Commit(NamedTuple):
    """Changes in one folder that a starting broker must see all or none of: one file, or a log and its indexes."""

    log_dir: Path
    folder: Path
    changes: tuple[Change, ...]
    moved_to: Path | None = None  # the log dir where an earlier commit writes the same files, which is their backup


class AnyPlan(Protocol):
    """What is shown to the user of a repair, a reclaim or a rescue."""

    @property
    def id(self) -> str: ...

    @property
    def suffices(self) -> bool: ...

    def _asdict(self) -> dict[str, Any]: ...


P = TypeVar("P", bound=AnyPlan)


class Planned(NamedTuple, Generic[P]):
    """A plan with its changes, in the order in which they are made."""

    plan: P
    commits: Sequence[Commit]
    descriptions: Sequence[str]  # for the journal
    # The verifier. It gets the present place of each new file by its final path, and raises if they would do harm.
    verify: Callable[[Mapping[Path, Path]], None]
    full: Collection[Path] = ()  # log dirs that have no room, not even for the marker of an unfinished change


def plan_id(steps: Iterable[object], commits: Iterable[Commit]) -> str:
    """An id that is the same for the same steps on the same files."""
    digest = hashlib.sha256()
    for each in chain(steps, (_stamp(commit.folder / change.name) for commit in commits for change in commit.changes)):
        digest.update(f"{each!r}\n".encode(errors="backslashreplace"))
    return digest.hexdigest()[:16]


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_size, status.st_ctime_ns


def size_of(pieces: Iterable[Piece]) -> int:
    return sum(piece.length for piece in pieces)


def edited(file: File, edits: Iterable[Edit]) -> tuple[Piece, ...]:
    pieces: list[Piece] = []
    position = 0
    for edit in sorted(edits, key=lambda edit: edit.position):
        assert position <= edit.position, "edits never overlap"
        pieces += [Slice(file, position, edit.position - position), *edit.pieces]
        position = edit.end
    return tuple(piece for piece in [*pieces, Slice(file, position, file.size - position)] if piece.length)


def write_bytes(name: str, data: bytes, like: Path | None = None) -> Change:
    return Change(name, lambda: nullcontext(BytesSource(data)), len(data), like)


def write_pieces(name: str, pieces: Sequence[Piece], like: Path | None = None) -> Change:
    return Change(name, lambda: spliced(pieces), size_of(pieces), like, tuple(pieces))


@contextmanager
def spliced(pieces: Sequence[Piece]) -> Iterator[Source]:
    """The pieces, read as one file."""
    with ExitStack() as stack:
        files = {piece.file for piece in pieces if isinstance(piece, Slice)}
        yield _Spliced(pieces, {file: stack.enter_context(open_uncached(file)) for file in files})


class _Spliced:
    def __init__(self, pieces: Sequence[Piece], sources: dict[File, UncachedSource]) -> None:
        self._pieces = pieces
        self._sources = sources
        self._starts = list(accumulate((piece.length for piece in pieces), initial=0))
        self.size = self._starts[-1]

    def read_into(self, buffer: memoryview, position: int) -> int:
        filled, wanted = 0, min(len(buffer), self.size - position)
        while filled < wanted:
            number = bisect_right(self._starts, position + filled) - 1
            piece, skip = self._pieces[number], position + filled - self._starts[number]
            part = buffer[filled : min(wanted, self._starts[number + 1] - position)]
            if isinstance(piece, Patch):
                part[:] = piece.data[skip : skip + len(part)]
            elif self._sources[piece.file].read_into(part, piece.position + skip) < len(part):
                raise SegscopeError("changed", f"{piece.file.path}: has shrunk since the plan was made.")
            filled += len(part)
        return filled
