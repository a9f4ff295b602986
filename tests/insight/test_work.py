"""How much groups, transactions, capacity and retention read and keep, and that threads change no answer."""

import os
import threading
import time
import tracemalloc

import pytest

from inspector.presentation import tables
from segments import parallel
from segments.disk import uncached
from segments.disk.discovery import discover
from segments.disk.segment import Segment
from segments.format.batch import Trait, parse_header
from segments.format.build import Producer
from segments.format.kernel import kernel, twin
from segments.insight.groups.report import describe_groups
from segments.insight.retention.explainer import RetentionExplainer
from segments.insight.retention.report import RetentionReport
from segments.insight.settings.sources import Settings
from segments.insight.transactions import describe_transactions
from segments.payloads import internal
from segments.policy.placement import coordinator_partition
from segments.replay.producers import Producers
from tests.support.batches import NewRecord, build_batch
from tests.support.plain_logs import FIRST, NOW, commit, overrun, write_broker, write_log, write_segments

COMMANDS = [["groups"], ["transactions", "--producers"], ["capacity"], ["retention", "--dry-run"]]
every_command = pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])


@pytest.fixture
def reads(monkeypatch):
    """The size of each read that the system is asked for, and its thread."""
    seen, preadv = [], os.preadv

    def counted(*arguments):
        seen.append((size := preadv(*arguments), threading.get_ident()))
        return size

    monkeypatch.setattr(os, "preadv", counted)
    return seen


def write_groups(root, groups, partitions):
    homes = {index: [] for index in range(50)}
    for name in groups:
        homes[coordinator_partition(name, 50)].append([commit(1, name, "t", index) for index in range(partitions)])
    for index, batches in homes.items():
        data = b"".join(build_batch(records, at * partitions) for at, records in enumerate(batches))
        write_log(root / f"__consumer_offsets-{index}").write_bytes(data)
    return discover([root]).one_cluster()


