"""`dump --salvage`: every batch that the walk finds, and what is said of the damage between them."""

import os

from segments.dump import framing
from segments.dump.log import base_offset_of, end_of, invalid_bytes
from segments.dump.options import Options, Warn, Write
from segments.dump.printer import Printer
from segments.errors import FormatError
from segments.format.cursor import INT_MAX
from segments.format.damage import Damage, DamageKind
from segments.format.kernel import kernel
from segments.format.large import untouched_buffer
from segments.format.source import Source, Window
from segments.format.walk import walk


def is_printable(damage: Damage, source: Source) -> bool:
    """One batch that still has its shape, which Kafka prints like any other."""
    try:
        framing.require_within_limit(damage.position, damage.length)
        size = framing.size_at(Window(source, 4096), damage.position, damage.end)
    except FormatError:
        return False
    return size == damage.length and damage.kind in (DamageKind.BAD_CRC, DamageKind.BAD_MAGIC)


def salvage_log(source: Source, path: str, options: Options, write: Write, warn: Warn) -> bool:
    """Print every batch that the walk finds. False if Kafka, on its own way through the file, would have thrown."""
    name, end = os.path.basename(path), end_of(source, options)
    printer, failed, damaged = Printer(source, options, write), False, False

    def report(text: str) -> None:
        printer.flush()
        warn(text)

    def skip(error: FormatError) -> None:
        nonlocal failed
        failed = True
        report(f"{error.in_file(path).message}. The rest of this batch is left out.")

    for item in walk(source, base_offset=base_offset_of(name) if name.endswith(".log") else 0):
        if item.position >= end:
            break
        if not isinstance(item, Damage):
            whole = kernel.dump_frame(item.data, 0, item.size, end - item.position, framing.LONG_MIN, framing.LONG_MAX)
            printer.stretch(item.data[: whole[0]], item.position, skip)
            continue
        damaged = True
        failed |= item.kind in (DamageKind.UNREADABLE, DamageKind.TOO_LARGE)
        report(f"{path}, position {item.position}: {item.length:,} damaged bytes: {item.cause}")
        if item.end <= end and is_printable(item, source):
            data = untouched_buffer(item.length)
            printer.stretch(data[: source.read_into(data, item.position)], item.position, skip)
            del data  # before the walk loads another large batch
        else:
            printer.lines([invalid_bytes(name, item.position, item.length, options, at_end=item.at_end)])
    printer.flush()
    return not (failed or source.size > INT_MAX or (damaged and framing.failures(Window(source), [0])))
