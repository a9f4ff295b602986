"""The few ways in which repair touches a file system. Each is durable by the time it returns."""

import hashlib
import os
import shutil
import stat
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from segments import units
from segments.disk.durable import flush
from segments.disk.source import FileSource
from segments.disk.stored import to_stored
from segments.errors import SegscopeError
from segments.format.source import BytesSource, Source

_CHUNK = 1 << 20
# For folder entries, the journal, and blocks that are only partly used.
_SPARE = 256 << 10
_BLOCK = 4096
_ZEROS = bytes(_CHUNK)
_making_folder = threading.RLock()  # so that no thread uses a folder before it is on the disk


@dataclass(frozen=True)
class FileState:
    """What the journal records of a file, folder or link. `content` is a file's SHA-256, or a link's target."""

    kind: Literal["file", "folder", "link"]
    size: int
    mode: int
    uid: int
    gid: int
    mtime_ns: int
    content: str = ""

    def has_same_content(self, other: "FileState | None") -> bool:
        return other is not None and (self.kind, self.content) == (other.kind, other.content)


def state_of(path: Path, *, read: bool = True) -> FileState | None:
    """The state of `path`, or None if nothing is there. Without `read`, a file gets no checksum."""
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    access = (stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid, status.st_mtime_ns)
    if stat.S_ISDIR(status.st_mode):
        return FileState("folder", 0, *access)
    if stat.S_ISLNK(status.st_mode):
        return FileState("link", 0, *access, os.readlink(path))
    if not stat.S_ISREG(status.st_mode):
        raise SegscopeError("special-file", f"{path}: is a pipe, socket or device, which cannot be kept in a backup.")
    if not read:
        return FileState("file", status.st_size, *access)
    with FileSource(path) as source:
        return FileState("file", status.st_size, *access, _sha256(source))


def is_in_state(path: Path, *states: FileState | None) -> bool:
    """Whether `path` has the content of one of the states. None stands for a file that does not exist."""
    found = state_of(path)
    return any(map(found.has_same_content, states)) if found else None in states


def write_file(path: Path, source: Source, *, checksum: bool = True) -> str:
    """Write a new file that only its owner can read, and return its SHA-256 if a `checksum` is wanted."""
    digest = hashlib.sha256()
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        for position, chunk in _chunks(source):
            if checksum:
                digest.update(chunk)
            done = len(chunk) if _ZEROS.startswith(chunk) else 0  # a preallocated index is mostly a hole, and stays one
            while done < len(chunk):
                done += os.pwrite(file, memoryview(chunk)[done:], position + done)
        os.ftruncate(file, source.size)
        flush(file)
    except OSError as error:
        raise OSError(error.errno, error.strerror, error.filename or str(path)) from None
    finally:
        os.close(file)
    return digest.hexdigest() if checksum else ""


def write_json(path: Path, value: object, *, mode: int = 0o600) -> None:
    """Write or replace a JSON file, so that a reader finds the old one or the new one, whole."""
    draft = draft_of(path)
    remove(draft)
    write_file(draft, BytesSource(to_stored(value).encode()))
    os.chmod(draft, mode)
    rename(draft, path)


def draft_of(path: Path) -> Path:
    """The name under which `write_json` writes first."""
    return path.with_name(f"{path.name}.tmp")


def copy_file(source: Path, target: Path, *, checksum: bool = True) -> str:
    """As `write_file`, with the bytes of another file."""
    with FileSource(source) as opened:
        return write_file(target, opened, checksum=checksum)


def copy_to_backup(source: Path, target: Path, state: FileState) -> FileState:
    """Make a private copy with the same owner and time, and return `state` with the checksum added."""
    state = replace(state, content=copy_file(source, target))
    set_attributes(target, replace(state, mode=0o600), attributes_of=source, require_owner=False)
    return state


def starts_with(path: Path, state: FileState) -> bool:
    """Whether the file begins with the content that `state` describes."""
    try:
        with FileSource(path) as source:
            source.size = min(source.size, state.size)
            return _sha256(source) == state.content
    except (OSError, SegscopeError):
        return False


