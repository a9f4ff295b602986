"""Folders and their files, as listed and as read whole."""

import os
from collections.abc import Callable, Collection
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple, TypeVar

from segments.disk.source import FilePart, FileSource, unreadable
from segments.errors import FormatError, SegscopeError
from segments.format import limits
from segments.format.names import FileKind, parse_file_name
from segments.format.source import read_bytes

Parsed = TypeVar("Parsed")


class Stored(NamedTuple):
    """Where a file of a remote store really is. With `start`, it is only the bytes from there on that its size says."""

    name: str
    start: int | None


class File(NamedTuple):
    """A regular file as it was when its folder was listed."""

    folder: Path
    name: str
    kind: FileKind
    base_offset: int | None
    stage: str  # see `names.FileName`
    size: int
    allocated: int  # what it takes on disk: a preallocated index is sparse
    mtime_ns: int
    ctime_ns: int
    inode: int
    mode: int
    uid: int
    gid: int
    stored: Stored | None = None

    @property
    def path(self) -> Path:
        return self.folder / (self.stored or self).name

    @property
    def location(self) -> str:
        """`path` as text. Making a `Path` takes longer than opening the file."""
        return f"{self.folder}/{(self.stored or self).name}"

    @property
    def modified(self) -> int:
        """The time of the last change, in epoch milliseconds."""
        return self.mtime_ns // 1_000_000

    def open(self) -> FileSource:
        """Open it, even if the broker has renamed it to `.deleted` since the listing. Raises `OSError`."""
        if self.stored and self.stored.start is not None:
            return FilePart(self.path, self.stored.start, self.size)
        try:
            return FileSource(self.location)
        except FileNotFoundError:
            if not os.path.lexists(renamed := f"{self.location}.deleted"):
                raise
            return FileSource(renamed)

    def parse(self, parser: Callable[[bytes], Parsed]) -> Parsed:
        return parse_file(self.location, parser)


def describe_file(folder: Path, name: str, status: os.stat_result) -> File:
    kind, base_offset, stage, _ = parse_file_name(name)
    mode, inode, _, _, uid, gid, size = status[:7]
    allocated, mtime_ns, ctime_ns = status.st_blocks * 512, status.st_mtime_ns, status.st_ctime_ns
    return File(folder, name, kind, base_offset, stage, size, allocated, mtime_ns, ctime_ns, inode, mode, uid, gid)


def read_whole(path: Path | str, *, follow: bool = False) -> bytes:
    """A small file's bytes. Raises `OSError`, or `FormatError` for a file over the limit."""
    with FileSource(path, follow=follow) as source:
        if source.size > limits.MAX_TEXT_BYTES:
            limit = f"the limit of {limits.MAX_TEXT_BYTES:,} for a file that is read whole"
            raise FormatError(f"{source.size:,} bytes are over {limit}", code="too-large")
        return read_bytes(source, 0, source.size)


def parse_file(path: Path | str, parser: Callable[[bytes], Parsed], *, follow: bool = False) -> Parsed:
    """Read a small file whole. Every failure is a `SegscopeError` that names the file."""
    try:
        return parser(read_whole(path, follow=follow))
    except OSError as error:
        raise unreadable(path, error) from None
    except FormatError as error:
        raise error.in_file(path) from None


class Listing(NamedTuple):
    """One folder, sorted by name."""

    files: dict[str, File]
    folders: list[str]
    links: list[str]  # symbolic links, not followed
    special: list[str]  # pipes, sockets and devices, never opened
    error: SegscopeError | None  # why the listing is incomplete


def list_folder(folder: Path, only: Collection[str] | None = None) -> Listing:
    listing = Listing({}, [], [], [], None)
    try:
        with os.scandir(folder) as scan:
            entries = list(scan) if only is None else [entry for entry in scan if entry.name in only]
        for entry in sorted(entries, key=attrgetter("name")):
            if entry.is_file(follow_symlinks=False):
                try:
                    listing.files[entry.name] = describe_file(folder, entry.name, entry.stat())
                except FileNotFoundError:
                    continue  # a live broker removed it just now
            elif entry.is_symlink():
                listing.links.append(entry.name)
            else:
                (listing.folders if entry.is_dir() else listing.special).append(entry.name)
    except OSError as error:
        return listing._replace(error=unreadable(folder, error))
    return listing
