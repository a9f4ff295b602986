"""The root of a log dir: its checkpoints and foreign folders. No checkpointed offset is ever raised."""

import os
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from segments import units
from segments.disk.inventory import ROOT_FILES, LogDir
from segments.doctor.changes import Change, Commit, write_bytes
from segments.doctor.findings.finding import Finding
from segments.doctor.forecast.log_dirs import checkpointed_end
from segments.doctor.plan.folder import mended_snapshot
from segments.doctor.plan.partition import PartitionPlan
from segments.doctor.plan.result import Step, Unrepaired, Work
from segments.errors import FormatError, SegscopeError
from segments.format import checkpoints, names
from segments.format.checkpoints import TopicPartition
from segments.units import names_text

Rows = dict[TopicPartition, int]

_WITHOUT_ROW = {
    names.RECOVERY_POINTS: "After an unclean stop the broker reads all of {partitions} again: {size}.",
    names.LOG_START_OFFSETS: "Where a row was lost, records that were deleted with delete-records come back.",
    names.HIGH_WATERMARKS: "{partitions} start with the high watermark at the log start, until the replicas catch up.",
    names.CLEANER_OFFSETS: "Where a row was lost, the cleaner reads the partition from its start once more.",
}


class LogDirPlan:
    """`rows` holds each checkpoint as it will be."""

    def __init__(self, log_dir: LogDir, findings: Sequence[Finding], plans: Sequence[PartitionPlan]) -> None:
        self.log_dir = log_dir
        self.findings = findings
        self.plans = {plan.partition.key: plan for plan in plans if plan.partition.stage in ("", "future")}
        self.partitions = {each.key: each for each in log_dir.partitions.values() if each.stage in ("", "future")}
        self.rows = {name: log_dir.checkpoint(name) for name in names.OFFSET_CHECKPOINTS}
        self.work = Work()

    def plan(self, *, allow_guess: bool) -> None:
        if self.log_dir.only is not None:  # the root lies outside the PATH
            return
        for name in names.OFFSET_CHECKPOINTS:
            self._checkpoint(name)
        bootstrap = self.log_dir.files.get(names.BOOTSTRAP_CHECKPOINT)
        if (
            bootstrap
            and self._codes(bootstrap.name)
            and (change := mended_snapshot(bootstrap, self.work, allow_guess=allow_guess))
        ):
            self._commit(change)
        for name in self.log_dir.foreign_folders:
            if "foreign-folder" in self._codes(name):
                self._foreign(self.log_dir.path / name)

    def _codes(self, name: str) -> set[str]:
        return {each.code for each in self.findings if each.path == self.log_dir.path / name}

    def _commit(self, change: Change) -> None:
        self.work.commits.append(Commit(self.log_dir.path, self.log_dir.path, (change,)))

    def _checkpoint(self, name: str) -> None:
        file, codes, path = self.log_dir.files.get(name), self._codes(name), self.log_dir.path / name
        if file is None:
            return
        try:
            data = file.parse(bytes)
        except SegscopeError:
            return
        malformed = "bad-checkpoint" in codes
        old = self._salvaged(data) if malformed else self.rows[name]
        rows, lowered, warnings = dict(old), [], []
        for key, offset in old.items():
            if (end := self._end(key, bool(codes))) is None or offset <= end:
                continue
            if name != names.LOG_START_OFFSETS:
                rows[key] = end
                lowered.append(f"{key[0]}-{key[1]} from {offset} to its log end, {end}")
            elif offset > checkpointed_end(self.log_dir, key):  # or else the log did reach it, and all was deleted
                rows[key] = self.partitions[key].segments[0].base_offset
                lowered.append(
                    f"{key[0]}-{key[1]} from {offset}, which the log never reached, to its first offset, {rows[key]}"
                )
                warnings = ["If records were deleted there with delete-records, they come back."]
        if not malformed and not lowered:
            return
        sentences = [f"Lower {names_text(lowered, 5)}."] if lowered else []
        if malformed:
            if name == names.RECOVERY_POINTS and not self._may_reset(rows, path):
                return
            sentences.insert(0, f"Write it anew, with the {units.plural(len(rows), 'row')} that can be read.")
            warnings += self._cost_of_lost_rows(name, rows)
        self.rows[name] = rows
        self.work.steps.append(Step("rebuild-checkpoint", path, " ".join(sentences), warnings=tuple(warnings)))
        self._commit(write_bytes(name, checkpoints.encode_offset_checkpoint(rows)))

    def _salvaged(self, data: bytes) -> Rows:
        """The whole lines that name a partition which is here. A line that was cut short has no line end."""
        rows: Rows = {}
        for line in data.split(b"\n")[:-1]:
            with suppress(FormatError):
                for key, offset in checkpoints.parse_offset_checkpoint(b"0\n1\n" + line).items():
                    if key in self.partitions and offset >= 0:
                        rows[key] = min(offset, rows.get(key, offset))
        return rows

    def _end(self, key: TopicPartition, flagged: bool) -> int | None:
        """The log end after the repair. None where it is in doubt: the row is then the evidence of what is missing."""
        if plan := self.plans.get(key):
            settled = not plan.still_broken and not plan.lacks_end
            shortened = any(step.code == "cut" for step in plan.steps)
            return plan.log_end if settled and (flagged or shortened) and plan.partition.segments else None
        partition = self.partitions.get(key)
        return partition.log_end_offset if flagged and partition and partition.segments else None

    def _may_reset(self, rows: Mapping[TopicPartition, int], path: Path) -> bool:
        """Without its recovery point, a partition's old damage makes an unclean start truncate it."""
        exposed = [plan.partition.name for key, plan in self.plans.items() if plan.still_broken and key not in rows]
        if exposed and not self.log_dir.clean_shutdown:
            message = f"Without its lost row, the next start would truncate {names_text(exposed, 5)} at the damage."
            advice = "Repair those partitions as well, or move them out of the log dir."
            self.work.unrepaired.append(Unrepaired("reset-would-truncate", path, message, advice))
            return False
        return True

    def _cost_of_lost_rows(self, name: str, rows: Rows) -> list[str]:
        lacking = [each for key, each in self.partitions.items() if key not in rows and key[0] != names.METADATA_TOPIC]
        size = units.size(sum(each.log_bytes for each in lacking))
        harmless = name == names.RECOVERY_POINTS and self.log_dir.clean_shutdown
        cost = _WITHOUT_ROW[name].format(partitions=units.plural(len(lacking), "partition"), size=size)
        return [cost] if lacking and not harmless else []

    def _foreign(self, path: Path) -> None:
        if why := _must_stay(path):
            self.work.unrepaired.append(
                Unrepaired("foreign-folder", path, f"{why}, so it is not moved.", "Move it by hand.")
            )
            return
        warnings = ("fsck wants this folder: better, point log.dirs at a folder below the mount point.",)
        message = "Move this folder away: its name is no partition's, which stops the broker."
        self.work.steps.append(Step("move-away", path, message, warnings=warnings if path.name == "lost+found" else ()))
        self._commit(Change(path.name))


def _must_stay(path: Path) -> str | None:
    problems: list[OSError] = []
    for folder, _, files in os.walk(path, onerror=problems.append):
        if os.path.ismount(folder):
            return f"A disk is mounted at {folder}"
        if not ROOT_FILES.isdisjoint(files):
            return f"{folder} is a log dir itself"
        modes = [os.lstat(Path(folder, name)).st_mode for name in files]
        if not all(stat.S_ISREG(mode) or stat.S_ISLNK(mode) for mode in modes):
            return f"{folder} holds a pipe, socket or device"
    return f"{problems[0].filename} cannot be read" if problems else None
