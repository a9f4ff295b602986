"""Which of a check's findings an error is about."""

from contextlib import suppress

from segments.disk.source import FileSource
from segments.doctor.explain.kinds.kind import ErrorKind
from segments.doctor.explain.places import ErrorScope
from segments.doctor.findings.finding import Finding
from segments.format.batch import HEADER_SIZE, Batch, parse_header
from segments.format.names import METADATA_TOPIC, SEGMENT_KINDS, FileKind, parse_file_name
from segments.format.source import read_bytes

_OF_RECORDS = (*SEGMENT_KINDS, FileKind.PRODUCER_SNAPSHOT)
_OF_WHOLE_LOG_DIR = ("wrong-owner", "disk-full")


def match_findings(
    kind: ErrorKind | None, scope: ErrorScope, findings: list[Finding]
) -> tuple[list[Finding], list[Finding]]:
    """The findings that explain an error, and the other findings in the partitions that it names."""
    homes = {found: home for found in findings if (home := scope.log_dir_of(found.path))}
    near = dict.fromkeys(found for found in homes if _in_named_partition(found, scope))
    causes = [found for found in homes if _can_cause(found, kind)]
    if kind is None:
        causes = [found for found in near if _is_pointed_at(found, scope)]
    elif not kind.whole_broker:
        own = _narrowed([each for each in causes if each in near], scope)
        causes = own or _narrowed([each for each in causes if _is_beyond_partitions(each, kind, scope)], scope)
    if causes:
        # Where several brokers have such a fault, the error is that of the one that it resembles most.
        likeness = {home: scope.likeness(home) for home in {homes[found] for found in causes}}
        alike = {home.broker for home, score in likeness.items() if score == max(likeness.values())}
        causes = [found for found in causes if homes[found].broker in alike]
        causes.sort(key=lambda found: likeness[homes[found]], reverse=True)
    return causes, [found for found in near if found not in causes and found.severity != "note"]


def _can_cause(found: Finding, kind: ErrorKind | None) -> bool:
    if kind is None or found.code not in kind.findings:
        return False
    if kind.metadata_log_only and found.path.name.endswith((".log", ".swap")):
        return is_in_metadata(found)
    # A wrong CRC alone leaves the length and the magic as they were.
    return not kind.needs_bad_header or found.code != "bad-crc" or _spans_batches(found)


def _in_named_partition(found: Finding, scope: ErrorScope) -> bool:
    clues = scope.clues
    if clues.topic is None:
        return any(partition.path in (found.path, found.path.parent) for partition in scope.partitions)
    if key := scope.key_of(found.path):
        topic, number = key
        return topic == clues.topic and clues.partition in (None, number)
    return f" {clues.topic}-{clues.partition} " in f" {found.message} "  # its row in a checkpoint


def is_in_metadata(found: Finding) -> bool:
    return any(name.startswith(METADATA_TOPIC) for name in found.path.parts[-2:])


def _is_beyond_partitions(found: Finding, kind: ErrorKind, scope: ErrorScope) -> bool:
    """Whether a finding outside the named partitions may be the cause, because all of them depend on its file."""
    if scope.clues.topic is None:
        return not scope.partitions
    shared = found.code in _OF_WHOLE_LOG_DIR or (kind.metadata_log_only and is_in_metadata(found))
    return shared or (found.code == "bad-checkpoint" and scope.clues.file in (None, found.path.name))


def _narrowed(causes: list[Finding], scope: ErrorScope) -> list[Finding]:
    """The possible causes that best fit the file, offset, position and CRC that the error names."""
    clues = scope.clues
    if clues.base_offset is not None:
        causes = [each for each in causes if _segment_of(each) in (None, clues.base_offset)]
    if pointed := [found for found in causes if _is_pointed_at(found, scope)]:
        return pointed
    if clues.file and (named := [found for found in causes if found.path.name == clues.file]):
        causes = named
    if clues.base_offset is None and clues.offset is not None:
        # A fetch starts at or before what stops it, and the broker's read starts at an index entry before that.
        asked = {each.segments_from(clues.offset)[0].log.path for each in scope.partitions if each.segments}
        causes = [found for found in causes if _segment_of(found) is None or found.path.with_suffix(".log") in asked]
    if clues.crc is not None:  # it is none of their first batches', so it can only be a later one's
        causes = [found for found in causes if found.code == "bad-crc" and _spans_batches(found)]
    return causes


def _segment_of(found: Finding) -> int | None:
    name = parse_file_name(found.path.name)
    return name.base_offset if name.kind in _OF_RECORDS else None


def _is_pointed_at(found: Finding, scope: ErrorScope) -> bool:
    """Whether the error names a position, offset or CRC of this finding."""
    clues = scope.clues
    if clues.position is not None and found.position is not None and found.path.name == clues.file:
        return found.position <= clues.position < found.position + (found.length or 1)
    if clues.offset is not None and found.first_offset is not None:
        last = found.first_offset if found.last_offset is None else found.last_offset
        if found.first_offset <= clues.offset <= last:
            return True
    header = None if clues.crc is None else _header_of(found)
    return header is not None and header.crc == clues.crc


def _spans_batches(found: Finding) -> bool:
    """Whether the damage is not just the one batch that its first header describes."""
    header = _header_of(found)
    return (header.size if header else None) != found.length


def _header_of(found: Finding) -> Batch | None:
    """The header of the first damaged batch."""
    if found.position is not None:
        with suppress(OSError), FileSource(found.path) as source:
            return parse_header(read_bytes(source, found.position, HEADER_SIZE))
    return None
