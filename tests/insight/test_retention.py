"""Why a segment is still here: each kind of trouble, and what-if. Kafka confirms them in `test_real_broker.py`."""

import os

import pytest

from inspector.cli.commands import retention as retention_command
from segments.disk.discovery import discover
from segments.disk.inventory import Broker
from segments.insight.retention.explainer import RetentionExplainer
from segments.insight.retention.report import RetentionReport
from segments.insight.settings.sources import Settings
from tests.support.batches import NewRecord, build_batch
from tests.support.partitions import Log
from tests.support.plain_logs import (
    DAY,
    FIRST,
    HOUR,
    NOW,
    commit,
    overrun,
    transaction_state,
    write_broker,
    write_log,
    write_segments,
)
from tests.support.tools import copy_sparse

OLD = NOW - 30 * DAY
WEEK = 7 * DAY
COMPACT = "--config=cleanup.policy=compact"


@pytest.fixture
def explain(ask):
    return lambda path, *flags, now=NOW: ask("retention", path, "--dry-run", "--now", now, *flags)


def _actions(result):
    return [row["action"] for row in result["segments"]]


def _only(result, code):
    (blocker,) = (each for each in result["blockers"] if each["code"] == code)
    return blocker


def test_the_live_cluster_had_one_blocker_and_nothing_due(explain, cluster, answers):
    result = explain(cluster, now=answers["taken_at"])
    (blocked,) = answers["retention_blocked"]
    found = [(each["broker"], f"{each['topic']}-{each['partition']}", each["offset"]) for each in result["blockers"]]
    assert found == [(broker, blocked["partition"], blocked["offset"]) for broker in (2, 3)]
    assert set(_actions(result)) == {"keep"} and not result["notes"]
    behind = [row for row in result["segments"] if row["rule"] == "blocked" and row["broker"] == 2]
    assert {row["deletable_at"] for row in behind} == {blocked["timestamp"] + WEEK + 1}
    assert result["blockers"][0]["held_bytes"] == sum(row["size"] for row in behind)
    dirty = [each for each in result["compaction"] if each["topic"] == "customer-profiles"]
    assert len(dirty) == 6 and all(0 < each["dirty_ratio"] < each["threshold"] == 0.9 for each in dirty)
    assert not any(each["due"] for each in result["compaction"])
    assert {each["kind"] for each in result["leftovers"]} == {"deleted-files", "delete", "future"}


def test_brokers_that_were_not_given_are_named(explain, ask, cluster):
    assert "brokers 2, 3 are not under the given paths" in explain(cluster / "broker-1")["notes"][-1]
    assert any("brokers 1, 3 are not" in note for note in ask("capacity", cluster / "broker-2")["notes"])


def test_what_if_changes_the_verdicts_and_no_file(explain, tmp_path):
    folder = write_segments(tmp_path / "t-0", [NOW - 3 * DAY], [NOW - DAY], [NOW])
    before = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}
    as_set = explain(folder)
    assert _actions(as_set) == ["keep"] * 3 and as_set["segments"][0]["deletable_at"] == NOW + 4 * DAY + 1
    assert as_set["segments"][0]["assumed"] and "--settings" in as_set["notes"][0]
    assert _actions(explain(folder, f"--config=retention.ms={2 * DAY}")) == ["delete", "keep", "keep"]
    assert _actions(explain(folder, "--config=log.retention.hours=1")) == ["delete", "delete", "keep"]
    assert _actions(explain(folder, "--config=retention.bytes=2000")) == ["delete", "keep", "keep"]
    assert _actions(explain(folder, now=NOW + 8 * DAY)) == ["delete"] * 3
    assert before == {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--dry-run", "--config", "retention.mss=1"], "The nearest name is retention.ms"),
        (["--dry-run", "--config", "retention.ms=-2"], "from -1 to"),
        (["--dry-run", "--config", "soon"], "expected key=value"),
        (["--dry-run", "--topic", "u"], "No folder of topic 'u'"),
        (["--config", "retention.ms=1"], "go with --dry-run"),
        ([], "With --dry-run, retention is explained on any PATH"),
    ],
)
def test_a_refusal_comes_before_any_result(ask, tmp_path, flags, said):
    folder = write_segments(tmp_path / "t-0", [OLD], [NOW])
    assert said in ask("retention", folder, *flags, exits=2)["error"]["message"]
    assert (folder / FIRST).exists()


