"""Offsets that no segment holds. A gap alone is no error: another file must show that records were there."""

from collections.abc import Iterator
from pathlib import Path

from segments.doctor.check.scanned import ScannedPartition, ScannedSegment
from segments.doctor.findings.claims import Doubt
from segments.doctor.findings.finding import Finding, Severity, finding, offsets_text
from segments.format import names
from segments.format.checkpoints import EpochEntry
from segments.format.names import INDEX_KINDS, FileKind
from segments.units import names_text

_GIVE_POLICY = "Give the log dir that holds the metadata log, or the topic's settings with --settings FILE."
_MADE_ROOM = (
    "Nothing needs doing if they were removed to make room, as `segscope reclaim` does. Otherwise `segscope compare` "
    "shows whether another replica has them."
)
_COMPARE = "`segscope compare` shows whether another replica has them."
_GIVE_CHECKPOINTS = "Give the whole log dir, with its checkpoint files."


class Holes:
    """Finds a partition's missing offsets.

    `explained` collects the files whose disagreement a hole accounts for, and `doubts` what could not be decided.
    """

    def __init__(self, scanned: ScannedPartition, history: list[EpochEntry]) -> None:
        self.scanned = scanned
        self.history = history
        self.explained: set[str] = set()
        self.doubts: list[Doubt] = []
        files, present = scanned.partition.files.values(), {segment.base_offset for segment in scanned.segments}
        unopened = (names.parse_file_name(name) for name in scanned.unopened)
        self._unopened = {name.base_offset or 0 for name in unopened if name.kind is FileKind.LOG and not name.stage}
        # A deletion that is under way, or was interrupted, has moved the log and not yet its indexes.
        self._deleted = {file.base_offset for file in files if file.kind is FileKind.LOG and file.stage == "deleted"}
        self.orphans: dict[int, list[str]] = {}
        for file in files:
            if file.kind in INDEX_KINDS and not file.stage and file.base_offset not in present:
                self.orphans.setdefault(file.base_offset or 0, []).append(file.name)

    def findings(self) -> Iterator[Finding]:
        scanned = self.scanned
        yield from self._before_first()
        for segment in scanned.judged.values():
            yield from self._inside(segment)
            yield from self._at_end(segment) if segment.is_active else self._between(segment)
        logs = {file.base_offset for file in scanned.partition.files.values() if file.kind is FileKind.LOG}
        for left in (left for base, left in self.orphans.items() if base not in logs and base not in self._unopened):
            message = f"There is no .log for {names_text(left)}."
            yield finding("orphan-index", scanned.partition.path / left[0], message)

    def _doubt(self, message: str, supply: str = "") -> None:
        partition = self.scanned.partition
        broker = partition.log_dir.broker.id
        self.doubts.append(Doubt("offsets", f"{partition.name}: {message}", supply, broker, partition.path))

    def _is_elsewhere(self, first: int, end: int | None) -> bool:
        """Whether these offsets may be in a log that was not read: a link, or a `.swap` file. That is a doubt."""
        if any(first <= base and (end is None or base < end) for base in self._unopened):
            self._doubt(f"A link, a pipe or a device stands for {offsets_text(first, end and end - 1)}.")
        elif self.scanned.is_swapped_in(first, first + 1 if end is None else end):
            supply = "Check again once the broker has finished the compaction."
            self._doubt(f"A .swap file stands for {offsets_text(first, end and end - 1)}.", supply)
        else:
            return False
        return True

    def _log_path(self, base_offset: int) -> Path:
        return self.scanned.partition.path / names.segment_file_name(base_offset)

    def _missing(
        self, first: int, end: int | None, severity: Severity = "error", is_inner: bool = False
    ) -> Finding | None:
        """The segments between the two offsets that have left their indexes behind."""
        bases = [base for base in sorted(self.orphans) if first <= base and (end is None or base < end)]
        if self._deleted.issuperset(bases) and not is_inner:
            bases = []
        if not bases:
            return None
        left = [name for base in bases for name in self.orphans.pop(base)]
        last = end or max((offset for offset in self.scanned.reached.values() if offset > bases[-1]), default=None)
        offsets = bases[0], last and last - 1
        message = (
            f"{names_text([names.segment_file_name(base) for base in bases])} {'is' if len(bases) == 1 else 'are'} "
            f"gone, with {offsets_text(*offsets)}; only indexes are left ({names_text(left, 3)}). "
        )
        message += "Consumers skip the hole without an error." if end else "The broker will use these offsets again."
        return finding("missing-segment", self._log_path(bases[0]), message, severity=severity, offsets=offsets)

    def _before_first(self) -> Iterator[Finding]:
        scanned, partition = self.scanned, self.scanned.partition
        start = partition.checkpointed(names.LOG_START_OFFSETS) or 0
        if not scanned.segments:
            if self._is_elsewhere(0, None):
                return
            self.explained |= scanned.reached.keys()
            reached = max(scanned.reached.values(), default=0)
            severity: Severity = "warning" if scanned.partial else "error"
            if found := self._missing(0, None, severity):
                yield found._replace(severity="note") if scanned.shutdown == "clean" and reached <= start else found
            elif reached > start and not partition.listing.error:
                message = f"The folder has no segment, but other files say that the log reached offset {reached}."
                offsets = start, reached - 1
                yield finding("missing-segment", partition.path, message, severity=severity, offsets=offsets)
            return
        # Retention trims the epoch history as it goes, so a history that starts earlier has lost segments otherwise.
        first = scanned.judged.get(0)
        if not first or first.order_findings or scanned.is_metadata or start >= first.base_offset:
            return
        if not self.history:
            if first.headers or any(base < first.base_offset for base in self.orphans):
                message = f"No leader-epoch-checkpoint shows that the log should start at offset {first.base_offset}."
                self._doubt(message, "Give the whole folder.")
            return
        begun = max(start, self.history[0].start_offset)
        if begun >= first.base_offset or self._is_elsewhere(begun, first.base_offset):
            return
        orphan_base = max((base for base in self.orphans if base <= begun), default=begun)
        if found := self._missing(orphan_base, first.base_offset):
            yield found
        elif not scanned.config.remote_storage_enable:
            offsets = begun, first.base_offset - 1
            message = f"The leader epoch history starts earlier than the first segment: {offsets_text(*offsets)} may "
            message += "have been deleted by hand."
            is_deleting = any((base or 0) < first.base_offset for base in self._deleted)
            if scanned.shutdown == "clean" and scanned.policy_is_known and not is_deleting:
                yield finding("offset-gap", self._log_path(begun), message, offsets=offsets, advice=_MADE_ROOM)
            else:
                self._doubt(f"{message[:-1]}, or by retention.", _COMPARE)

    def _inside(self, segment: ScannedSegment) -> Iterator[Finding]:
        scanned, gap = self.scanned, segment.scan.gap
        if not gap or segment.order_findings:
            return
        offsets, severity = (gap.first_offset, gap.last_offset), self._gap_severity(gap.last_offset, "note")
        if scanned.looks_compacted:
            return self._excuse(*offsets)
        if not scanned.policy_is_known:
            return self._doubt(
                f"No batch holds {offsets_text(*offsets)}, and the topic may be compacted.", _GIVE_POLICY
            )
        message = f"No batch holds {offsets_text(*offsets)}, though the topic is not compacted."
        self._doubt(message, _COMPARE)
        path, span = segment.log.path, (gap.position, 0)
        yield finding("offset-gap", path, message, severity=severity, span=span, offsets=offsets)

    def _excuse(self, first: int, last: int) -> None:
        """Put a gap down to compaction. That is sure only where the cleaner's checkpoint has passed it."""
        partition = self.scanned.partition
        passed = (partition.checkpointed(name) or 0 for name in (names.CLEANER_OFFSETS, names.LOG_START_OFFSETS))
        if last >= max(passed) and not partition.stage:
            message = f"No batch holds {offsets_text(first, last)}, and no checkpoint shows that the cleaner was there."
            self._doubt(message, _COMPARE)

    def _gap_severity(self, last_offset: int, usual: Severity) -> Severity:
        """The metadata log is replayed from its newest snapshot, and every record after that counts."""
        if not self.scanned.is_metadata:
            return usual
        snapshots = self.scanned.partition.files_of(FileKind.KRAFT_SNAPSHOT)
        return "error" if last_offset >= max((file.base_offset or 0 for file in snapshots), default=0) else "warning"

    def _between(self, segment: ScannedSegment) -> Iterator[Finding]:
        scanned, end, next_base = self.scanned, segment.end_offset, self.scanned.segments[segment.at + 1].base_offset
        following = scanned.judged.get(segment.at + 1)
        if following and following.was_renamed:
            for base in [base for base in self.orphans if segment.base_offset < base < next_base]:
                del self.orphans[base]  # it was renamed, and they were not
            if end is not None and (indexed := self._indexed_beyond(segment, end)):
                yield self._truncated(segment, (end, max(indexed.values()) - 1), list(indexed), "error")
            return
        if end is None or end >= next_base or (segment.order_findings and scanned.looks_compacted):
            return
        if self._is_elsewhere(end, next_base):
            return
        offsets = end, next_base - 1
        if found := self._missing(end, next_base, is_inner=True):
            yield found
        elif witnesses := [name for name, offset in self._indexed_beyond(segment, end).items() if offset <= next_base]:
            yield self._truncated(segment, offsets, witnesses, "error")
        elif next_base > max(scanned.cleaning.cleaned_to, scanned.partition.checkpointed(names.LOG_START_OFFSETS) or 0):
            yield self._unexplained(segment, max(end, scanned.cleaning.cleaned_to), next_base - 1)
        else:
            self._excuse(*offsets)

    def _unexplained(self, segment: ScannedSegment, first: int, last: int) -> Finding:
        """The finding for a gap after a segment, where neither retention nor compaction has been."""
        scanned = self.scanned
        # Each roll leaves a snapshot under the new segment's name.
        snapshot = names.segment_file_name(first, FileKind.PRODUCER_SNAPSHOT)
        rolled = snapshot in scanned.partition.files and first > segment.base_offset
        rolled &= scanned.policy_is_known and not scanned.partial
        if scanned.looks_compacted:
            excuse = "The cleaner has not been there"
        else:
            excuse = "The topic is not compacted" if scanned.policy_is_known else "Nothing shows compaction"
        witness = f"and {snapshot} shows that a segment began there" if rolled else "so a segment may be missing"
        message = (
            f"No segment holds {offsets_text(first, last)}: one ends before them and the next starts after. "
            f"{excuse}, {witness}."
        )
        severity = self._gap_severity(last, "error" if rolled else "warning")
        code = "missing-segment" if severity == "error" else "offset-gap"
        return finding(code, self._log_path(first), message, severity=severity, offsets=(first, last))

    def _indexed_beyond(self, segment: ScannedSegment, end: int) -> dict[str, int]:
        """The indexes that are right as far as the log goes, and then go on; with the offset that each reaches."""
        scan, claims = segment.scan, {}
        for file, index in ((segment.index, scan.offset_index), (segment.time_index, scan.time_index)):
            if file and index and index.wrong_at == scan.survey.size and index.maybe_stale:
                timed = file.kind is FileKind.TIME_INDEX
                wrong, last = (index.wrong_value, index.last_value) if timed else (index.wrong_key, index.last_key)
                if segment.base_offset + wrong >= end:
                    claims[file.name] = segment.base_offset + last + 1
        return claims

    def _truncated(
        self, segment: ScannedSegment, offsets: tuple[int, int], witnesses: list[str], severity: Severity
    ) -> Finding:
        self.explained |= {*witnesses, *(file.name for file in segment.files)}
        message = (
            f"The log stops at offset {offsets[0]}, on a batch boundary, but {names_text(witnesses)} "
            f"{'shows' if len(witnesses) == 1 else 'show'} that it went on: {offsets_text(*offsets)} "
            f"{'is' if offsets[0] == offsets[1] else 'are'} gone from this copy."
        )
        span = segment.survey.size, 0
        return finding("truncated-log", segment.log.path, message, severity=severity, span=span, offsets=offsets)

    def _at_end(self, segment: ScannedSegment) -> Iterator[Finding]:
        scanned, end = self.scanned, segment.end_offset
        claims = {name: offset for name, offset in scanned.reached.items() if end is None or offset > end}
        if end is None:
            self.explained |= {*claims, names.LOG_START_OFFSETS, names.CLEANER_OFFSETS}
            return
        if self._is_elsewhere(end, None):
            self.explained |= {*claims, names.LOG_START_OFFSETS, names.CLEANER_OFFSETS}
            return
        indexed = self._indexed_beyond(segment, end)
        if found := self._missing(end, None):
            self.explained |= {*claims, names.LOG_START_OFFSETS, names.CLEANER_OFFSETS}
            yield found
        # A broker that truncates its log leaves the slots of its active indexes as they were.
        elif len(claims) + bool(indexed) > 1 or (len(indexed) > 1 and scanned.shutdown == "clean"):
            recorded = names.RECOVERY_POINTS in claims or names.HIGH_WATERMARKS in claims
            is_loss = recorded or scanned.shutdown in ("clean", "running")
            claims |= indexed
            self.explained |= {names.LOG_START_OFFSETS, names.CLEANER_OFFSETS}
            severity: Severity = "error" if is_loss and not scanned.partial else "warning"
            yield self._truncated(segment, (end, max(claims.values()) - 1), list(claims), severity)
        elif claims:
            self._doubt(f"The log ends at offset {end}, and {names_text(list(claims))} lies beyond that.", _COMPARE)
        elif not (scanned.is_metadata or scanned.running or scanned.partition.stage) and not any(
            scanned.partition.checkpointed(name) is not None for name in (names.RECOVERY_POINTS, names.HIGH_WATERMARKS)
        ):
            self._doubt("No checkpoint shows how far the log should reach.", _GIVE_CHECKPOINTS)
