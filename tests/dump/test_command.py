"""What the dump does beyond Kafka's: cores, pace, salvage, and going on to the next file."""

import os
import subprocess
import sys

import pytest

from segments.disk import uncached
from segments.dump import chunks, files
from segments.dump import log as log_dump
from segments.dump.options import DumpOptions
from tests.support.batches import NewRecord, build_batch
from tests.support.checkout import ROOT
from tests.support.partitions import Log, T, flip
from tests.support.sized_logs import LOG, write_log_dir


def transcript(paths, **options):
    """The exit code, and stdout with each warning in its place."""
    parts = []
    write, warn = lambda text: parts.append(bytes(text)), lambda text: parts.append(b"<%b>" % os.fsencode(text))
    return files.dump_files(list(map(str, paths)), DumpOptions(**options), write, warn), b"".join(parts)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Over several chunks, with every codec, and one batch too large for a thread's buffer."""
    log = Log(tmp_path_factory.mktemp("large"))
    for number in range(120):
        values = [b"%d-%d " % (number, n) * 1500 for n in range(10)]
        log.add(*values, codec=("none", "none", "zstd", "none", "lz4", "none", "snappy", "gzip")[number % 8])
        if number == 70:
            log.add(b"x" * (5 << 20))
    assert log.path.stat().st_size > 8 * chunks.CHUNK_BYTES
    return log.path


def break_length(path, position):
    with path.open("r+b") as file:
        file.seek(position + 8)
        file.write(bytes(4))


@pytest.mark.parametrize("threads", [2, 4])
def test_threads_change_nothing_in_one_log(large, tmp_path, threads):
    torn = tmp_path / "0.log"
    torn.write_bytes(large.read_bytes()[:-9])
    for path in (large, torn):
        alone = transcript([path], print_data_log=True)
        assert alone[1].count(b"baseOffset") == 120 + (path == large)
        assert transcript([path], print_data_log=True, threads=threads) == alone


@pytest.mark.parametrize(("shape", "records", "threads"), [("16k", False, 1), ("16k", True, 2), ("170b", False, 2)])
def test_threads_are_used_only_where_there_is_much_to_print(native, tmp_path, monkeypatch, shape, records, threads):
    monkeypatch.setattr("tests.support.sized_logs._DISTINCT_BATCHES", 1)
    write_log_dir(tmp_path, shape, chunks.CHUNK_BYTES + 50_000)
    used, run = [], log_dump.ordered_flat_map
    monkeypatch.setattr(log_dump, "ordered_flat_map", lambda *given: used.append(given[2]) or run(*given))
    assert transcript([tmp_path / LOG], deep_iteration=records, threads=2)[0] == 0
    assert used == [threads]


@pytest.mark.parametrize("flags", [{}, {"print_data_log": True}, {"style": "0.11"}, {"salvage": True}])
def test_threads_change_nothing_across_files(large, tmp_path, flags):
    log = Log(tmp_path, os.fsdecode(b"t\xff-0"))
    for number in range(25):
        position = log.fill(8)[3]
        if number % 7 == 3:
            break_length(log.path, position)
        if number % 7 == 5:
            log.write(build_batch([NewRecord(T, None, b"")], log.next)[:21] + b"\0\7" + bytes(45), 1)
        log.roll()
    paths = sorted(log.folder.iterdir())
    paths[10:10] = [large, tmp_path / "9.log"]
    alone = transcript(paths, **flags)
    assert (alone[0], alone[1].count(b"Dumping ")) == (1, len(paths))
    assert transcript(paths, threads=3, **flags) == alone


@pytest.mark.parametrize("flags", [["--print-data-log"], ["--style", "0.11", "--deep-iteration", "--print-data-log"]])
def test_a_closed_pipe_ends_every_thread_quietly(large, flags):
    command = [sys.executable, "-m", "inspector", "dump", "--threads", "3", *flags, large, large, large]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, cwd=ROOT) as process:
        process.stdout.read(100)
        process.stdout.close()
        assert process.stderr.read() == b""


def test_the_read_rate_counts_every_byte(large, monkeypatch):
    spent = []
    monkeypatch.setattr(uncached.Throttler, "spend", lambda throttler, count: spent.append((throttler.rate, count)))
    transcript([large, large], threads=2, max_read_rate=5000)
    assert {rate for rate, _ in spent} == {5000}
    assert sum(count for _, count in spent) >= 2 * large.stat().st_size


def test_where_kafka_throws_the_cause_is_named_and_the_next_file_follows(segscope, tmp_path):
    bad, good = Log(tmp_path), Log(tmp_path, "t-1")
    position = bad.fill(5)[2]
    break_length(bad.path, position)
    good.fill(1)
    result = segscope("dump", "--files", f"{bad.path},{good.path}")
    assert (result.returncode, result.stdout.count("baseOffset"), result.stdout.count("Dumping")) == (1, 3, 2)
    assert f"{bad.path}, position {position}: a batch has the length 0" in result.stderr
    assert "--salvage" in result.stderr


def test_where_kafka_stops_quietly_salvage_prints_the_rest(segscope, tmp_path):
    log = Log(tmp_path)
    position = log.fill(5)[2]
    flip(log.path, position + 9)
    stopped, salvaged = (segscope("dump", "--files", log.path, *flags) for flags in ([], ["--salvage"]))
    assert (stopped.returncode, stopped.stdout.count("baseOffset")) == (0, 2)
    assert f"position {position}" in stopped.stderr and "--salvage" in stopped.stderr
    lines = [line.split(" lastOffset")[0] for line in salvaged.stdout.splitlines()[2:]]
    damage = f"Found {position // 2} invalid bytes at position {position} of {log.path.name}"
    assert lines == ["baseOffset: 0", "baseOffset: 3", damage, "baseOffset: 9", "baseOffset: 12"]
