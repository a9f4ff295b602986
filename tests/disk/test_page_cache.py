"""No long scan fills the page cache, or drops what was in it."""

import ctypes
import mmap
import os
import shutil

import pytest

from inspector.cli.main import main
from inspector.services import scans
from segments.disk import uncached
from segments.disk.files import describe_file
from segments.disk.segment import walk_file
from segments.format.limits import MIB
from segments.format.source import read_bytes
from tests.support import sized_logs
from tests.support.damage import harm as h

pytestmark = pytest.mark.skipif(not hasattr(os, "O_DIRECT"), reason="it needs reads that go around the page cache")

SIZE = 160 * MIB
MAX_LEFT_IN_CACHE = SIZE // 40  # by two scans together; the manual promises "a few hundredths" for one
# Each with its exit code on a sound log, and on a damaged one.
COMMANDS = {
    "check {a} --threads 1": (0, 1),
    "check {a} --deep": (0, 1),
    "dump {log}": (0, 0),
    "dump {log} --salvage": (0, 0),
    "read {a} --contains nothing": (0, 1),
    "transactions {a}": (0, 0),
    "repair {a} --allow-loss": (0, 0),
    "digest {a} --out {a}.digest": (0, 0),
    "compare {a} {b}": (0, 1),
}


def resident_pages(path):
    size = path.stat().st_size
    pages = (ctypes.c_ubyte * -(-size // mmap.PAGESIZE))()
    with path.open("rb") as file, mmap.mmap(file.fileno(), size, access=mmap.ACCESS_COPY) as mapped:
        start = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(mapped)))
        assert ctypes.CDLL(None).mincore(start, ctypes.c_size_t(size), pages) == 0
    return {number for number, page in enumerate(pages) if page & 1}


@pytest.fixture(scope="module", params=[False, True], ids=["sound", "damaged"])
def logs(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("cache")
    (root / "a").mkdir()
    sized_logs.write_log_dir(root / "a", "16k", SIZE)
    shutil.copytree((root / "a" / sized_logs.LOG).parent, (root / "b" / sized_logs.LOG).parent)
    log = root / "a" / sized_logs.LOG
    if request.param:
        h.flip(log.name, 12 * MIB)(log.parent)
    yield {"a": root / "a", "b": root / "b", "log": log, "damaged": request.param}
    shutil.rmtree(root)


def partly_cached(log):
    with log.open("rb", buffering=0) as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        if resident_pages(log):
            pytest.skip("this file system keeps files in memory")
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        for start in (0, 20 * MIB):
            os.pread(file.fileno(), 9 * MIB, start)
    return resident_pages(log)


def assert_leaves_the_cache_alone(log, scan):
    for _ in range(4):  # the system may take pages back or read ahead by itself, but not every time
        before = partly_cached(log)
        scan(), scan()
        after = resident_pages(log)
        dropped, added = len(before - after) * mmap.PAGESIZE, len(after - before) * mmap.PAGESIZE
        if dropped == 0 and added < MAX_LEFT_IN_CACHE:
            break
    assert before and dropped == 0
    assert added < MAX_LEFT_IN_CACHE


@pytest.mark.full
@pytest.mark.parametrize("line", COMMANDS)
def test_a_command(segscope, logs, line):
    def scan():
        done = segscope(*(word.format(**logs) for word in line.split()))
        assert done.returncode == COMMANDS[line][logs["damaged"]], done.stderr

    assert_leaves_the_cache_alone(logs["log"], scan)


def test_the_scan_behind_the_segment_page(logs):
    def scan():
        scans._kept.clear()
        assert scans._scan(describe_file(log.parent, log.name, log.stat())).damage_count == logs["damaged"]

    log = logs["log"]
    assert_leaves_the_cache_alone(log, scan)


@pytest.mark.parametrize(("line", "copies"), [("digest {a} --out {a}.digest", 1), ("compare {a} {b}", 2)])
def test_all_that_is_read_counts_against_the_rate(logs, line, copies, monkeypatch):
    counted = []
    monkeypatch.setattr(uncached.Throttler, "spend", lambda throttler, count: counted.append((throttler.rate, count)))
    assert main([*(word.format(**logs) for word in line.split()), "--max-read-rate", "2048", "--threads", "2"]) < 2
    assert sum(count for rate, count in counted if rate == 2048) >= copies * logs["log"].stat().st_size


def test_a_page_that_arrives_while_it_is_asked_for_does_not_count_as_cached(logs, monkeypatch):
    def scan():
        assert sum(item.end - item.position for item in walk_file(file)) == file.size

    log, preadv = logs["log"], os.preadv
    file = describe_file(log.parent, log.name, log.stat())
    monkeypatch.setattr(os, "preadv", lambda fd, buffers, position, flags=0: preadv(fd, buffers, position))
    assert_leaves_the_cache_alone(log, scan)


def test_a_small_file_is_read_around_the_cache_into_a_block_of_its_own_size(tmp_path, monkeypatch):
    log, preadv, lengths = tmp_path / "0.log", os.preadv, []
    log.write_bytes(data := os.urandom(60_000))
    monkeypatch.setattr(uncached.UncachedSource, "_is_cached", lambda *_: False)
    monkeypatch.setattr(os, "preadv", lambda fd, into, *rest: lengths.append(len(into[0])) or preadv(fd, into, *rest))
    with uncached.open_uncached(describe_file(tmp_path, log.name, log.stat()), whole=True) as source:
        assert read_bytes(source, 0, len(data)) == data
    assert max(lengths) == 15 * 4096
