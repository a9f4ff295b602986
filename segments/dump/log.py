"""The dump of a `.log` or a KRaft snapshot: its heading, and its batches as far as Kafka gets."""

import os
import re
from collections.abc import Iterator
from contextlib import closing
from itertools import chain

from segments.dump.chunks import CHUNK_BYTES, Chunk, ChunkReader
from segments.dump.options import DumpOptions, Line, Warn, Write
from segments.dump.printer import Printer
from segments.errors import FormatError
from segments.format import framing
from segments.format.cursor import INT_MAX
from segments.format.names import BOOTSTRAP_CHECKPOINT
from segments.format.source import Source, Window
from segments.parallel import ordered_flat_map

_ERRORS_IN_A_BATCH = ("bad-length", "malformed", "unknown-codec", "unreadable", "too-large")


def number_in_name(text: str, bits: int = 64) -> int:
    if not re.fullmatch(r"[+-]?\d{1,99}", text) or not -(1 << bits - 1) <= int(text) < 1 << bits - 1:
        raise FormatError(f"its name must give an offset, and {text!r} is not one", code="bad-name")
    return int(text)


def base_offset_of(name: str) -> int:
    """In a remote store, the segment's id follows the offset."""
    return number_in_name(re.sub(r"(?<=^\d{20})-[\w-]{22}$", "", name.partition(".")[0]))


def heading(name: str, options: DumpOptions) -> Line:
    if name.endswith(".log"):
        text = f"{'Starting' if options.old else 'Log starting'} offset: {base_offset_of(name)}"
    elif name == BOOTSTRAP_CHECKPOINT:
        text = "KRaft bootstrap snapshot"
    else:
        text = f"Snapshot end offset: {number_in_name(name[:20])}, epoch: {number_in_name(name[21:31], 32)}"
    return Line(f"{text}\n".encode())


def invalid_bytes(name: str, position: int, length: int, options: DumpOptions, *, at_end: bool = True) -> Line:
    shown = os.fsencode(options.escape(name) if options.escape else name)
    where = b"the end" if at_end else b"position %d" % position
    return Line(b"Found %d invalid bytes at %b of %b\n" % (length, where, shown), position, length)


def end_of(source: Source, options: DumpOptions) -> int:
    """Where the dump of a log ends, given `--max-bytes`."""
    if options.max_bytes < 0:
        raise FormatError(f"--max-bytes is {options.max_bytes}, below zero", code="usage")
    if source.size > INT_MAX and not options.salvage:
        raise FormatError("the file has 2 GiB or more, which Kafka refuses; --salvage prints it", code="too-large")
    return source.size if options.max_bytes == INT_MAX else min(source.size, options.max_bytes)


def dump_log(source: Source, path: str, options: DumpOptions, write: Write, warn: Warn) -> None:
    """Print the batches as far as their lengths lead. Raises where Kafka throws."""
    end = end_of(source, options)
    reader, printer = ChunkReader(source, end, prints_records=options.prints_records), Printer(options)

    def text(chunk: Chunk, _: object = None) -> Iterator[bytes]:
        return printer.text(chunk.data, chunk.size, chunk.position)

    while True:
        if first := next(chunks := reader.chunks(), None):
            threads = options.threads if end > CHUNK_BYTES and printer.gains_from_threads(first.data) else 1
            with closing(ordered_flat_map(text, chain([first], chunks), threads, len)) as blocks:
                for block in blocks:
                    write(block)
        if not (large := reader.large_batch()):
            break
        for block in text(large):
            write(block)
        del large  # before the next is read
    _warn_of_regressions(path, reader, warn)
    position, window = reader.position, Window(source, 4096)
    if position >= end:
        return
    framing.size_at(window, position, end)
    if options.max_bytes == INT_MAX:
        write(invalid_bytes(os.path.basename(path), position, end - position, options).text)
    elif end < source.size and not _is_damage(window, position):
        return
    warn(failure_line(quiet_stop(position, source.size), path))


def quiet_stop(position: int, size: int) -> FormatError:
    """Why the dump ends before the file does, where Kafka throws nothing."""
    cause = (
        f"the dump stops here, as Kafka's does: the {size - position:,} bytes that remain do not start with a whole "
        "batch. Unless a broker is writing it just now, this is damage"
    )
    return FormatError(cause, position=position)


def failure_line(error: FormatError, path: str) -> str:
    """What stderr says of the error that ends a file's dump."""
    is_log = path.endswith((".log", ".checkpoint")) and error.position is not None
    hint = " --salvage prints the batches beyond." if is_log and error.code in _ERRORS_IN_A_BATCH else ""
    return f"{error.in_file(path).message}.{hint}"


def _is_damage(window: Window, position: int) -> bool:
    try:
        return framing.size_at(window, position, window.size) is None
    except FormatError:
        return True


def regression_lines(path: str, examples: list[tuple[int, int]]) -> list[str]:
    heading = f"Non-consecutive offsets in {os.path.abspath(path)}"
    return [heading, *(f"  {before} is followed by {after}" for before, after in examples)]


def _warn_of_regressions(path: str, reader: ChunkReader, warn: Warn) -> None:
    """Name the offsets that go backwards. Kafka also lists every gap, but compaction and truncation leave those."""
    if reader.regressions:
        for line in regression_lines(path, reader.examples):
            warn(line)
        if more := reader.regressions - len(reader.examples):
            warn(f"  and {more:,} more")
