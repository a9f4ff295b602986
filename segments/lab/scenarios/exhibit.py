"""What a teacher would show in a terminal: `ls -lh` of a partition, and the end of its first segment's two dumps."""

import grp
import pwd
import stat
import time
from contextlib import suppress
from typing import NamedTuple

from segments.disk.files import File
from segments.disk.inventory import Partition
from segments.disk.segment import Segment
from segments.dump.options import DumpOptions
from segments.dump.page import PageCursor, dump_page
from segments.errors import SegscopeError
from segments.format.batch import Batch
from segments.format.indexes import OffsetIndex
from segments.insight.files.index_entries import CheckedEntry, check_entry, header_at

_LAST_LINES = 4
_MAX_FILES = 40


class ListedFile(NamedTuple):
    details: str  # the columns of `ls -lh` before the name
    file: File


class IndexedBatch(NamedTuple):
    """An index entry and the batch that it leads to, each with its line of the dump."""

    entry: CheckedEntry
    batch: Batch
    index_line: str
    log_line: str


class CommandOutput(NamedTuple):
    command: list[str]
    lines: list[str]


class Exhibit(NamedTuple):
    partition: Partition
    total: str  # the first line of `ls -lh`
    listing: list[ListedFile]
    segment: Segment
    pairs: list[IndexedBatch]

    def transcript(self) -> list[CommandOutput]:
        """Each command with its output, of which a dump has only the last lines."""
        files = [each.details + each.file.name for each in self.listing]
        log = self.segment.log.path
        return [
            CommandOutput(["ls", "-lh", str(self.partition.path)], [self.total, *files]),
            CommandOutput(["segscope", "dump", "--files", str(log)], ["…", *(pair.log_line for pair in self.pairs)]),
            CommandOutput(
                ["segscope", "dump", "--files", str(log.with_suffix(".index"))],
                ["…", *(pair.index_line for pair in self.pairs)],
            ),
        ]


def exhibit_of(partition: Partition) -> Exhibit | None:
    """Read from the files as they are now. None if there is no segment."""
    if not partition.segments:
        return None
    files = sorted(partition.files.values(), key=lambda file: file.name)
    total = f"total {_human(sum(file.allocated for file in files))}"
    listing = [ListedFile(_details(file), file) for file in files[:_MAX_FILES]]
    return Exhibit(partition, total, listing, partition.segments[0], _last_pairs(partition.segments[0]))


def _details(file: File) -> str:
    owner, group = str(file.uid), str(file.gid)
    with suppress(KeyError):
        owner = pwd.getpwuid(file.uid).pw_name
        group = grp.getgrgid(file.gid).gr_name
    when = time.strftime("%b %e %H:%M", time.gmtime(file.modified // 1000))
    return f"{stat.filemode(file.mode)} 1 {owner} {group} {_human(file.size):>4} {when} "


def _human(size: int) -> str:
    """A size as GNU `ls -h` has it: rounded up, with one decimal below 10."""
    for power, unit in enumerate("KMGT", 1):
        tenths, whole = -(-size * 10 // 1024**power), -(-size // 1024**power)
        if size >= 1024 and whole < 1024:
            return f"{tenths / 10}{unit}" if tenths < 100 else f"{whole}{unit}"
    return str(size)


def _last_pairs(segment: Segment) -> list[IndexedBatch]:
    """The index's last entries. One that leads to no batch, as after damage, is left out."""
    if segment.index is None:
        return []
    pairs = []
    with suppress(OSError, SegscopeError), segment.open_index(OffsetIndex) as index, segment.log.open() as log:
        for slot in range(len(index))[-_LAST_LINES:]:
            entry = check_entry(log, slot, index[slot])
            if batch := header_at(log, entry.position):
                lines = _line_at(segment.index, slot * index.layout.size), _line_at(segment.log, entry.position)
                pairs.append(IndexedBatch(entry, batch, *lines))
    return pairs


def _line_at(file: File, position: int) -> str:
    page = dump_page(file, DumpOptions(), PageCursor(position), limit=2)
    return next((line.text for line in page.lines if line.position == position), "")
