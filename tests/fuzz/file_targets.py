"""The parsers that read from a file: dumps, Segscope's own stored formats, and what users give to commands."""

import tempfile
from functools import cache
from pathlib import Path

from inspector.cli.commands.delete_records import _requests
from segments.disk.sandbox import read_state
from segments.doctor.check.faults import faults_in
from segments.doctor.compare.run import Comparer
from segments.dump.files import dump_files
from segments.dump.options import CURRENT_STYLE, DECODERS, OLD_STYLE, DumpOptions
from segments.engine.lines import read_lines
from segments.engine.record_input import RecordReader
from segments.insight.settings.sources import Settings
from segments.repair.journal import JOURNAL, read_journal
from tests.support.batches import NewRecord, build_batch

_SUFFIXES = ("log", "index", "timeindex", "txnindex", "snapshot")
delete_records = _requests


@cache
def _scratch():
    return tempfile.TemporaryDirectory(prefix="segscope-fuzz-")


def _saved(name, data):
    """In a folder of its own kind, lest one target's file change what another's path is taken for."""
    (folder := Path(_scratch().name, name.partition(".")[0])).mkdir(exist_ok=True)
    (path := folder / name).unlink(missing_ok=True)
    path.write_bytes(data)
    return path


def _dump(path, choice, **flags):
    options = DumpOptions(style=OLD_STYLE if choice & 8 else CURRENT_STYLE, salvage=bool(choice & 16), **flags)
    dump_files([str(path)], options, len, len)


def dump(data):
    """Flags, and the file."""
    choice = data[0] if data else 0
    path = _saved(f"{0:020}.{_SUFFIXES[choice % 8 % len(_SUFFIXES)]}", data[1:])
    if path.suffix != ".log":
        _saved(f"{0:020}.log", build_batch([NewRecord(5, None, b"x")] * 3))
    _dump(path, choice, print_data_log=bool(choice & 32), deep_iteration=bool(choice & 64))


def dump_decoders(data):
    """Flags, a key's length, the key and the value."""
    choice, length = data[:2].ljust(2, b"\0")
    path = _saved(f"{0:020}.log", build_batch([NewRecord(5, data[2 : 2 + length] or None, data[2 + length :])]))
    _dump(path, choice, decoder=DECODERS[(choice % 8 - 1) % len(DECODERS)], deep_iteration=True)


def digest(data):
    Comparer.of_paths([_saved("digest", data)], cluster=None, topic=None, settings=Settings, faults_in=faults_in).run(
        int
    )


def sandbox_state(data):
    read_state(_saved("sandbox.json", data).parent)


def repair_journal(data):
    read_journal(_saved(JOURNAL, data).parent)


def produce_input(*options):
    def parse(data):
        with _saved("input", data).open("rb") as file:
            list(RecordReader(*options, now=0).records(read_lines(file.fileno())))

    return parse