@every_command
def test_the_rate_covers_every_byte_that_is_read(ask, copy_of, command, reads, monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    monkeypatch.setattr(uncached.time, "monotonic", lambda: sum(waits))  # the clock moves only while it waits
    ask(command[0], copy_of(), *command[1:], "--max-read-rate", "100000", "--threads", 1)
    assert 100_000 < sum(size for size, _ in reads) <= 100_000 * sum(waits) * 1.01


@every_command
def test_threads_change_no_answer(say, copy_of, command, reads, monkeypatch):
    monkeypatch.setattr("segments.disk.inventory.LogDir.space", lambda _: (10**12, 10**11))
    monkeypatch.setattr(parallel, "WORTH_A_THREAD", 0)
    root, printed = copy_of(), []
    for threads in (5, 1):
        printed.append(say(command[0], root, *command[1:], "--json", "--now", NOW, "--threads", threads))
        for log in root.glob("*/*/*/*.log"):
            log.chmod(0o640)  # so that nothing cached is current
    assert printed[0] == printed[1]


@every_command
def test_small_partitions_start_no_thread(ask, copy_of, command, reads):
    ask(command[0], copy_of("__cluster_metadata-0"), *command[1:], "--threads", 4)
    assert {thread for _, thread in reads} == {threading.get_ident()}


def test_the_budget_goes_to_the_same_replicas_with_any_number_of_threads(tmp_path, reads):
    data = write_broker(tmp_path, {"log.cleanup.policy": "compact"})
    for index in range(6):
        overrun(write_segments(data / f"t-{index}", [NOW] * 3, [NOW], size=200_000) / FIRST)
    for threads in (1, 3):
        report, settings = RetentionReport(), Settings(discover([tmp_path]).one_cluster())
        list(RetentionExplainer(settings, NOW, 2_500_000, threads=threads).replicas(None, report))
        assert [(each.partition, each.code) for each in report.blockers] == [(n, "uncleanable-batch") for n in range(4)]
        assert report.unanswered == 2 + 3  # about damage, and about a first transaction
        assert (len({thread for _, thread in reads}) > 1) == (threads > 1)


def test_one_group_costs_one_partition(tmp_path, monkeypatch):
    cluster, decoded, decode = write_groups(tmp_path, [f"g{n}" for n in range(100)], 3), set(), internal.decode_key
    monkeypatch.setattr(internal, "decode_key", lambda *given: decoded.add(given[1][4:7]) or decode(*given))
    assert len(describe_groups(cluster, ["g42"]).offsets) == 3
    homes = {coordinator_partition(name.rstrip(b"\0").decode(), 50) for name in decoded}
    assert homes == {coordinator_partition("g42", 50)}


def test_a_group_is_found_where_the_number_of_partitions_is_not_the_assumed_one(tmp_path):
    write_log(tmp_path / f"__consumer_offsets-{coordinator_partition('g', 50) + 1}", commit(1))
    assert [row.group for row in describe_groups(discover([tmp_path]).one_cluster(), ["g"]).offsets] == ["g"]


def test_a_report_and_its_cache_keep_few_bytes_for_a_commit(tmp_path):
    names = [f"g{n:03}" for n in range(60)]
    cluster = write_groups(tmp_path, names, 50)
    describe_groups(cluster, names[:1])  # what is loaded once
    tracemalloc.start()
    report = describe_groups(cluster)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 150 * len(report.offsets) == 150 * 3000
    assert [(row.group, row.partition) for row in report.offsets[99:101]] == [("g001", 49), ("g002", 0)]
    assert report.offsets[-1] == list(report.offsets)[-1]


def test_transactions_that_lie_together_share_a_read(tmp_path, monkeypatch):
    write_log(tmp_path / "t-0", *((n, NewRecord(1000 + n, None, b"v")) for n in range(500)))
    walks, walk = [], Segment.walk
    monkeypatch.setattr(Segment, "walk", lambda *given, **named: walks.append(1) or walk(*given, **named))
    report = describe_transactions(discover([tmp_path]).one_cluster(), NOW)
    assert [each.started_at for each in report.transactions] == list(range(1000, 1500))
    assert len(walks) < 10


def test_the_kernel_folds_more_keys_than_its_table_holds():
    data = build_batch([NewRecord(0, b"%d" % (n % 8500), b"%d" % n) for n in range(9000)], 0)
    kept = {}, {}
    assert kernel.keep_latest(data, 0, kept[0]) == twin.keep_latest(data, 0, kept[1]) == len(data)
    assert list(kept[0].items()) == list(kept[1].items())


def test_a_task_that_waits_for_memory_in_one_segment_does_not_block_another(tmp_path, monkeypatch):
    segments = (
        discover([write_segments(tmp_path / "t-0", [NOW], [NOW])]).one_cluster().topic("t").replicas[0][0].segments
    )
    inside, walk = threading.Barrier(2, timeout=10), Segment.walk
    monkeypatch.setattr(Segment, "walk", lambda *given, **named: (inside.wait(), walk(*given, **named))[1])
    ends = parallel.ordered_map(lambda each, _: each.next_offset, segments, 2)
    assert list(ends) == [1, 2]


def test_a_task_that_waits_for_the_read_rate_can_be_cancelled():
    def cancel(_):
        raise TimeoutError

    with pytest.raises(TimeoutError):
        list(parallel.ordered_map(lambda *_: uncached.Throttler(1).spend(10**6), range(2), 2, cancel))


def test_the_oldest_open_transaction_is_first_even_where_offsets_are_out_of_order():
    producers = Producers()
    for number, offset in enumerate((5, 9, 2)):
        named = {"producer": Producer(number, 0, 0), "flags": Trait.TRANSACTIONAL}
        producers.add(parse_header(build_batch([NewRecord(0, None, b"")], offset, **named)))
    assert [each.current_txn_first_offset for each in producers.open_transactions()] == [2, 5, 9]
    assert producers.last_stable_offset(100) == 2


@pytest.mark.parametrize(("sort", "places"), [("n", [1, 4, 0, 3, 5, 2]), ("-n", [5, 0, 3, 1, 4, 2])])
def test_a_table_that_is_sorted_in_runs_keeps_equal_rows_in_order(rf, monkeypatch, sort, places):
    monkeypatch.setattr(tables, "_SORTED_AT_ONCE", 2)
    keys = [2, 1, None, 2, 1, 3]
    assert tables.Table(rf.get("/", {"sort": sort}), range(6), {"n": keys.__getitem__}).rows == places
