"""Takes a repair, a reclaim or a rescue back, however far it got. An undo can be interrupted and run again."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from segments.disk.inventory import LogDir
from segments.disk.unfinished_repair import JOURNAL, MARKER, undo_command, without_undo
from segments.doctor.workers import Workers
from segments.errors import SegscopeError
from segments.repair import exchange, files, markers
from segments.repair.failure import failure
from segments.repair.guard import BrokerSeen, Guard, guarded
from segments.repair.journal import JournalEntry, JournalStep, RepairJournal, read_journal, write_journal
from segments.repair.lock import SandboxGuard
from segments.repair.metadata_copy import MetadataCopy, lost_files, read_copies
from segments.repair.renames import Renames
from segments.repair.watch import METADATA_FOLDER
from segments.units import names_text


class Undone(NamedTuple):
    """The result of an undo."""

    backup: Path
    restored: list[Path]
    removed: list[Path]  # what the repair had created
    notes: list[str]
    command: str = "repair"  # what was undone


def undo(backup: Path, sandbox_guard: SandboxGuard) -> Undone:
    """Restore what the repair with this backup changed, under Kafka's locks."""
    backup = Path(os.path.realpath(backup))
    if not os.path.isfile(backup / JOURNAL):
        if os.path.isdir(backup) and set(os.listdir(backup)) <= {files.draft_of(backup / JOURNAL).name}:
            return Undone(backup, [], [], [])  # the repair ended before its first write
        raise SegscopeError("not-a-backup", f"{backup}: is not the backup of a repair: it has no {JOURNAL}.")
    journal, copies = read_journal(backup), read_copies(backup)
    renames = Renames(journal)
    folders = list(dict.fromkeys(renames.place(journal.folder(step)) for step in journal.steps))
    log_dirs = _log_dirs(journal, copies)
    marked = [folder for folder in (*log_dirs, *folders) if os.path.lexists(folder / MARKER)]
    if journal.status != "preparing" and (gone := [str(each) for each in folders if not os.path.isdir(each)]):
        raise _changed_since(journal, gone, backup, marked)
    # A repair that was killed has left its lock files.
    left = {*map(Path, journal.created_locks)} if journal.status in ("preparing", "applying") else set()
    partitions = [renames.place(journal.folder(step)) for step in journal.steps if step.folder]
    with guarded([*log_dirs, *left], partitions, sandbox_guard) as guard:
        markers.require_own_markers(marked, journal.started_at)
        result = _Undo(backup, journal, copies, guard, marked).run()
        markers.remove_markers([*log_dirs, *folders])
        guard.locks.created |= left
    if journal.status != "preparing":
        with suppress(OSError):  # the backup may be on a disk that is full or read-only
            write_journal(backup, replace(journal, status="undone"))
    return result


def _log_dirs(journal: RepairJournal, copies: list[MetadataCopy]) -> list[Path]:
    """The log dirs to lock: those that were changed, and those that hold the metadata logs of the same nodes."""
    changed = [*map(Path, journal.log_dirs), *(copy.original.parent for copy in copies)]
    nodes = {LogDir(path).identity.node_id for path in changed}
    with_metadata = (path for path in map(Path, journal.locked_log_dirs) if os.path.isdir(path / METADATA_FOLDER))
    same_node = (path for path in with_metadata if LogDir(path).identity.node_id in nodes)
    return list(dict.fromkeys([*changed, *same_node]))


