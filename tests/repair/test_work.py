"""How much work a repair does, and on how many threads."""

import errno
import hashlib
import os
import random
import threading
from collections import Counter

import pytest

from inspector.cli.main import main
from segments.disk import uncached
from segments.doctor.check.options import CheckOptions
from segments.doctor.plan import partition
from segments.doctor.plan.result import Request
from segments.doctor.plan.run import make_plan
from segments.format.batch import Batch
from segments.format.source import BytesSource
from segments.repair import files, watch
from segments.repair.run import repair_copy
from tests.support.damage.harm import log
from tests.support.logs import batch

MIB = 1 << 20


def damaged_folders(root, count, batches, value=bytes(range(1, 251)) * 64):
    """Partition folders of one segment, in whose middle a batch is destroyed."""
    parts = [batch(offset, value) for offset in range(batches)]
    parts[batches // 2] = parts[batches // 2][:-20] + b"\xee" * 20
    for number in range(count):
        (root / f"big-{number}").mkdir(parents=True)
        (root / f"big-{number}" / log(0)).write_bytes(b"".join(parts))
    return root


def request(root, threads):
    return Request(paths=(root,), allow_loss=True, checking=CheckOptions(threads=threads))


def test_large_partitions_are_planned_on_threads_and_the_plan_is_the_same(tmp_path, monkeypatch):
    root, threads, verify = damaged_folders(tmp_path / "data", 3, 40), set(), partition.verify
    monkeypatch.setattr(partition, "verify", lambda each: threads.add(threading.get_ident()) or verify(each))
    alone = make_plan(request(root, 1)).plan
    assert threads == {threading.get_ident()} and sum(step.code == "cut" for step in alone.steps) == 3
    threads.clear()
    assert make_plan(request(root, 3)).plan == alone
    assert threads and threading.get_ident() not in threads


@pytest.mark.parametrize("how", [[], ["--out", "copy"], ["--in-place", "--backup", "backup"]])
def test_all_that_is_read_counts_against_the_rate(tmp_path, monkeypatch, how):
    root, read, spent, preadv = damaged_folders(tmp_path / "data", 2, 40), [], [], os.preadv
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(watch, "QUIET_SECONDS", 0)
    monkeypatch.setattr(os, "preadv", lambda *arguments: read.append(count := preadv(*arguments)) or count)
    monkeypatch.setattr(uncached.Throttler, "spend", lambda throttler, count: spent.append((throttler.rate, count)))
    assert main(["repair", str(root), "--allow-loss", "--max-read-rate", str(MIB), "--threads", "2", *how]) == 0
    # The check reads a few headers again, and single bytes show what the page cache holds.
    assert 2 * MIB < sum(read) < sum(count for rate, count in spent if rate == MIB) + 4096


def test_a_copy_reports_each_stage_and_can_be_cancelled_in_it(tmp_path):
    class Cancelled(BaseException):
        pass

    root, stages = damaged_folders(tmp_path / "data", 2, 40), ["Planning", "Copying", "Verifying"]
    for stage in stages:

        def progress(done, total, detail, stage=stage):
            assert detail not in stages or done <= total
            if detail == stage:
                raise Cancelled

        with pytest.raises(Cancelled):
            repair_copy(request(root, 2), tmp_path / "copy", progress=progress)
        assert not (tmp_path / "copy").exists()


def test_few_batches_of_a_large_segment_become_objects_and_its_bytes_are_written_once(tmp_path, monkeypatch):
    root, counts = damaged_folders(tmp_path / "data", 1, 48_000, b"v" * 130), Counter()
    new, write_file = Batch.__new__, files.write_file
    monkeypatch.setattr(Batch, "__new__", lambda *fields, **named: counts.update(batches=1) or new(*fields, **named))
    monkeypatch.setattr(
        files, "write_file", lambda to, source, **_: counts.update(bytes=source.size) or write_file(to, source)
    )
    assert repair_copy(request(root, 1), tmp_path / "copy").succeeded
    assert 0 < counts["batches"] < 8000  # about one buffer-full
    assert counts["bytes"] < 1.01 * (root / "big-0" / log(0)).stat().st_size


def test_a_file_of_several_chunks_is_whole_or_fails_with_its_name(tmp_path, monkeypatch):
    data = random.Random(0).randbytes(3 * MIB) + bytes(2 * MIB) + b"the end"
    assert files.write_file(tmp_path / "whole", BytesSource(data)) == hashlib.sha256(data).hexdigest()
    assert (tmp_path / "whole").read_bytes() == data

    def pwrite(file, chunk, position):
        if position == MIB:
            raise OSError(errno.ENOSPC, "No space left on device")
        return len(chunk)

    monkeypatch.setattr(os, "pwrite", pwrite)
    with pytest.raises(OSError, match=r"No space left on device: .*half"):
        files.write_file(tmp_path / "half", BytesSource(data))
