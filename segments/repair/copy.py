"""Writes a repaired copy of a PATH. Nothing in it points at the original, and only its owner can read it."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from segments.disk.ownership import Owner, owner_of
from segments.disk.unfinished_repair import JOURNAL
from segments.doctor.changes import Change, Planned, write_bytes
from segments.doctor.workers import Workers
from segments.errors import SegscopeError
from segments.format import names
from segments.repair import files
from segments.repair.copied_settings import rewritten_settings, settings_to_rewrite
from segments.repair.draft import drafting
from segments.repair.failure import failure
from segments.repair.files import FileState
from segments.repair.layout import CopyLayout
from segments.repair.staging import write_content


class _Item(NamedTuple):
    """A file, folder or link of the copy."""

    original: Path
    source: Path  # the same, with its links followed
    place: Path  # relative to the copy's root
    change: Change | None = None  # None for a copy of what is there
    link: str | None = None
    size: int = 0
    is_folder: bool = False

    def with_change(self, change: Change) -> "_Item":
        return self._replace(change=change, size=change.size)


class _Changes:
    """A plan's changes by path, and the names that it writes in each folder, which may be new itself."""

    def __init__(self, by_path: dict[Path, Change]) -> None:
        self.by_path = by_path
        self.written_in: dict[Path, set[str]] = defaultdict(set)
        for path, change in by_path.items():
            if change.content:
                self.written_in[path.parent].add(path.name)
                self.written_in[path.parent.parent].add(path.parent.name)


def write_copy(layout: CopyLayout, planned: Planned[Any], workers: Workers) -> list[str]:
    """Write the copy, and return what the user should know about it."""
    every = [(commit.folder / change.name, change) for commit in planned.commits for change in commit.changes]
    changes = _Changes({path: change for path, change in every if not change.renamed_to})
    notes: list[str] = []
    roots = (_Item(root, Path(os.path.realpath(root)), place) for root, place in layout.roots.items())
    items, owner = [item for root in roots for item in _items(root, layout, changes, notes)], _broker_user(layout)
    new_parents = [folder for folder in layout.out.parents if not os.path.lexists(folder)]
    try:
        with drafting(layout.out) as draft:
            files.require_space((layout.out, item.size) for item in items)
            # A folder gets its time once nothing more is written in it.
            for title, is_folder in (("Copying", False), ("Finishing the folders", True)):
                due = [item for item in items if item.is_folder == is_folder]
                workers.map(title, lambda item: _write(item, draft, owner), due, lambda item: item.size, syncs=True)
            staged = {item.original: draft / item.place for item in items}
            planned.verify(staged)
            for path, change in every:
                if change.renamed_to:
                    files.rename(staged[path], staged[path].with_name(change.renamed_to))
        for folder in (layout.out, *new_parents):
            with suppress(PermissionError):  # `out` may be a folder of another user's; what it holds is private anyway
                os.chmod(folder, 0o700)
                if owner:
                    os.chown(folder, owner.uid, -1)
    except SegscopeError:
        raise
    except BaseException as error:
        raise failure(error, "The copy was not finished. The original is unchanged.") from None
    return notes


def _broker_user(layout: CopyLayout) -> Owner | None:
    """The user to whom root gives the copy: the one that owns all the log dirs, and so runs the broker."""
    owners = {owner_of(path) for path in layout.log_dirs or layout.partitions}
    return owners.pop() if len(owners) == 1 else None


def _make_private(path: Path, state: FileState, owner: Owner | None) -> None:
    """Take all rights from group and others. What the broker's user could read through those becomes its own."""
    if owner and owner.may(state.uid, state.gid, state.mode, stat.S_IROTH):
        state = replace(state, uid=owner.uid)
    least = stat.S_IRWXU if state.kind == "folder" else stat.S_IRUSR
    files.set_attributes(path, replace(state, mode=state.mode & stat.S_IRWXU | least), require_owner=False)


def _items(item: _Item, layout: CopyLayout, changes: _Changes, notes: list[str]) -> Iterator[_Item]:
    """What to write for an original and all below it."""
    path = item.original
    if is_link := os.path.islink(path):
        item = item._replace(source=Path(os.path.realpath(path)))
    if change := changes.by_path.get(path):
        if change.content:
            yield item.with_change(change)
    elif path.name == names.LOCK and os.path.isfile(path):
        yield item.with_change(write_bytes(path.name, b""))  # opening the original could drop a lock that we hold
    elif path.suffix == ".properties" and os.path.isfile(path) and (config := settings_to_rewrite(path, layout)):
        yield item.with_change(write_bytes(path.name, rewritten_settings(config, layout)))
    elif is_link and not _is_data(path, layout):
        if target := layout.place_of(item.source):
            yield item._replace(link=os.path.relpath(target, (layout.out / item.place).parent))
        else:
            notes.append(f"{path} was left out: it is a link to a place outside the copy.")
    elif os.path.isfile(path):
        with suppress(OSError):  # a live broker may have deleted it just now
            item = item._replace(size=files.copy_size(item.source))
        yield item
    elif os.path.isfile(path / JOURNAL):
        notes.append(f"{path} was left out: it is the backup of a repair, whose undo would change the original.")
    elif os.path.isdir(path) or path in changes.written_in:
        for name in sorted({*(os.listdir(path) if os.path.isdir(path) else ()), *changes.written_in.get(path, ())}):
            yield from _items(_Item(path / name, item.source / name, item.place / name), layout, changes, notes)
        yield item._replace(is_folder=True)
    elif os.path.lexists(path):
        notes.append(f"{path} was left out: it is no regular file.")


def _is_data(link: Path, layout: CopyLayout) -> bool:
    """Whether a link stands for a partition folder or a segment, and so must be followed."""
    return link in layout.partitions or (link.parent in layout.partitions and os.path.isfile(link))


def _write(item: _Item, draft: Path, owner: Owner | None) -> None:
    """Write one item. Only a journal needs checksums, and a copy has none."""
    source, place = item.source, draft / item.place
    files.make_folder(place.parent)
    is_new = item.is_folder and os.path.isdir(place) and not os.path.exists(source)  # a folder that the plan makes
    if item.link:
        os.symlink(item.link, place)
    elif item.change:
        model = source if os.path.exists(source) else item.change.like or files.nearest_existing(source)
        _make_private(place, write_content(item.change, place, model, checksum=False), owner)
    elif (state := files.state_of(source.parent if is_new else source, read=False)) and state.kind == "folder":
        files.make_folder(place)
        if place != draft:
            _make_private(place, state, owner)
        files.sync(place)
    elif state:  # or else a live broker has deleted it meanwhile
        files.copy_file(source, place, checksum=False)
        _make_private(place, state, owner)
