"""The entries of service logs of any size, read in little memory."""

import codecs
import heapq
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from segments.disk.compressed import decompressed
from segments.doctor.explain.entries import LogEntry, entries_in
from segments.errors import FormatError
from segments.format.limits import MIB
from segments.format.text import UTF_16, UTF_32, encoding_of
from segments.insight.capacity.service_logs import family_of
from segments.progress import OnRead

_TIME = re.compile(r"(\d{4})[-/](\d\d)[-/](\d\d)[ T](\d\d:\d\d:\d\d)(?:[,.](\d{3}))?")
_ROUTINE = re.compile(r"\b(?:(INFO|DEBUG|TRACE)|WARN|ERROR|FATAL)")
_BLOCK = 256 << 10


class TimedEntry(NamedTuple):
    """An entry, with its own time or else that of the entry before it. Such times sort as text."""

    at: str | None
    entry: LogEntry
    file: Path | None
    number: int = 0  # its place among all entries, which a `Tally` gives it


class LogReader:
    """Reads logs, and collects `notes` on what it could not read.

    Matching an entry is slow, so routine lines are passed over after the first `thorough` characters.
    """

    def __init__(self, on_read: OnRead, thorough: int = 2 * MIB) -> None:
        self.notes: list[str] = []
        self._on_read, self._thorough = on_read, thorough

    def files(self, paths: Sequence[Path], skip: Callable[[Path], int] = lambda _: 0) -> Iterator[TimedEntry]:
        """The entries of all files by time. `skip` gives the bytes to pass over at a plain file's start."""
        families: dict[tuple[Path, str], list[Path]] = {}
        for path in paths:
            families.setdefault((path.parent, family_of(path.name)), []).append(path)
        # The rotated files of one log follow each other, so only one of them is open at a time.
        rotated = (sorted(own, key=_first_time) for own in families.values())
        streams = [chain.from_iterable(self._file(path, skip(path)) for path in own) for own in rotated]
        return heapq.merge(*streams, key=lambda logged: logged.at or "")

    def _file(self, path: Path, skip: int) -> Iterator[TimedEntry]:
        try:
            with open(path, "rb") as file:
                yield from self.stream(file, path, skip)
        except OSError as error:
            self.notes.append(f"{path} cannot be read: {error.strerror}.")

    def stream(self, file: BufferedReader, path: Path | None = None, skip: int = 0) -> Iterator[TimedEntry]:
        return timed(entries_in(map(self._thinned, self._blocks(file, path, skip))), path)

    def _blocks(self, file: BufferedReader, path: Path | None, skip: int) -> Iterator[str]:
        """The text in pieces that end where a line does."""
        rest, done = "", 0
        try:
            with decompressed(file) as content:
                decoder = codecs.getincrementaldecoder(_encoding(content.peek(4)))("replace")
                if skip and content is file:
                    file.seek(skip - skip % 4)
                while data := content.read1(_BLOCK):
                    position = file.tell() if file.seekable() else done + len(data)
                    self._on_read(position - done)
                    lines, _, rest = (rest + decoder.decode(data)).rpartition("\n")
                    done, rest = position, rest[:MIB]
                    yield lines
        except FormatError as error:
            self.notes.append(f"{path or 'The log'} was read only in part, because {error.cause}.")
        yield rest

    def _thinned(self, block: str) -> str:
        """The block without each routine line that another follows. The last of a row may have a stack trace."""
        if self._thorough > 0:
            self._thorough -= len(block)
            return block
        kept, held = list[str](), ""
        for line in block.split("\n"):
            is_routine = "] INFO " in line[:40] or ((level := _ROUTINE.search(line, 0, 150)) and level[1])
            if is_routine and "tarted" not in line and "Log4jController" not in line:
                held = line
            else:
                kept += (held, line) if held else (line,)
                held = ""
        return "\n".join((*kept, held))


def timed(entries: Iterable[LogEntry], file: Path | None = None) -> Iterator[TimedEntry]:
    at = None
    for entry in entries:
        at = _time_in(entry.chain[0].message) or at
        yield TimedEntry(at, entry, file)


def _time_in(text: str) -> str | None:
    if not (found := _TIME.search(text)):
        return None
    year, month, day, clock, millis = found.groups()
    return f"{year}-{month}-{day} {clock}" + (f".{millis}" if millis else "")


def _first_time(path: Path) -> tuple[str, Path]:
    """A sort key for rotated files, whose numbers may run either way and whose file times a copy has lost."""
    if os.path.isfile(path):  # a pipe can be read only once
        with suppress(OSError, FormatError), open(path, "rb") as file, decompressed(file) as content:
            start = content.read(_BLOCK)
            return _time_in(start.decode(_encoding(start), "replace")) or "", path
    return "", path


def _encoding(start: bytes) -> str:
    """A stream cannot be judged whole, so it is UTF-8 unless it starts with another byte order mark."""
    marked = encoding_of(start[:4])
    return marked if marked in (UTF_16, UTF_32) else "utf_8_sig"
