"""Pages of a large segment beside those of a small one, and the Overview of a large broker beside `du`."""

import json
import statistics
import time

from benchmarks.harness import MB, MIB, Command, Row, Timing
from benchmarks.server import get, is_busy, peak_memory, serving, timed, until_filled, wait_for_jobs
from segments.disk.inventory import LogDir
from segments.format.indexes import TIME_ENTRY
from segments.format.names import LEADER_EPOCHS, FileKind, segment_file_name
from segments.units import wall_clock
from tests.support.batches import NewRecord, build_batch

PARTITIONS = 10_000
SEGMENTS_EACH = 10
REQUESTS_A_RUN = 5
PAUSE_SECONDS = 12
SECTIONS = ("doctor", "topics/topic1", "groups", "transactions", "history", "retention", "capacity", "metrics")


def run(bench):
    yield from _segment_pages(bench)
    yield from _overview(bench)


def _addresses(server, log):
    """Each in the middle of the file, with a byte that is no batch's first."""
    partition = f"/dirs/{LogDir(log.parent.parent.resolve()).id}/partitions/{log.parent.name}"
    file, middle = f"{partition}/files/{log.stem}", log.stat().st_size // 2
    batch = json.loads(get(f"{server.url}/api/v1{file}.log?position={middle}"))["items"][0]
    offset, index_middle = batch["base_offset"], log.with_suffix(".index").stat().st_size
    found = {
        "Segment page": f"{file}.log?position={middle}",
        "Dump tab": f"{file}.log?tab=dump&position={middle}",
        "Hex tab": f"{file}.log?tab=hex&position={middle}",
        "Index page and chart": f"{file}.index?position={min(index_middle // 2, middle // 512)}",
        "Index chart, zoomed": f"{file}.index?tab=chart&x0={offset // 2}&x1={offset}",
        "Time index page and chart": f"{file}.timeindex",
        "Look-up page": f"{partition}/lookup?offset={offset}",
        "Partition page": partition,
    }
    return {name: server.url + address for name, address in found.items()}


def _segment_pages(bench):
    for shape, words, only in (("170b", "170-byte", None), ("16k", "16 KiB", "Segment page")):
        logs = bench.segment(shape), bench.segment(shape, MIB)
        with serving(bench, logs[0].parent.parent) as one, serving(bench, logs[1].parent.parent) as other:
            large, small = _addresses(one, logs[0]), _addresses(other, logs[1])
            for name in [only] if only else large:
                calls = [
                    lambda url=url: [get(url) for _ in range(REQUESTS_A_RUN)] for url in (large[name], small[name])
                ]
                ours, theirs = (Timing(timing.seconds / REQUESTS_A_RUN) for timing in bench.race(*calls))
                yield Row(f"{name}, {words} batches", ours, "the same page at 1 MiB", theirs, at_most=2)


def _write_tree(folder, partitions):
    """A healthy log dir, written within its retention time."""
    (folder / "meta.properties").write_text("version=0\nbroker.id=1\ncluster.id=bench\n")
    now = wall_clock()
    batches = [build_batch([NewRecord(now + at, None, b"x")], at) for at in range(SEGMENTS_EACH)]
    for number in range(partitions):
        partition = folder / f"topic{number // 20}-{number % 20}"
        partition.mkdir()
        (partition / LEADER_EPOCHS).write_text("0\n1\n0 0\n")
        for offset, batch in enumerate(batches):
            (partition / segment_file_name(offset)).write_bytes(batch)
            (partition / segment_file_name(offset, FileKind.INDEX)).touch()
            (partition / segment_file_name(offset, FileKind.TIME_INDEX)).write_bytes(TIME_ENTRY.pack(now + offset, 0))


def _overview(bench):
    partitions = max(600, PARTITIONS * bench.size >> 30)
    tree = bench.cached(f"broker-{partitions}", lambda folder: _write_tree(folder, partitions))
    (du,) = bench.race(Command(["du", "-s", tree]))
    first = []
    for _ in range(bench.runs):
        with serving(bench, tree) as server:
            start = time.perf_counter()
            until_filled(server.url, lambda: time.sleep(0.1))
            first.append(time.perf_counter() - start)
    work = f"Overview of {partitions:,} partitions with {partitions * SEGMENTS_EACH:,} segments"
    opening = Timing(statistics.median(first))
    yield Row(f"First {work}, until it has filled in", opening, "`du`", du, at_most=3)

    with serving(bench, tree) as server:
        log_dir = f"{server.url}/dirs/{LogDir(tree.resolve()).id}"
        pages = [server.url, f"{log_dir}?sort=-size&q=topic1&page=3", f"{log_dir}/partitions/topic1-0"]
        until_filled(server.url, lambda: time.sleep(0.1))
        busy = []
        while is_busy(server):  # with the check that it starts by itself
            busy.append(sum(map(timed, pages)))
            time.sleep(0.5)
        idle = [sum(map(timed, pages)) for _ in range(5)]
        later = [timed(server.url) for _ in range(5)]
        yield Row(f"Later {work}", Timing(statistics.median(later)), "its first load", opening, at_most=0.1)
        time.sleep(PAUSE_SECONDS)
        yield Row(
            "The same after a pause, when folders are listed anew", Timing(timed(server.url)), "`du`", du, at_most=0.3
        )
        during, after = (Timing(statistics.median(times)) for times in (busy, idle))
        yield Row(
            "Overview, sorted list and Partition page while that tree is checked",
            during,
            "the same afterwards",
            after,
            at_most=3,
        )
        start = time.perf_counter()
        for section in SECTIONS:
            until_filled(f"{server.url}/{section}", lambda: wait_for_jobs(server))
            wait_for_jobs(server)
        whole = Timing(time.perf_counter() - start, peak_memory(server))
        yield Row("The server on that tree, with its check and every section opened", whole, max_memory=300 * MB)