class _Undo:
    """One undo, under the locks. `copies` are the metadata folders that earlier runs have left in the backup."""

    def __init__(
        self, backup: Path, journal: RepairJournal, copies: list[MetadataCopy], guard: Guard, marked: list[Path]
    ) -> None:
        self.backup = backup
        self.journal = journal
        self.copies = copies
        self.guard = guard
        self.marked = marked
        self.renames = Renames(journal)
        self.folders = {self.renames.place(journal.folder(step)) for step in journal.steps}
        self.result = Undone(backup, [], [], guard.notes, journal.command)

    def run(self) -> Undone:
        try:
            if self.journal.status != "preparing":
                self.guard.to_change = set(self.folders)
            self._copy_metadata()
            self.guard.watch_partitions()
            exchange.discard_staged(self.folders)
            self._restore_metadata()
            if self.journal.status != "preparing":
                if changed := _changed_files(self.journal, self.renames):
                    raise _changed_since(self.journal, changed, self.backup, self.marked)
                self._restore_steps()
            self.guard.check()
        except BaseException as error:
            raise self._abort(error) from None
        with suppress(OSError):
            self.guard.remove_copies()
        for copy in self.copies:
            if not copy.manifest.root_times and (lost := lost_files(copy.original, copy.manifest.files)):
                self.result.notes.append(
                    f"Keep {copy.folder}. It holds the earlier content of {names_text(lost, 5)}, which another "
                    f"process has cut or deleted in {copy.original}. That was not undone."
                )
        return self.result

    def _abort(self, error: BaseException) -> BaseException:
        """Clean up after `error`, and return the error to raise."""
        error = self.guard.blame_broker(error)
        with suppress(OSError):
            exchange.discard_staged(self.folders)
            if isinstance(error, BrokerSeen):
                self._mark(error.damaged)
            else:
                self.guard.remove_copies()
        if isinstance(error, SegscopeError) and error.code in ("changed-since", "bad-backup", "no-space"):
            return error
        return failure(error, f"The undo did not finish. Run `{undo_command(self.backup)}` again.")

    def _mark(self, folders: list[Path]) -> None:
        unmarked = [folder for folder in folders if not os.path.lexists(folder / MARKER)]
        markers.write_markers(unmarked, "undo", self.backup, self.journal)

    def _copy_metadata(self) -> None:
        """The backup may be full or read-only. That stops only an undo that itself changes a metadata log."""
        try:
            self.guard.copy_metadata(self.backup)
        except (OSError, SegscopeError) as error:
            needed = self.copies or any(folder.name == METADATA_FOLDER for folder in self.folders)
            if needed or isinstance(error, BrokerSeen):
                raise

    def _restore_metadata(self) -> None:
        """Take back what a broker did to a metadata folder while an earlier run held the lock."""
        touched = [copy for copy in self.copies if copy.manifest.root_times is not None]
        oldest = {copy.original: copy for copy in reversed(touched)}
        for folder, copy in oldest.items():
            lost = lost_files(folder, copy.manifest.files)
            if not lost and folder not in self.guard.to_change:
                continue
            if not copy.can_be_restored:
                raise _changed_since(self.journal, [str(folder)], copy.folder, self.marked)
            self._mark([folder.parent])
            self.guard.check()
            try:
                self.result.restored.extend(copy.restore())
            finally:
                self.guard.accept(folder)
            self.result.notes.append(
                f"A broker had started and changed {folder}. That is undone too, except for its quorum-state."
            )
        for copy in touched:
            copy.record_restored()
        if self.result.restored:
            self.guard.copies.clear()  # they stay in the backup, since they hold what the broker wrote
            self.guard.copy_metadata(self.backup)

    def _restore_steps(self) -> None:
        journal, place = self.journal, self.renames.place
        for step in journal.steps:
            exchange.resolve_interrupted(place(journal.folder(step)), step.entries)
            self.guard.accept_files(place(journal.folder(step)), [entry.name for entry in step.entries])
        due = []
        for step in reversed(journal.steps):
            folder = journal.folder(step)
            entries = [each for each in step.entries if not files.is_in_state(place(folder / each.name), each.before)]
            if entries or any((folder, rename) in self.renames.done for rename in step.renames):
                due.append((step, entries))
        staged = self._stage_originals([(step, entry) for step, entries in due for entry in entries if entry.before])
        self.guard.check()
        log_dirs = [Path(path) for path in journal.log_dirs]
        self._mark([self.guard.marker_folder(log_dirs[step.log_dir], journal.folder(step)) for step, _ in due])

        for step, entries in due:
            folder = journal.folder(step)
            for rename in reversed(step.renames):
                if (folder, rename) in self.renames.done:
                    self.guard.rename(folder, rename.new, rename.old)
                    self.result.restored.append(folder / rename.old)
            for entry in entries:
                if entry.before and entry.before.kind == "folder":
                    files.make_folder(folder / entry.name)
            places = {
                each.name: folder / staged[folder / each.name] for each in entries if folder / each.name in staged
            }
            self.guard.exchange(folder, places, {entry.name: entry.before for entry in entries})
            for entry in entries:
                (self.result.restored if entry.before else self.result.removed).append(folder / entry.name)
        # An undo that was killed may have made a folder, and not yet given it its owner.
        for step, entry in journal.entries():
            if entry.before and entry.before.kind == "folder":
                files.set_attributes(journal.folder(step) / entry.name, entry.before)

    def _stage_originals(self, wanted: list[tuple[JournalStep, JournalEntry]]) -> dict[Path, str]:
        """Copy originals from the backup to staged files, and return the names of those by their final paths."""
        journal = self.journal
        originals = [
            (self.renames.place(journal.folder(step)), journal.backup_path(self.backup, step, entry))
            for step, entry in wanted
            if entry.before and entry.before.kind == "file"
        ]
        if missing := [str(kept) for _, kept in originals if not os.path.isfile(kept)]:
            raise SegscopeError("bad-backup", f"Nothing was undone, because the backup lacks {names_text(missing, 5)}")
        files.require_space((folder, files.copy_size(kept)) for folder, kept in originals)

        copies = {
            journal.folder(step) / entry.name: _Original(
                journal.backup_path(self.backup, step, entry),
                entry.before,
                exchange.staged_path(self.renames.place(journal.folder(step)), number),
            )
            for number, (step, entry) in enumerate(wanted, 1)
            if entry.before and entry.before.kind != "folder"
        }
        Workers().map("Restoring", _Original.stage, list(copies.values()), lambda each: each.state.size, syncs=True)
        return {path: each.staged.name for path, each in copies.items()}