def set_attributes(
    path: Path, state: FileState, *, attributes_of: Path | None = None, require_owner: bool = True
) -> None:
    """Set owner, mode and time. Without `require_owner`, a file that we may not give away stays ours."""
    status = os.lstat(path)
    if (status.st_uid, status.st_gid) != (state.uid, state.gid):
        try:
            os.chown(path, state.uid, state.gid, follow_symlinks=False)
        except PermissionError:
            if require_owner:
                owner = f"user {state.uid} and group {state.gid}"
                advice = "Run as that user or as root, so that they stay so."
                raise SegscopeError("not-owner", f"{path.parent}: its files belong to {owner}. {advice}") from None
    if state.kind != "link":
        if attributes_of and hasattr(os, "listxattr"):  # access lists and SELinux labels
            with suppress(OSError):
                for name in os.listxattr(attributes_of):
                    os.setxattr(path, name, os.getxattr(attributes_of, name))
        os.chmod(path, state.mode)
    os.utime(path, ns=(state.mtime_ns, state.mtime_ns), follow_symlinks=False)


def rename(old: Path, new: Path) -> None:
    os.rename(old, new)
    sync(new.parent)


def remove(path: Path) -> None:
    """Remove a file, a link or an empty folder, if it is there."""
    with suppress(FileNotFoundError):
        (os.rmdir if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink)(path)
        sync(path.parent)


def make_folder(path: Path) -> None:
    """Make a folder and its missing parents, each for its owner alone."""
    with _making_folder:
        if not os.path.isdir(path):
            make_folder(path.parent)
            os.mkdir(path, 0o700)
            sync(path.parent)


def sync(path: Path) -> None:
    """Wait until a file or a folder is on the disk."""
    file = os.open(path, os.O_RDONLY)
    try:
        flush(file)
    finally:
        os.close(file)


def walk(path: Path) -> Iterator[Path]:
    """Everything at and below `path`, each folder after what it holds. Links are not followed."""
    if os.path.isdir(path) and not os.path.islink(path):
        for name in sorted(os.listdir(path)):
            yield from walk(path / name)
    yield path


def copy_size(path: Path) -> int:
    """The bytes that a copy of the file needs. A preallocated index is mostly a hole, which needs none."""
    # The margin is for file systems that compress: they report fewer blocks than a copy may need.
    status = os.lstat(path)
    return min(status.st_size, status.st_blocks * 512 + _CHUNK) if "index" in path.name else status.st_size


def require_space(needs: Iterable[tuple[Path, int]]) -> None:
    """Refuse unless there is room for every need: a place, which may not exist yet, and a size."""
    by_place, totals, places = Counter[Path](), Counter[int](), dict[int, Path]()
    for place, size in needs:
        by_place[place] += size + _BLOCK
    for place, size in by_place.items():
        existing = nearest_existing(place)
        device = os.stat(existing).st_dev
        places.setdefault(device, existing)
        totals[device] += size
    for device, total in totals.items():
        if (free := shutil.disk_usage(places[device]).free) < total + _SPARE:
            sizes = f"{units.size(total + _SPARE)} are needed and {units.size(free)} are free"
            raise SegscopeError("no-space", f"{places[device]}: not enough room: {sizes}. Nothing was changed.")


def nearest_existing(path: Path) -> Path:
    """The path itself, or else its closest parent that exists."""
    return next(place for place in (path, *path.parents) if os.path.exists(place))


def _sha256(source: Source) -> str:
    digest = hashlib.sha256()
    for _, chunk in _chunks(source):
        digest.update(chunk)
    return digest.hexdigest()


def _chunks(source: Source) -> Iterator[tuple[int, bytearray]]:
    """Each chunk with its position."""
    for position in range(0, source.size, _CHUNK):
        chunk = bytearray(min(_CHUNK, source.size - position))
        if source.read_into(memoryview(chunk), position) < len(chunk):
            raise SegscopeError("changed", "A file shrank while it was being read. Is something still writing there?")
        yield position, chunk
