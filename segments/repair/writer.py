"""Carries out a plan's commits where the files lie, with a backup that `undo` can restore.

All that can run out of room comes first: the originals go to the backup, and the new files are written beside their
places under names that a broker discards. Only then does anything in service change, by renames alone.

    with writing_in_place(command, inventory, backup, sandbox_guard) as writer:
        planned = ...  # made here, under the locks
        writer.write(planned, workers)
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from segments.disk.inventory import Inventory
from segments.disk.unfinished_repair import JOURNAL, undo_command
from segments.doctor.changes import Change, Commit, Planned
from segments.doctor.workers import Workers
from segments.errors import SegscopeError
from segments.format import names
from segments.repair import exchange, files, markers, staging
from segments.repair.failure import failure
from segments.repair.files import FileState
from segments.repair.guard import BrokerSeen, Guard, guarded
from segments.repair.journal import (
    ORIGINALS,
    VERSION,
    JournalEntry,
    JournalRename,
    JournalStep,
    RepairJournal,
    write_journal,
)
from segments.repair.lock import SandboxGuard
from segments.units import wall_clock

StagedFiles = dict[str, Path]  # the new files of one commit, by their final names


@contextmanager
def writing_in_place(
    command: str, inventory: Inventory, backup: Path | None, sandbox_guard: SandboxGuard
) -> Iterator["Writer"]:
    """Lock and watch the inventory's log dirs. Whatever stops the work inside is raised with the user's next step."""
    log_dirs, folders = [each.path for each in inventory.log_dirs], [each.path for each in inventory.partitions]
    with guarded(log_dirs, folders, sandbox_guard) as guard:
        markers.require_no_unfinished_repair(inventory)
        writer = Writer(command, guard, backup)
        try:
            if backup:
                guard.copy_metadata(backup, writer.create_backup)
            guard.watch_partitions()
            yield writer
            guard.check()
        except BaseException as error:
            raise writer.abort(error) from None
        writer.close()


class Writer:
    """One plan's changes and its backup. The journal's status tells how far it has come."""

    def __init__(self, command: str, guard: Guard, backup: Path | None) -> None:
        self.guard = guard
        self.backup = backup
        self._new_folders = [each for each in (backup, *backup.parents) if not os.path.lexists(each)] if backup else []
        self._marked: list[Path] = []
        self._journal = RepairJournal(
            version=VERSION,
            status="preparing",
            started_at=wall_clock(),
            log_dirs=(),
            created_locks=tuple(map(str, sorted(guard.locks.created))),
            descriptions=(),
            steps=(),
            locked_log_dirs=tuple(map(str, guard.locks.files)),
            command=command,
        )

    def create_backup(self) -> None:
        assert self.backup
        files.make_folder(self.backup)
        os.chmod(self.backup, 0o700)  # it holds records
        write_journal(self.backup, self._journal)

    def write(self, planned: Planned[Any], workers: Workers) -> None:
        """Back up the originals, stage the new files, have them verified, and put them in service."""
        commits = planned.commits
        self.guard.to_change = {commit.folder for commit in commits}
        self.guard.check()
        log_dirs = list(dict.fromkeys(commit.log_dir for commit in commits))
        self._journal = replace(
            self._journal,
            log_dirs=tuple(map(str, log_dirs)),
            descriptions=tuple(planned.descriptions),
            steps=tuple(_planned_steps(commits, log_dirs)),
        )
        steps, staged = self._journal.steps, [StagedFiles() for _ in commits]
        if self.backup:
            files.require_space(_space_needed(commits, self._journal, self.backup))
            self.create_backup()
            with_room = (commit for commit in commits if commit.log_dir not in planned.full)
            self._mark(self.guard.marker_folder(commit.log_dir, commit.folder) for commit in with_room)
            steps, staged = self._back_up_and_stage(commits, self.backup, workers)
        else:
            assert not any(change.content or change.renamed_to for commit in commits for change in commit.changes)
        by_commit = zip(commits, staged, strict=True)
        planned.verify({commit.folder / name: at for commit, places in by_commit for name, at in places.items()})
        # Nothing in service has changed up to here.
        self.guard.check()
        applying = replace(self._journal, status="applying", steps=(*steps, *_renamed_partitions(commits, log_dirs)))
        self._save(applying)

        for step, places in zip(steps, staged, strict=True):
            self._take(step, places)
        self.guard.check()
        self.guard.to_change = set()
        markers.remove_markers(self._marked)
        self._journal = replace(applying, status="done")
        with suppress(OSError):  # undo goes by the files, so a disk that has just filled up does no harm here
            self._save(self._journal)

    def _save(self, journal: RepairJournal) -> None:
        if self.backup:
            write_journal(self.backup, journal)
        self._journal = journal

    def _take(self, step: JournalStep, places: StagedFiles) -> None:
        folder = self._journal.folder(step)
        for entry in step.entries:
            if entry.after and entry.after.kind == "folder":
                files.make_folder(folder / entry.name)
                files.set_attributes(folder / entry.name, entry.after)
        self.guard.exchange(folder, places, {entry.name: entry.after for entry in step.entries})
        for rename in step.renames:
            self.guard.rename(folder, rename.old, rename.new)

    def close(self) -> None:
        """Remove what is no longer needed after a good end: all of the backup, if nothing was written."""
        with suppress(OSError):
            self.guard.remove_copies()
            if self._journal.status == "preparing":
                self._empty_backup()
                for folder in self._new_folders:
                    files.remove(folder)

    def abort(self, error: BaseException) -> BaseException:
        """Clean up after `error`, and return the error to raise."""
        error = self.guard.blame_broker(error)
        damaged = error.damaged if isinstance(error, BrokerSeen) else []
        command, status = self._journal.command, self._journal.status
        if status == "applying" and not self._marked and not damaged:  # only files were removed, oldest first
            back = (
                f" with a new backup folder, or take it back with `{undo_command(self.backup)}`" if self.backup else ""
            )
            return failure(error, f"The {command} stopped part-way, and each log is whole. Run it again{back}.")
        if not self.backup:
            return failure(error, "Nothing was changed." if status == "preparing" else "All files were deleted before.")
        undo = f"Run `{undo_command(self.backup)}`, and then {command} again with a new backup folder."
        with suppress(OSError):
            if status == "preparing":
                exchange.discard_staged(self._journal.folder(step) for step in self._journal.steps)
                markers.remove_markers(self._marked)
            self._mark(damaged)
        if damaged or status == "applying":
            return failure(error, f"The {command} stopped part-way. Keep the broker stopped. {undo}")
        if status == "done":
            check = "Run `segscope check` to see the result."
            return failure(error, f"All changes were made before that. The backup is {self.backup}. {check}")
        if isinstance(error, BrokerSeen) and any(self.backup.glob("metadata-*")) and self.guard.node_has_started():
            return failure(error, f"The {command} itself changed nothing. {undo}")
        with suppress(OSError):
            self.guard.remove_copies()
            self._empty_backup()  # half a backup is of no use, and may be what has filled the disk
        if isinstance(error, SegscopeError):
            return error
        return failure(error, f"The {command} did not begin, and nothing was changed.")

    def _mark(self, folders: Iterable[Path]) -> None:
        self._marked = list(folders)
        assert self.backup
        markers.write_markers(self._marked, "repair", self.backup, self._journal)

    def _empty_backup(self) -> None:
        if self.backup:
            for path in (*files.walk(self.backup / ORIGINALS), files.draft_of(self.backup / JOURNAL)):
                files.remove(path)
            files.remove(self.backup / JOURNAL)

    def _back_up_and_stage(
        self, commits: Sequence[Commit], backup: Path, workers: Workers
    ) -> tuple[tuple[JournalStep, ...], list[StagedFiles]]:
        """Return the steps with each file's state before and after, and the staged files of each step."""
        exchange.discard_staged(commit.folder for commit in commits)
        numbers = count(1)
        staged = [
            {each.name: exchange.staged_path(commit.folder, next(numbers)) for each in commit.changes if each.content}
            for commit in commits
        ]

        def prepare(task: tuple[Commit, JournalStep, StagedFiles]) -> JournalStep:
            commit, step, places = task
            written, entries = {change.name: change for change in commit.changes if change.content}, []
            for entry in step.entries:
                path, before, after = commit.folder / entry.name, entry.before, entry.after
                if before and not commit.moved_to:
                    kept = self._journal.backup_path(backup, step, entry)
                    before = _back_up(path, before, kept, _may_link(step, entry))
                if change := written.get(entry.name):
                    after = _stage(change, path, before, places[entry.name])
                entries.append(JournalEntry(entry.name, before, after))
            return replace(step, entries=tuple(entries))

        tasks = list(zip(commits, self._journal.steps, staged, strict=True))
        steps = workers.map("Backing up and writing", prepare, tasks, lambda task: _old_size(task[1]), syncs=True)
        return tuple(_with_moved_digests(replace(self._journal, steps=tuple(steps)), backup)), staged


