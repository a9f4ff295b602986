"""Small batches are read together, and each record still comes with the facts of its own batch."""

import pytest

from segments.disk.discovery import discover
from segments.format.batch import Batch, Trait
from segments.format.kernel import kernel, twin
from segments.insight.records.matches import collect_matches
from segments.insight.records.query import RecordQuery
from segments.insight.records.search import newest_records
from tests.support.batches import NewRecord, build_batch
from tests.support.partitions import Log, T, rows


@pytest.mark.skipif(kernel is twin, reason="the twin makes an object of each batch")
@pytest.mark.parametrize("flags", [["--json"], ["--format", "csv"], ["--since", T + 1000]])
def test_an_export_makes_no_object_for_a_batch(run, tmp_path, monkeypatch, flags):
    made = []
    Log(tmp_path).write(b"".join(build_batch([NewRecord(T + 1000, None, b"v")], at) for at in range(500)), 500)
    monkeypatch.setattr(Batch, "with_data", lambda *given, real=Batch.with_data: made.append(1) or real(*given))
    assert run("read", tmp_path, *flags).stdout.count(b"\n") >= 500
    assert len(made) < 10


def test_neighbours_keep_their_own_epoch_and_type_of_timestamp(run, tmp_path):
    log = Log(tmp_path)
    for epoch, flags in [(0, 0), (0, 0), (1, 0), (1, Trait.LOG_APPEND_TIME), (1, 0)]:
        log.write(build_batch([NewRecord(T, None, b"v")], log.next, leader_epoch=epoch, flags=flags), 1)
    printed = run("read", tmp_path, "--property", "print.epoch=true", "--property", "print.value=false").stdout
    assert printed.split() == [b"Epoch:0"] * 2 + [b"Epoch:1"] * 3
    assert [row["timestamp_type"][:3] for row in rows(run("read", tmp_path, "--json"))] == [*["Cre"] * 3, "Log", "Cre"]


def test_pages_learn_the_batch_of_each_record(tmp_path):
    positions = Log(tmp_path).fill(5, size=2)
    (partition,) = discover([tmp_path]).partitions
    matches = collect_matches([(partition, RecordQuery(offset=1).with_text("v[1458]", False))], 9, int, list)
    assert [(each.offset, each.position) for each in matches.places] == [(n, positions[n // 2]) for n in (1, 4, 5, 8)]
    assert [each.batch.position for each in newest_records(partition, 3)] == [positions[3], positions[4], positions[4]]


def test_a_record_with_a_frame_or_a_secret_is_found_among_plain_ones(run, tmp_path):
    log = Log(tmp_path)
    secret = b"\x01\x04\x00\x04\x021\x11ssl.key.password\x04abc\x00"
    named = NewRecord(T, None, b"\xff", [(b"__value_schema_id", b"\0\0\0\0\7")])
    for record in (b"plain", secret, b"plain", b"\0\0\0\0\7framed", named, b"plain"):
        log.add(record)
    found = rows(run("read", tmp_path, "--json"))
    assert [list(row)[8:] for row in found] == [[], ["masked"], [], ["decode_error"], ["decode_error"], []]
    assert found[1]["value"].endswith("***\0")
