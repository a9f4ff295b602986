"""Taking a repair back, however far it got. It can be interrupted and run again."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from segments.doctor.findings import names_text
from segments.errors import SegscopeError
from segments.repair import exchange, files
from segments.repair.journal import DRAFT, JOURNAL, Entry, Journal, JournalStep, read_journal, write_journal
from segments.repair.lock import Locks, SandboxGuard, holding
from segments.repair.writer import failure


class Undone(NamedTuple):
    backup: Path
    restored: list[Path]
    removed: list[Path]  # what the repair had created


def undo(backup: Path, guard: SandboxGuard) -> Undone:
    backup = Path(os.path.realpath(backup))
    if not os.path.isfile(backup / JOURNAL):
        if os.path.isdir(backup) and set(os.listdir(backup)) <= {DRAFT}:  # the repair ended before its first write
            return Undone(backup, [], [])
        raise SegscopeError("not-a-backup", f"{backup}: is not the backup of a repair: it has no {JOURNAL}.")
    journal = read_journal(backup)
    folders = [journal.folder(step) for step in journal.steps]
    if gone := [str(folder) for folder in dict.fromkeys(folders) if not os.path.isdir(folder)]:
        raise _changed(gone)
    # A repair that was killed has left its lock files.
    left = {*map(Path, journal.created_locks)} if journal.status in ("preparing", "applying") else set()
    with holding([*map(Path, journal.log_dirs), *left], guard) as locks:
        if journal.status != "preparing":
            _require_unchanged(journal)
        try:
            exchange.discard_staged(folders)
            result = Undone(backup, [], []) if journal.status == "preparing" else _restore(backup, journal, locks)
        except BaseException as error:
            with suppress(OSError):
                exchange.discard_staged(folders)
            if isinstance(error, OSError):
                raise failure(error, "The undo did not finish. Nothing is lost: run it again.") from None
            raise
        locks.created |= left
    if journal.status != "preparing":
        with suppress(OSError):  # the backup may be on a disk that is full or read-only
            write_journal(backup, replace(journal, status="undone"))
    return result


def _require_unchanged(journal: Journal) -> None:
    """A broker that has written since would lose those records, if the damage before them came back."""
    changed = []
    for step, entry in journal.entries():
        found, states = files.state_of(journal.folder(step) / entry.name), (entry.before, entry.after)
        if not (any(map(found.holds_same, states)) if found else None in states):
            changed.append(str(journal.folder(step) / entry.name))
    touched = {journal.folder(step) / entry.name for step, entry in journal.entries()}
    expected: dict[Path, dict[str, int]] = {}
    for step in journal.steps:
        if step.folder:
            expected.setdefault(journal.folder(step), {}).update(step.other_logs)
    for folder, sizes in expected.items():
        now = exchange.log_sizes(folder)
        differing = (folder / name for name in sorted({*now, *sizes}) if now.get(name) != sizes.get(name))
        changed += [str(path) for path in differing if path not in touched]
    if changed:
        raise _changed(changed)


def _changed(paths: list[str]) -> SegscopeError:
    message = f"Nothing was undone, because these have changed since the repair: {names_text(paths, 5)}"
    return SegscopeError("changed-since", f"{message}. The originals are still in the backup.")


def _restore(backup: Path, journal: Journal, locks: Locks) -> Undone:
    for step in journal.steps:
        exchange.settle(journal.folder(step), step.entries)
    due = [(step, [entry for entry in step.entries if _is_due(journal, step, entry)]) for step in journal.steps[::-1]]
    wanted = [(step, entry) for step, entries in due for entry in entries if entry.before]
    copies = [(step, entry) for step, entry in wanted if entry.before and entry.before.kind == "file"]
    if missing := [str(kept) for each in copies if not os.path.isfile(kept := journal.kept(backup, *each))]:
        raise SegscopeError("bad-backup", f"Nothing was undone, because the backup lacks {names_text(missing, 5)}")
    files.require_space((journal.folder(step), files.allocated(journal.kept(backup, step, e))) for step, e in copies)

    staged: dict[Path, Path] = {}
    for number, (step, entry) in enumerate(wanted, 1):
        assert entry.before
        kept, place = journal.kept(backup, step, entry), exchange.staged_path(journal.folder(step), number)
        if entry.before.kind == "folder":
            continue
        if entry.before.kind == "link":
            os.symlink(entry.before.content, place)
        elif files.copy_file(kept, place) != entry.before.content:
            raise SegscopeError("bad-backup", f"Nothing was undone, because {kept} is not what was backed up.")
        files.dress(place, entry.before, attributes_of=kept)
        staged[journal.folder(step) / entry.name] = place

    result = Undone(backup, [], [])
    for step, entries in due:
        locks.renew()
        folder = journal.folder(step)
        folders = [entry for entry in step.entries if entry.before and entry.before.kind == "folder"]
        for entry in folders:
            files.make_folder(folder / entry.name)
        places = {entry.name: staged[folder / entry.name] for entry in entries if folder / entry.name in staged}
        exchange.exchange(folder, places, [entry.name for entry in entries if not entry.before])
        for entry in folders:
            assert entry.before
            files.dress(folder / entry.name, entry.before)
        for entry in entries:
            (result.restored if entry.before else result.removed).append(folder / entry.name)
    return result


def _is_due(journal: Journal, step: JournalStep, entry: Entry) -> bool:
    found = files.state_of(journal.folder(step) / entry.name)
    return not found.holds_same(entry.before) if found else entry.before is not None