def _old_size(step: JournalStep) -> int:
    return sum(entry.before.size for entry in step.entries if entry.before)


def _with_moved_digests(journal: RepairJournal, backup: Path) -> Iterator[JournalStep]:
    """The steps, in which a file that is moved has the checksum of its copy in the other log dir."""
    digests = {
        journal.folder(step) / entry.name: entry.after.content for step, entry in journal.entries() if entry.after
    }

    def with_digest(step: JournalStep, entry: JournalEntry) -> JournalEntry:
        digest = digests.get(journal.backup_path(backup, step, entry), "")
        return replace(entry, before=entry.before and replace(entry.before, content=digest))

    for step in journal.steps:
        yield (
            step if step.moved_to is None else replace(step, entries=tuple(with_digest(step, e) for e in step.entries))
        )


def _planned_steps(commits: Sequence[Commit], log_dirs: list[Path]) -> Iterator[JournalStep]:
    """A journal step for each commit, as yet without checksums and without the states after it."""
    touched = _touched(commits)
    seen = set()
    for commit in commits:
        renamed = [(change.name, change.renamed_to) for change in commit.changes if change.renamed_to]
        paths = [
            path for each in commit.changes if not each.renamed_to for path in files.walk(commit.folder / each.name)
        ]
        entries = (
            JournalEntry(str(path.relative_to(commit.folder)), files.state_of(path, read=False), None) for path in paths
        )
        in_root, first = commit.folder == commit.log_dir, commit.folder not in seen
        seen.add(commit.folder)
        yield JournalStep(
            log_dirs.index(commit.log_dir),
            "" if in_root else commit.folder.name,
            (*entries, *_new_folders(commit, seen)),
            _other_logs(commit.folder, touched) if first and not in_root else {},
            tuple(JournalRename(old, new, _file_size(commit.folder / old)) for old, new in renamed),
            log_dirs.index(commit.moved_to) if commit.moved_to else None,
        )