@pytest.mark.parametrize(
    ("timestamp", "said"),
    [(NOW * 1000, "microseconds"), (NOW * 1_000_000, "nanoseconds"), (NOW + 900 * DAY, "clock")],
)
def test_a_future_timestamp_is_found_with_its_unit_and_what_it_holds(explain, tmp_path, timestamp, said):
    result = explain(write_segments(tmp_path / "t-0", [OLD], [OLD, timestamp, OLD], [OLD], [OLD], [NOW]))
    blocker = _only(result, "future-timestamp")
    assert _actions(result) == ["delete", "keep", "keep", "keep", "keep"]
    assert (blocker["offset"], blocker["until"]) == (2, timestamp + WEEK + 1) and said in blocker["message"]
    assert blocker["held_bytes"] == sum(row["size"] for row in result["segments"][2:4])


def test_timestamps_in_seconds_date_from_1970(explain, tmp_path):
    result = explain(write_segments(tmp_path / "t-0", [NOW // 1000], [NOW]))
    assert _actions(result) == ["delete", "keep"]
    assert "1970" in _only(result, "timestamp-in-seconds")["message"]


def test_a_padded_time_index_dooms_its_segment_only_where_a_start_would_not_rebuild_it(explain, tmp_path):
    data = write_broker(tmp_path, {})
    folder = write_segments(data / "t-0", [NOW], [NOW])
    (folder / FIRST).with_suffix(".index").touch()
    (folder / FIRST).with_suffix(".timeindex").write_bytes(NOW.to_bytes(8) + bytes(4 + 24))
    assert _actions(explain(tmp_path)) == ["keep", "keep"]
    (data / ".kafka_cleanshutdown").touch()
    result = explain(tmp_path)
    assert _actions(result) == ["delete", "keep"]
    assert _only(result, "padded-time-index")["at_risk_bytes"] == result["segments"][0]["size"]


def test_a_quiet_partition_says_when_it_rolls_and_when_it_goes(explain, tmp_path):
    folder = write_segments(tmp_path / "t-0", [NOW - 3 * DAY, NOW - HOUR])
    blocker = _only(explain(folder, f"--config=retention.ms={DAY}"), "quiet-partition")
    assert blocker["until"] == NOW - HOUR + DAY + 1
    assert "first write after 2025-06-19 15:06:40 UTC" in blocker["message"]


@pytest.mark.parametrize(
    ("settings", "damaged", "code"),
    [
        ({"log.cleaner.enable": "false"}, False, "cleaner-disabled"),
        ({}, False, "cleaner-stalled"),
        ({}, True, "uncleanable-batch"),
    ],
)
def test_a_cleaner_that_does_not_come(explain, tmp_path, monkeypatch, settings, damaged, code):
    data = write_broker(tmp_path, {"log.cleanup.policy": "compact,delete", **settings})
    folder = write_segments(data / "t-0", [OLD], [OLD], [NOW - DAY])
    if damaged:
        overrun(folder / "00000000000000000001.log")
        # Kafka 4.4 was seen to delete such segments after a start, before its cleaner gave up again.
        result = explain(tmp_path)
        assert _only(result, code) and _actions(result)[0] == "delete"
        monkeypatch.setattr(Broker, "running", True)
    result = explain(tmp_path)
    blocker = _only(result, code)
    assert blocker["offset"] == int(damaged) and "up to 30 days old" in blocker["message"]
    assert blocker["held_bytes"] == sum(row["size"] for row in result["segments"][:2])
    assert _actions(result)[0] == ("delete" if code == "cleaner-stalled" else "keep")


def test_a_cleaner_is_not_blamed_for_the_time_since_its_broker_stopped(explain, tmp_path):
    data = write_broker(tmp_path, {"log.cleanup.policy": "compact"})
    write_segments(data / "t-0", [OLD], [OLD])
    (marks := data / "replication-offset-checkpoint").write_text("0\n0\n")
    for stopped_at, codes in ((OLD + 1000, []), (OLD + DAY, ["cleaner-stalled"])):
        os.utime(marks, (stopped_at / 1000,) * 2)
        assert [each["code"] for each in explain(tmp_path)["blockers"]] == codes


def test_a_question_beyond_the_budget_is_counted_and_reads_nothing(tmp_path):
    overrun(write_segments(tmp_path / "t-0", [OLD], [NOW]) / FIRST)
    settings, read = Settings(discover([tmp_path]).one_cluster(), what_if={"cleanup.policy": "compact"}), []
    for budget, unanswered in ((100, 1), (None, 0)):
        findings = RetentionReport()
        list(RetentionExplainer(settings, NOW, budget, read.append).replicas(None, findings))
        assert findings.unanswered == unanswered and not any(read)
        assert ("uncleanable-batch" in [each.code for each in findings.blockers]) == (not unanswered)


def test_a_neglected_offsets_topic_names_its_heaviest_groups(explain, tmp_path):
    folder = write_broker(tmp_path, {"log.cleaner.enable": "false"}) / "__consumer_offsets-0"
    write_log(folder, commit(1, "calm"), *(commit(offset, "busy") for offset in range(20)))
    (folder / "00000000000000000021.log").touch()
    blocker = _only(explain(tmp_path), "offsets-topic-large")
    assert blocker["held_bytes"] == 19 * len(build_batch([commit(1, "busy")], 0))
    assert blocker["message"].index("busy") < blocker["message"].index("calm")


def test_a_segment_that_spans_too_many_offsets_but_not_a_gap(explain, tmp_path):
    folder = write_segments(tmp_path / "t-0", [NOW])
    far = build_batch([NewRecord(NOW, None, b"")], 2**31)
    (folder / f"{2**31 + 1:020}.log").touch()
    assert not explain(folder)["blockers"]
    with (folder / FIRST).open("ab") as log:
        log.write(far)
    assert f"reaches offset {2**31}" in _only(explain(folder), "offset-overflow")["message"]


def test_service_logs_and_stray_folders_are_never_removed(explain, tmp_path):
    data = write_broker(tmp_path, {})
    write_segments(data / f"t-0.{'a' * 32}-stray", [OLD])
    (data / "server.log.2025-01-01-10").write_bytes(bytes(5000))
    result = explain(tmp_path)
    assert _only(result, "service-logs")["held_bytes"] == 5000
    assert _only(result, "stray-folder")["topic"] == "t" and not result["segments"]


@pytest.mark.kafka
def test_a_hanging_transaction_comes_with_its_abort_command(explain, written):
    blocker = _only(explain(written, "--topic=forgotten", COMPACT), "hanging-transaction")
    assert "abort --topic forgotten --partition 0 --start-offset 2" in blocker["message"]


def test_a_lost_transaction_index_is_noticed(explain, cluster, answers, tmp_path):
    copy = copy_sparse(cluster / "broker-1", tmp_path / "copy")
    assert not explain(copy, "--topic=payments", now=answers["taken_at"])["blockers"]
    next((copy / "data" / "payments-0").glob("*.txnindex")).unlink()
    assert _only(explain(copy, "--topic=payments", now=answers["taken_at"]), "missing-txnindex")["partition"] == 0


def test_a_sandboxs_check_deletes_what_the_dry_run_said(ask, say, demo, tmp_path):
    box = copy_sparse(demo, tmp_path / "demo")
    say("clock", box, "--advance", "10d", "--no-jobs")
    rows = ask("retention", box, "--dry-run")["segments"]
    assert "Nothing was changed" in say("retention", box, "--dry-run").out
    done = ask("retention", box)

    def decisions(segments):  # The dry run adds sentences of explanation to each reason.
        return sorted(tuple(value for name, value in row.items() if name != "reason") for row in segments)

    assert decisions(done["segments"]) == decisions(rows)
    assert _actions(done).count("delete") == done["run"]["event_counts"]["delete"] > 0
    for row in rows:
        log = box / row["log_dir"] / f"{row['topic']}-{row['partition']}" / f"{row['base_offset']:020}.log"
        assert log.exists() == (row["action"] == "keep"), row


def test_a_first_transaction_far_from_the_log_end(ask, tmp_path, monkeypatch):
    data = write_broker(tmp_path, {"transaction.state.log.num.partitions": 1})
    log = Log(data)
    for producer in [None] * 3 + [1] + [None] * 20:
        log.add(bytes(10_000), producer=producer)
    write_log(data / "__transaction_state-0", transaction_state(1))
    found = ask("retention", tmp_path, "--dry-run", "--topic=t")
    assert [(each["code"], each["offset"]) for each in found["blockers"]] == [("hanging-transaction", 3)]
    monkeypatch.setattr(retention_command, "READ_BUDGET", 1000)
    assert ask("retention", tmp_path, "--dry-run", "--topic=t")["unanswered"] == 1