class _Original(NamedTuple):
    """A file or a link in the backup, and the place from which it goes back into service."""

    kept: Path
    state: files.FileState
    staged: Path

    def stage(self) -> None:
        if self.state.kind == "link":
            os.symlink(self.state.content, self.staged)
        elif files.copy_file(self.kept, self.staged) != self.state.content:
            raise SegscopeError("bad-backup", f"Nothing was undone, because {self.kept} is not what was backed up.")
        files.set_attributes(self.staged, self.state, attributes_of=self.kept)
        if self.state.kind == "file":
            files.sync(self.staged)


def _changed_files(journal: RepairJournal, renames: Renames) -> list[str]:
    """The files that are neither as before the repair nor as after it.

    A broker that has written since would lose those records, if the damage before them came back.
    """
    changed = list(map(str, renames.changed))
    touched = {journal.folder(step) / entry.name for step, entry in journal.entries()}
    touched |= {journal.folder(step) / rename.new for step in journal.steps for rename in step.renames}
    for step, entry in journal.entries():
        if not files.is_in_state(path := renames.place(journal.folder(step) / entry.name), entry.before, entry.after):
            changed.append(str(path))
        elif not entry.before and os.path.isdir(path):
            added = (name for name in sorted(os.listdir(path)) if not exchange.is_staged(name))
            changed += [str(path / name) for name in added if path / name not in touched]
    expected: dict[Path, dict[str, int]] = {}
    for step in journal.steps:
        if step.folder:
            expected.setdefault(journal.folder(step), {}).update(step.other_logs)
    for folder, sizes in expected.items():
        now = exchange.log_sizes(renames.place(folder))
        differing = (folder / name for name in sorted({*now, *sizes}) if now.get(name) != sizes.get(name))
        changed += [str(path) for path in differing if path not in touched]
    return changed


def _changed_since(journal: RepairJournal, paths: list[str], originals: Path, marked: list[Path]) -> SegscopeError:
    sentences = [
        f"Nothing was undone, because these have changed since the {journal.command}: {names_text(paths, 5)}.",
        f"The originals are still in {originals}.",
    ]
    if marked:
        sentences.append(f"To go on without an undo: {without_undo([folder / MARKER for folder in marked])}")
    return SegscopeError("changed-since", " ".join(sentences))
