"""The dump of a `.log` or a KRaft snapshot: its heading, and its batches as far as Kafka gets."""

import os
import re
from collections.abc import Sequence

from segments.dump import framing
from segments.dump.options import Line, Options, Warn, Write
from segments.dump.relay import Progress, print_log
from segments.errors import FormatError
from segments.format.cursor import INT_MAX
from segments.format.source import Source, Window

SALVAGE_HINT = "--salvage prints the batches beyond."


def number_in_name(text: str, bits: int = 64) -> int:
    if not re.fullmatch(r"[+-]?\d{1,99}", text) or not -(1 << bits - 1) <= int(text) < 1 << bits - 1:
        raise FormatError(f"its name must give an offset, and {text!r} is not one", code="bad-name")
    return int(text)


def base_offset_of(name: str) -> int:
    return number_in_name(name.partition(".")[0])


def heading(name: str, options: Options) -> Line:
    if name.endswith(".log"):
        return Line(f"{'Starting' if options.old else 'Log starting'} offset: {base_offset_of(name)}\n".encode())
    from segments.format.names import BOOTSTRAP_CHECKPOINT

    if name == BOOTSTRAP_CHECKPOINT:
        text = "KRaft bootstrap snapshot"
    else:
        text = f"Snapshot end offset: {number_in_name(name[:20])}, epoch: {number_in_name(name[21:31], 32)}"
    return Line(f"{text}\n".encode())


def invalid_bytes(name: str, position: int, length: int, options: Options, *, at_end: bool = True) -> Line:
    shown = os.fsencode(options.escape(name) if options.escape else name)
    where = b"the end" if at_end else b"position %d" % position
    return Line(b"Found %d invalid bytes at %b of %b\n" % (length, where, shown), position, length)


def end_of(source: Source, options: Options) -> int:
    if options.max_bytes < 0:
        raise FormatError(f"--max-bytes is {options.max_bytes}, below zero", code="usage")
    if source.size > INT_MAX and not options.salvage:
        raise FormatError("the file has 2 GiB or more, which Kafka refuses; --salvage prints it", code="too-large")
    return source.size if options.max_bytes == INT_MAX else min(source.size, options.max_bytes)


def dump_log(sources: Sequence[Source], path: str, options: Options, write: Write, warn: Warn) -> None:
    """`sources` are the same file, once for each thread. Raises where Kafka throws."""
    source = sources[0]
    end = end_of(source, options)
    progress = print_log(sources, end, options, write)
    _warn_of_regressions(path, progress, warn)
    position, window = progress.position, Window(source, 4096)
    if position >= end:
        return
    framing.size_at(window, position, end)
    if options.max_bytes == INT_MAX:
        write(invalid_bytes(os.path.basename(path), position, end - position, options).text)
    elif end < source.size and not _is_damage(window, position):
        return
    warn(
        f"{path}, position {position}: the dump stops here, as Kafka's does: the {source.size - position:,} bytes "
        f"that remain do not start with a whole batch. Unless a broker is writing it just now, this is damage. "
        f"{SALVAGE_HINT}"
    )


def _is_damage(window: Window, position: int) -> bool:
    try:
        return framing.size_at(window, position, window.size) is None
    except FormatError:
        return True


def _warn_of_regressions(path: str, progress: Progress, warn: Warn) -> None:
    """Kafka lists every gap, but compaction and truncation leave those. Only offsets that go back are wrong."""
    if progress.regressions:
        warn(f"Non-consecutive offsets in {os.path.abspath(path)}")
        for before, after in progress.examples:
            warn(f"  {before} is followed by {after}")
        if more := progress.regressions - len(progress.examples):
            warn(f"  and {more:,} more")
