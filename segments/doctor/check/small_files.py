"""Kafka's small files, each by itself: do they parse, and what does a broker do if they do not?"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise

from segments.disk.files import File, Parsed
from segments.disk.segment import walk_file
from segments.doctor.check.scanned import ScannedPartition
from segments.doctor.findings.finding import Finding, Severity, finding, sentence
from segments.errors import FormatError, SegscopeError
from segments.format import checkpoints, names
from segments.format.damage import Damage, DamageKind
from segments.format.names import FileKind
from segments.format.snapshot import parse_snapshot
from segments.policy.recovery.files import effect_of_bad_file, parse_epoch_history

EFFECTS = {
    "fatal": "The broker refuses to start.",
    "offline": "At the next start this takes the whole log dir offline.",
}


def parse(
    file: File,
    parser: Callable[[bytes], Parsed],
    blame: Callable[[File, FormatError], Finding],
    into: list[Finding],
    read: Callable[[File, Callable[[bytes], Parsed]], Parsed] = File.parse,
) -> Parsed | None:
    """The parsed file. None where it has gone, or where a finding that says why was added to `into`."""
    try:
        return read(file, parser)
    except FormatError as error:
        into.append(blame(file, error))
    except SegscopeError as error:
        if error.code != "not-found":
            into.append(finding("unreadable", file.path, f"It {error.message.removeprefix(f'{file.path}: ')}."))
    return None


def bad_text(code: str) -> Callable[[File, FormatError], Finding]:
    def blame(file: File, error: FormatError) -> Finding:
        effect = EFFECTS[effect_of_bad_file(file.name, error) or "offline"]
        return finding(code, file.path, f"{bad_line(error)} {effect}", span=line_span(file, error.line))

    return blame


def bad_line(error: FormatError) -> str:
    return f"Line {error.line}: {error.cause}." if error.line else sentence(error.cause)


def line_span(file: File, line: int | None) -> tuple[int, int] | None:
    """The bytes of the line with that number."""
    return next(((at, len(text)) for number, (at, text) in enumerate(_lines(file), 1) if number == line), None)


@lru_cache(maxsize=len(names.OFFSET_CHECKPOINTS))  # every partition of a log dir may ask
def row_spans(checkpoint: File) -> dict[bytes, tuple[int, int]]:
    """The bytes of each row of an offset checkpoint, by its topic and partition as they are written."""
    return {b" ".join(text.split(b" ")[:2]): (at, len(text)) for at, text in reversed(list(_lines(checkpoint)))}


def _lines(file: File) -> Iterator[tuple[int, bytes]]:
    """Each line with its position. A file that cannot be read has none."""
    position = 0
    with suppress(SegscopeError):
        for text in file.parse(bytes).splitlines(keepends=True):
            yield position, text.rstrip(b"\r\n")
            position += len(text)


def read_history(scanned: ScannedPartition, into: list[Finding]) -> list[checkpoints.EpochEntry] | None:
    """The rows of `leader-epoch-checkpoint`; None where it is bad."""
    file = scanned.partition.files.get(names.LEADER_EPOCHS)
    if file is None:
        return []
    history = parse(file, parse_epoch_history, bad_text("bad-checkpoint"), into, scanned.partition.parse)
    for line, (before, entry) in enumerate(pairwise(history or ()), 4):
        if entry.epoch <= before.epoch or entry.start_offset < before.start_offset:
            message = f"Line {line}: epoch {entry.epoch} at offset {entry.start_offset} does not follow the row before."
            into.append(finding("bad-epoch-history", file.path, message, span=line_span(file, line)))
            return None
    return history


def judge_snapshots(scanned: ScannedPartition) -> list[Finding]:
    def blame(file: File, error: FormatError) -> Finding:
        if error.code == "too-large":
            return finding("over-limit", file.path, bad_line(error))
        return finding("bad-snapshot", file.path, bad_line(error), span=(0, file.size))

    findings: list[Finding] = []
    for file in scanned.partition.files_of(FileKind.PRODUCER_SNAPSHOT):
        parse(file, parse_snapshot, blame, findings)
    if scanned.is_metadata and (state := scanned.partition.files.get(names.QUORUM_STATE)):
        parse(state, len, bad_text("bad-quorum-state"), findings)  # whether it opens: the forecast judges what it says
    snapshots = scanned.partition.files_of(FileKind.KRAFT_SNAPSHOT) if scanned.is_metadata else []
    for file in snapshots:
        findings += judge_metadata_snapshot(file, "error" if file is snapshots[-1] else "warning")
    return findings


def judge_metadata_snapshot(file: File, severity: Severity) -> Iterator[Finding]:
    """A node loads its newest snapshot and its bootstrap checkpoint. The others it only serves to its peers."""
    code = "bad-metadata-snapshot" if file.base_offset else "bad-bootstrap-checkpoint"
    effect = EFFECTS["fatal"] if severity == "error" else "A newer snapshot stands in for it."
    last, records = None, 0
    for item in walk_file(file):
        if isinstance(item, Damage):
            if item.kind is DamageKind.UNREADABLE and item.length >= file.size:
                yield finding("unreadable", file.path, f"{item.cause.capitalize()}.")
            else:
                cause = f"After {records:,} good records, {item.cause}." if records else sentence(item.cause)
                message = f"{cause} {effect}"
                yield finding(code, file.path, message, severity=severity, span=(item.position, item.length))
            return
        last, records = item.last_batch(), records + item.record_count
    if not file.size or (last and (not last.is_control or not last.position)):
        message = f"It {'ends without its footer' if last else 'is empty'}. {effect}"
        yield finding(code, file.path, message, severity=severity, span=(file.size, 0))