def _renamed_partitions(commits: Sequence[Commit], log_dirs: list[Path]) -> Iterator[JournalStep]:
    """A step without changes for each partition folder that is renamed, so that an undo sees new records there."""
    touched = _touched(commits)
    for commit in commits:
        for change in commit.changes:
            if change.renamed_to and os.path.isdir(folder := commit.folder / change.name):
                yield JournalStep(log_dirs.index(commit.log_dir), change.name, (), _other_logs(folder, touched))


def _touched(commits: Sequence[Commit]) -> set[Path]:
    return {commit.folder / change.name for commit in commits for change in commit.changes}


def _other_logs(folder: Path, touched: set[Path]) -> dict[str, int]:
    return {name: size for name, size in exchange.log_sizes(folder).items() if folder / name not in touched}


def _file_size(path: Path) -> int | None:
    return None if os.path.isdir(path) else os.lstat(path).st_size


def _new_folders(commit: Commit, seen: set[Path]) -> Iterator[JournalEntry]:
    """The folders that the commit's new files need. Each is like the folder of its first file's model."""
    for change in commit.changes:
        if change.content and (folder := (commit.folder / change.name).parent) not in seen:
            seen.add(folder)
            if not os.path.lexists(folder):
                model = os.path.realpath(change.like.parent if change.like else commit.folder)
                yield JournalEntry(folder.name, None, files.state_of(Path(model)))


def _space_needed(commits: Sequence[Commit], journal: RepairJournal, backup: Path) -> Iterator[tuple[Path, int]]:
    device = os.stat(files.nearest_existing(backup)).st_dev
    for commit, step in zip(commits, journal.steps, strict=True):
        yield from ((commit.folder, change.size) for change in commit.changes if change.content)
        for entry in step.entries:
            path = commit.folder / entry.name
            if entry.before and not (commit.moved_to or (_may_link(step, entry) and os.lstat(path).st_dev == device)):
                yield backup, files.copy_size(path)


def _may_link(step: JournalStep, entry: JournalEntry) -> bool:
    """Whether a hard link is a safe backup. It is only in a foreign folder, where no broker ever opens a file.

    Anywhere else, a broker that cuts the file would cut the backup with it.
    """
    top, *below = Path(entry.name).parts
    return not step.folder and bool(below) and not names.parse_folder_name(top) and top != names.REMOTE_INDEX_CACHE


def _back_up(path: Path, state: FileState, kept: Path, may_link: bool) -> FileState:
    """Put an original in the backup, and return its state with its checksum."""
    files.make_folder(kept if state.kind == "folder" else kept.parent)
    if state.kind == "folder":
        return state
    if state.kind == "link":
        os.symlink(state.content, kept)
    elif may_link and _try_link(path, kept):
        state = files.state_of(kept) or state
    else:
        state = files.copy_to_backup(path, kept, state)
    files.sync(kept.parent)
    return state


def _try_link(path: Path, kept: Path) -> bool:
    try:
        os.link(path, kept)
    except OSError:
        return False
    return True


def _stage(change: Change, path: Path, before: FileState | None, staged: Path) -> FileState:
    """Write the new content of `path` to `staged`, ready for service with owner, mode and time, and read it back."""
    model = path if before else change.like or staged.parent
    after = staging.write_content(change, staged, model)
    files.set_attributes(staged, after, attributes_of=model if os.path.isfile(model) else None)
    files.sync(staged)
    if not files.is_in_state(staged, after):
        raise SegscopeError("write-failed", f"{staged}: does not read back as it was written. Nothing was changed.")
    return after
