"""A partition folder and its segments after the scan, with all that judging them takes."""

import os
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import NamedTuple

from segments.disk.inventory import ROOT_FILES, LogDir, Partition
from segments.disk.ownership import Owner, owner_of
from segments.disk.segment import Segment
from segments.doctor.check.scan.result import BatchHeader, Scan
from segments.doctor.findings.finding import Finding
from segments.doctor.offsets import Cleaning, cleaning_of
from segments.errors import FormatError
from segments.format import names
from segments.format.indexes import TransactionIndex
from segments.format.names import FileKind
from segments.insight.settings.sources import Settings
from segments.policy.config.effective import LogConfig
from segments.policy.recovery.rules import METADATA_SHUTDOWN, Shutdown, first_unflushed, forced_recovery


class LogDirContext(NamedTuple):
    """What the partitions of a log dir share: its shutdown state, its owner, the settings and the time."""

    settings: Settings
    now: int
    shutdown: Shutdown | None  # how the next start will find it; None for a copy without root files
    partial: bool  # a missing file may just not have been copied
    running: bool = False
    live: bool = False  # a real broker is writing
    owner: Owner | None = None

    @classmethod
    def of(cls, log_dir: LogDir, settings: Settings, now: int, *, assume_crash: bool = False) -> "LogDirContext":
        """The log dir as it is now. In a copy without root files, a missing marker says nothing."""
        running = log_dir.broker.running
        if not (running or assume_crash or any(os.path.lexists(log_dir.path / name) for name in ROOT_FILES)):
            return cls(settings, now, shutdown=None, partial=True)
        shutdown, owner = log_dir.shutdown(running=running, assume_crash=assume_crash), owner_of(log_dir.path)
        return cls(settings, now, shutdown, partial=False, running=running, live=log_dir.broker.live, owner=owner)


def read_at_start(partition: Partition, segments: list[Segment], shutdown: Shutdown | None) -> set[int]:
    """The places of the segments of which the next start reads every byte, the empty ones included."""
    first = 0 if partition.is_metadata else _first_recovered(partition, segments, shutdown)
    return {at for at, segment in enumerate(segments) if at >= first or not segment.size or _is_forced(segment)}


def _first_recovered(partition: Partition, segments: list[Segment], shutdown: Shutdown | None) -> int:
    if shutdown != "unclean":
        return len(segments)
    return first_unflushed([each.base_offset for each in segments], partition.checkpointed(names.RECOVERY_POINTS) or 0)


def _is_forced(segment: Segment) -> bool:
    """Whether a start recovers the segment however the broker stopped."""
    aborted = segment.open_index(TransactionIndex) if segment.txn_index else nullcontext(())
    with suppress(FormatError, OSError), aborted as entries:
        return bool(forced_recovery(segment.base_offset, bool(segment.index), entries))
    return False  # the start fails on the transaction index


class ScannedSegment(Segment):
    """A segment with its scan. `at` is its place among the partition's segments."""

    def __init__(self, segments: list[Segment], at: int, scan: Scan) -> None:
        own = segments[at]
        super().__init__(own.log, own.index, own.time_index, own.txn_index)
        self.at, self.scan, self.survey = at, scan, scan.survey
        self.is_active = at == len(segments) - 1
        self.next_base = None if self.is_active else segments[at + 1].base_offset
        self.was_read = not scan.unreadable and not scan.vanished and scan.cut_short_at is None
        # `order.judge_order` fills these two, before anything else is judged.
        self.headers: list[BatchHeader] = []  # with wrong base offsets put right
        self.order_findings: list[Finding] = []

    @property
    def is_disordered(self) -> bool:
        """Whether its offsets are wrong in a way that moving single batches does not put right."""
        return any(each.code != "bad-offset" for each in self.order_findings)

    @property
    def was_renamed(self) -> bool:
        return any(each.code == "offset-below-base" for each in self.order_findings)

    @property
    def end_offset(self) -> int | None:
        """One past its last offset; None where damage or disorder hides it."""
        ends_in_damage = any(each.end == self.survey.size and each.kind != "bad-records" for each in self.scan.damages)
        if not self.was_read or ends_in_damage or self.is_disordered:
            return None
        return self.headers[-1].last_offset + 1 if self.headers else self.base_offset


class ScannedPartition:
    """A partition with its scans. `segments` are all that it has; `judged` has those that were scanned, by place."""

    def __init__(
        self, partition: Partition, segments: list[Segment], scans: dict[int, Scan], context: LogDirContext
    ) -> None:
        self.partition = partition
        self.segments = segments
        self.judged = {at: ScannedSegment(segments, at, scan) for at, scan in scans.items()}
        self.is_metadata = partition.is_metadata
        self._settings, self.now, self.shutdown, self.partial, self.running, self.live, self.owner = context
        # The broker would open these, so they are not missing.
        self.unopened = [name for name in (*partition.listing.links, *partition.listing.special) if name[:1].isdigit()]
        self._staged_logs = [file for file in partition.files.values() if file.stage and file.kind is FileKind.LOG]
        if self.is_metadata and self.shutdown:
            self.shutdown = METADATA_SHUTDOWN

    @cached_property
    def config(self) -> LogConfig:
        return self._settings.log_config(self.partition.topic, self.partition.log_dir.broker)

    @cached_property
    def is_whole(self) -> bool:
        """Whether every segment in the folder was read."""
        return len(self.judged) == len(self.segments) and all(each.was_read for each in self.judged.values())

    def is_swapped_in(self, first: int, end: int) -> bool:
        """Whether a `.log.swap` takes the place of these offsets: it holds them, or the logs that did are set aside."""
        logs = self._staged_logs
        swaps = [Segment(file) for file in logs if file.stage == "swap" and (file.base_offset or 0) < end]
        set_aside = any(file.stage == "deleted" and first <= (file.base_offset or 0) < end for file in logs)
        return any(set_aside or (swap.size and swap.next_offset >= end) for swap in swaps)

    @cached_property
    def cleaning(self) -> Cleaning:
        return cleaning_of(self.partition, self._settings, [(each, each.survey) for each in self.judged.values()])

    @property
    def looks_compacted(self) -> bool:
        return self.cleaning.compacted

    @cached_property
    def policy_is_known(self) -> bool:
        return self.is_metadata or not self._settings.is_assumed(self.partition.topic, self.partition.log_dir.broker)

    @cached_property
    def retention_is_known(self) -> bool:
        return self._settings.caveat(self.partition.topic, self.partition.log_dir.broker) is None

    @property
    def start_is_known(self) -> bool:
        """Whether the log start offset is checkpointed. A checkpoint without rows is still two short lines."""
        file = self.partition.log_dir.files.get(names.LOG_START_OFFSETS)
        return bool(self.partition.log_dir.checkpoint(names.LOG_START_OFFSETS)) or bool(file and 0 < file.size <= 6)

    def is_recovered(self, segment: ScannedSegment) -> bool:
        """Whether the next start reads this segment through and rebuilds its indexes."""
        return segment.at >= self._first_unflushed or _is_forced(segment)

    @cached_property
    def _first_unflushed(self) -> int:
        return _first_recovered(self.partition, self.segments, self.shutdown)

    @cached_property
    def reached(self) -> dict[str, int]:
        """Offsets that other files say the log has reached, by the file's name."""
        claims = {name: self.partition.checkpointed(name) for name in (names.RECOVERY_POINTS, names.HIGH_WATERMARKS)}
        for file in self.partition.files_of(FileKind.PRODUCER_SNAPSHOT)[-1:]:
            claims[file.name] = file.base_offset
        return {name: offset for name, offset in claims.items() if offset}
